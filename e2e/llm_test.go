package e2e_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/llmtest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// startModel returns a model server, and the variable that makes it {$APP}. At /auth it
// takes an API key for its owner's name.
func startModel(t *testing.T) (*llmtest.Server, string) {
	model := llmtest.NewServer()
	return model, startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/auth":
			w.Header().Set("X-User", r.Header.Get("X-Api-Key")+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		case "/health", "/v1/audio", "/v1/messages/count_tokens":
			n, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprintf(w, `{"bytes":%d}`, n)
		case "/v1/batches/1":
			fmt.Fprint(w, `{"usage":{"input_tokens":2000000}}`)
		default:
			model.ServeHTTP(w, r)
		}
	})
}

// ask is a request in a format, for a model and with an output cap.
func ask(format, model string, outputCap int, headers ...string) call {
	f := llmtest.Named(format)
	return postJSON(f.Path, fmt.Sprintf(f.Request, model, outputCap), headers...)
}

func tokenZone(events string, options ...string) string {
	return strings.Replace(metered(append(options, "events "+events, "window 1h", "meter llm_tokens")...), "usage path", "json_body llm\nusage path", 1)
}

func TestEveryFormatIsCountedAndReachesTheClientUnchanged(t *testing.T) {
	t.Parallel()
	_, app := startModel(t)
	s := start(t, strings.Replace(tokenZone("1000000"), "reverse_proxy", "encode zstd gzip {\nminimum_length 1\n}\nreverse_proxy", 1), "REDIS_URL=memory", app)
	used := 0
	for _, format := range llmtest.Formats {
		want := strings.Join(format.Pieces(llmtest.Answer{Model: "large-1", Input: 120, Output: 3, Cached: 80}), "")
		for _, how := range [][]string{
			{},
			{"Mock-Split: 1"},
			{"Accept-Encoding: gzip, zstd"},
			{"Connection: Accept-Encoding"},
			{"Mock-Encoding: gzip"},
			{"Mock-Encoding: gzip", "Mock-Split: 1"},
			{"Mock-Encoding: zstd", "Mock-Split: 1"},
			{"Mock-Encoding: deflate"},
		} {
			got := s.send(ask(format.Name, "large-1", 500, append(how, "Mock-Input: 120", "Mock-Output: 3", "Mock-Cached: 80")...)).is(200).has("Content-Encoding:")
			if used += 120; format.Generates {
				used += 3
			}
			if now := s.inspect("m").Used; got.body != want || now != used {
				t.Fatalf("%s with %q: used %d, want %d; the client got\n%s", format.Name, how, now, used, got.body)
			}
		}
	}

	asking := ask("chat stream", "m", 5)
	asking.body = `{"stream_options":{"include_usage":true},` + asking.body[1:]
	s.send(asking).says(`"usage":{"prompt_tokens":20`)
	asking.body = strings.Replace(asking.body, "true", "false", 1)
	if got := s.send(asking); strings.Contains(got.body, "usage") {
		t.Errorf("the client has not asked for usage, and got %s", got.body)
	}
	s.uses(used+50, "m")
}

func TestStreamThatIsBrokenOffCostsItsInputAndWhatWasSent(t *testing.T) {
	model, app := startModel(t)
	onEachFleet(t, tokenZone("100000"), func(t *testing.T, f *fleet) {
		for _, encoding := range []string{"", "gzip", "zstd"} {
			c := ask("chat stream", "m", 5000, "Mock-Output: 500", "Mock-Pause: 43", "Mock-Encoding: "+encoding)
			input := (len(c.body) + 3) / 4
			body, hangUp := f.next().begin(c)
			// The backend now stands still, so an event that were held would never come.
			for lines, words := bufio.NewScanner(body), 0; words < 40 && lines.Scan(); {
				words += strings.Count(lines.Text(), llmtest.Word)
			}
			f.next().uses(input+5000, "m")
			hangUp()
			f.spends(input + 40)
		}

		c, paused := ask("chat", "m", 5000, "Mock-Pause: 0"), model.Paused.Load()
		leaving := f.next().open("/v1/chat/completions", append(c.headers, fmt.Sprint("Content-Length: ", len(c.body)))...)
		leaving.write(c.body)
		await.Until(t, 30*time.Second, "the model to start", func() bool { return model.Paused.Load() > paused })
		_ = leaving.Close()
		f.spends((len(c.body) + 3) / 4)
	}, app)
}

func TestStreamThatAnExitCutsOffIsSettled(t *testing.T) {
	t.Parallel()
	_, app := startModel(t)
	caddyfile := strings.Replace(tokenZone("100000"), "servers {", "grace_period 10ms\nservers {", 1)
	for _, store := range []string{"memory", redistest.Start(t).URL()} {
		env := []string{app, "REDIS_URL=" + store, "XDG_DATA_HOME=" + t.TempDir()}
		s := start(t, caddyfile, env...)
		body, _ := s.begin(ask("anthropic stream", "m", 64_000, "Mock-Pause: 7"))
		for lines, words := bufio.NewScanner(body), 0; words < 4 && lines.Scan(); {
			words += strings.Count(lines.Text(), llmtest.Word)
		}
		s.Stop()
		start(t, caddyfile, env...).uses(20+4, "m")
	}
}

func TestAmountIsExactThroughAStallOfRedis(t *testing.T) {
	t.Parallel()
	_, app := startModel(t)
	redis := redistest.Start(t)
	s := start(t, strings.Replace(tokenZone("100000"), "timeout 20s", "timeout 500ms", 1), app, "REDIS_URL="+redis.URL())
	other := start(t, tokenZone("100000"), app, "REDIS_URL="+redis.URL())
	s.send(ask("chat", "m", 5000)).is(200)
	redis.Freeze()
	s.admits(ask("chat", "m", 5000), 4, 4)
	redis.Thaw()
	other.uses(5*25, "m")
}

func TestWhatIsNoCompletionCosts(t *testing.T) {
	_, app := startModel(t)
	onEachFleet(t, tokenZone("100000"), func(_ *testing.T, f *fleet) {
		f.next().send(ask("chat", "m", 5)).is(200)
		f.next().send(postJSON("/v1/unknown", `{"max_tokens":5}`)).is(400)
		f.next().send(get("/health")).is(200)
		f.next().send(postJSON("/v1/messages/count_tokens", `{"messages":[]}`)).is(200).has("RateLimit-Remaining: 99974")
		f.next().send(get("/v1/realtime", "Connection: Upgrade", "Upgrade: WebSocket")).is(400).says(`"type":"invalid_request_error","code":"unmetered_request"`)
		f.next().send(postJSON("/v1/completions", `{"stream":true,"stream_options":{},"stream_options":{}}`)).is(400).says("stream_options is repeated")
		f.next().send(postJSON("/v1/responses", `{"background":true}`)).is(400).says("give max_output_tokens")
		f.next().send(get("/v1/batches/1")).is(200).has("RateLimit-Limit:")
		f.spends(25)
		f.next().send(postJSON("/v1/audio", "not JSON")).is(200).has("RateLimit-Remaining: 98976")
		f.spends(1024)
		f.next().send(ask("chat", "m", 5, "Mock-Input: -900", "Mock-Output: 0")).is(200)
		f.spends(19 + 5) // its reservation
	}, app)
}

func TestBodiesOfUpTo32MiBPass(t *testing.T) {
	t.Parallel()
	const most = 32 << 20
	_, app := startModel(t)
	s := start(t, tokenZone("100000"), "REDIS_URL=memory", app)
	large := ask("chat stream", "m", 5)
	large.body = strings.Replace(large.body, "Hello", strings.Repeat("x", most-len(large.body)+len("Hello")), 1)
	s.send(large).is(200).has("RateLimit-Remaining: 0")
	s.uses(25, "m")

	s.open("/v1/chat/completions", "Content-Type: application/json", fmt.Sprint("Content-Length: ", most+1)).reply().is(413).says("larger than 32 MiB")
	s.send(call{"POST /v1/audio", []string{"Content-Type: audio/wav"}, strings.Repeat("x", most+1)}).is(200).says(fmt.Sprint(most + 1))
}

func TestKeyIsStillReadFromNoMoreThanAMiB(t *testing.T) {
	t.Parallel()
	_, app := startModel(t)
	s := start(t, strings.Replace(tokenZone("100000"), "key static", "key {body.model}", 1), "REDIS_URL=memory", app)
	c := ask("chat stream", "ann", 5)
	s.send(c).is(200)
	s.uses(25, "m", "ann")
	c.body += strings.Repeat(" ", 1<<20)
	s.send(c).is(413).says("larger than 1 MiB")
}

func TestFaultsOfOtherGateways(t *testing.T) {
	model, app := startModel(t)
	onEachFleet(t, tokenZone("100"), func(t *testing.T, f *fleet) {
		// The default reservation is above this limit.
		f.next().send(postJSON("/v1/chat/completions", `{}`)).is(200)
		f.spends(25)

		// Of two caps that conflict, the small one would fit beside what is spent.
		f.next().send(ask("chat", "m", 5)).is(200)
		f.next().send(postJSON("/v1/chat/completions", `{"max_tokens":5,"max_completion_tokens":700}`)).is(429)
		f.spends(25)

		// Parallel calls must not all be let in on what none has spent yet.
		node, paused := f.next(), model.Paused.Load()
		replies := node.sendLater(ask("chat", "m", 60, "Mock-Output: 60", "Mock-Pause: 0"), 5)
		node.awaitMetric("waiting", 4)
		model.Resume <- struct{}{}
		statuses := map[int]int{}
		for range 5 {
			statuses[replies.next().status]++
		}
		if statuses[200] != 1 || statuses[429] != 4 || model.Paused.Load() != paused+1 {
			t.Errorf("statuses %v", statuses)
		}
		f.spends(80)
	}, app)
}

func TestTwentyStreamsOnTwoNodesKeepToTheLimit(t *testing.T) {
	t.Parallel()
	model, app := startModel(t)
	url := "REDIS_URL=" + redistest.Start(t).URL()
	nodes := []*site{start(t, tokenZone("2000"), url, app), start(t, tokenZone("2000"), url, app)}
	go func() {
		await.Poll(30*time.Second, func() bool { return nodes[0].metric("waiting")+nodes[1].metric("waiting") == 14 })
		close(model.Resume)
	}()
	// Each reserves 326 and spends 200, so the ninth is the last that finds room.
	statuses := atOnce(20, func(i int) reply {
		return nodes[i%2].send(ask("chat stream", "m", 300, "Mock-Output: 180", "Mock-Pause: 5"))
	})
	if statuses[200] != 9 || statuses[429] != 11 || model.Spent.Load() != 1800 {
		t.Errorf("statuses %v, and the model has spent %d", statuses, model.Spent.Load())
	}
	nodes[1].uses(1800, "m")
}

func TestLLMExample(t *testing.T) {
	_, app := startModel(t)
	onEachFleet(t, example(t, "llm.Caddyfile"), func(t *testing.T, f *fleet) {
		const ann = "Authorization: Bearer ann"
		f.next().send(ask("chat stream", "small-1", 9000, ann, "Mock-Input: 4000", "Mock-Output: 1000")).is(200).has("RateLimit-Limit: 3")
		f.next().send(ask("anthropic", "large-1", 9000, ann, "Mock-Input: 10000", "Mock-Cached: 9000", "Mock-Output: 100")).is(200)
		f.next().send(ask("ollama stream", "unheard-of", 9000, ann, "Mock-Input: 1000", "Mock-Output: 10")).is(200)
		f.next().send(get("/usage", ann)).says(`"budget":{"limit":50.00,"used":0.01335,"remaining":49.98665,"unit":"money","reset":2678400}`)
		f.next().command([]string{"inspect", "budget", "ann"}, 0, "limit 50.00 used 0.01335 remaining 49.98665")
		f.next().command([]string{"status"}, 0, "50.00/month", "100000 tokens/1m")
		f.next().uses(16110, "tokens", "ann")

		var refusal struct {
			Type  string
			Error struct{ Type, Code, Message string }
		}
		short := f.next().send(ask("chat", "small-1", 85_000, ann)).is(429).has("Retry-After: 1", "Retry-After-Ms: 680", "X-Should-Retry:")
		if err := json.Unmarshal([]byte(short.body), &refusal); err != nil || refusal.Type != "error" || refusal.Error.Type != "rate_limit_error" || refusal.Error.Message == "" {
			t.Errorf("%s: %v", short.body, err)
		}

		f.makes(1, "override", "budget", "ann", "--events", "0.02")
		f.next().send(ask("chat", "large-1", 1000, ann)).is(429).has("Retry-After: 2678400", "X-Should-Retry: false")
		f.next().send(ask("chat", "small-1", 1000, ann)).is(200)
		f.next().command([]string{"list"}, 0, "limit 0.02")
	}, app)
}

func TestReserveCapsAReservationAndAFreeModelNeedsNone(t *testing.T) {
	t.Parallel()
	_, app := startModel(t)
	s := start(t, metered("events 1", "window day", "notify_at 100%", "meter llm_tokens {\nreserve 0.25\nprice local-* 0 0\nprice * 1000 1000\n}"), "REDIS_URL=memory", app)
	s.send(ask("chat", "m", 100_000, "Mock-Input: 245")).is(200).has("RateLimit-Limit:")
	s.admits(ask("chat", "m", 100_000, "Mock-Input: 245"), 4, 3)
	s.send(ask("chat", "local-1", 100_000)).is(200).has("RateLimit-Limit:")
	s.AwaitLog(`"percent":100,"used":1.00,"limit":1.00`)
	s.command([]string{"top"}, 0, "1.00 static 1.00 1.00")
}

func TestPriceOfInputAloneHoldsForABodyThatCannotBeRead(t *testing.T) {
	t.Parallel()
	app := startBackend(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"usage":{"prompt_tokens":1000000}}`) })
	start(t, metered("events 2", "window day", "meter llm_tokens {\nprice * 1 0\n}"), "REDIS_URL=memory", app).admits(postJSON("/v1/embeddings", "not JSON"), 3, 2)
}

func TestDryRunCountsTokensAndHoldsNoBody(t *testing.T) {
	t.Parallel()
	_, app := startModel(t)
	s := start(t, tokenZone("2000", "dry_run"), "REDIS_URL=memory", app)
	c := ask("chat", "m", 5)
	slow := s.open("/v1/chat/completions", fmt.Sprint("Content-Length: ", len(c.body)), "Mock-Input: 2995")
	s.uses(1024, "m")
	slow.write(c.body)
	slow.reply().is(200)
	s.uses(3000, "m")
	s.admits(c, 2, 2)
	s.awaitMetric(decisions("m", "dry_run_refused"), 2)
}

func TestOllamaRecipe(t *testing.T) {
	t.Parallel()
	s := startRecipe(t, "An Ollama server", "", llmtest.NewServer().ServeHTTP, stillClock)
	s.send(ask("ollama stream", "m", 100, "Mock-Input: 11995")).is(200)
	s.send(ask("chat stream", "m", 100, "Mock-Input: 11995")).is(200)
	s.uses(24_000, "tokens", "127.0.0.1")
	s.send(ask("ollama", "m", 100)).is(429).has("Retry-After: 13").says("rate_limit_error")
}
