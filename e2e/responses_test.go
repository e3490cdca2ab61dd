package e2e_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddyserver/caddy/v2/modules/caddyevents"
)

func styled(name, style string, options ...string) string {
	return strings.Replace(limited(name, options...), "{\n", "{\n"+style+"\n", 1)
}

func TestQuotaHeaders(t *testing.T) {
	t.Parallel()
	hourly := []string{"key static", "events 2", "window 1h"}
	s := start(t, config("", limited("standard", hourly...)+
		styled("epoch", "quota_headers epoch", "key static", "events 2", "window 24h", "algorithm fixed_window")+
		styled("legacy", "quota_headers Legacy", hourly...)+
		styled("off", "quota_headers off", hourly...)+
		styled("jitter", "jitter 1", hourly...)+
		limited("hidden", append(hourly, "hide_headers")...)+
		styled("bucket", "cost 100", "key static", "events 2", "window 1s", "algorithm token_bucket {\nburst 100\n}")+
		styled("one", "", "key static", "events 2", "window 1s", "algorithm token_bucket {\nburst 100\n}")))

	s.send(get("/standard")).has("RateLimit-Limit: 2", "RateLimit-Remaining: 1", "RateLimit-Reset: 3600", "RateLimit-Policy: 2;w=3600", "Retry-After:")
	s.send(get("/standard")).is(200)
	refused := s.send(get("/standard")).is(429).has("RateLimit-Remaining: 0", "X-RateLimit-Limit:", "RateLimit:")
	refused.has("RateLimit-Reset: " + refused.header.Get("Retry-After"))

	now := int(time.Now().Unix())
	if reset := s.send(get("/epoch")).has("RateLimit-Remaining: 1").number("RateLimit-Reset"); reset%86400 != 0 || reset <= now || reset > now+86460 {
		t.Errorf("the day ends at %d, and it is %d", reset, now)
	}
	legacy := s.send(get("/legacy")).has("X-RateLimit-Limit: 2", "X-RateLimit-Remaining: 1", "RateLimit-Limit:", "RateLimit-Policy:")
	if reset := legacy.number("X-RateLimit-Reset") - now; reset < 3600 || reset > 3660 {
		t.Errorf("the legacy reset is in %d s", reset)
	}

	for _, silent := range []string{"/off", "/hidden"} {
		s.send(get(silent)).is(200).has("RateLimit-Limit:")
		s.send(get(silent)).is(200)
		s.send(get(silent)).is(429).has("RateLimit-Limit:").number("Retry-After")
	}

	s.admits(get("/jitter"), 2, 2)
	waits := map[int]bool{}
	for range 20 {
		wait := s.send(get("/jitter")).is(429).number("Retry-After")
		if waits[wait] = true; wait < 3540 || wait > 7200 {
			t.Errorf("Retry-After %d", wait)
		}
	}
	if len(waits) < 10 {
		t.Errorf("jitter gave only %v", waits)
	}

	s.send(get("/bucket")).has("RateLimit-Limit: 100", "RateLimit-Remaining: 0", "RateLimit-Reset: 50", "RateLimit-Policy: 100;w=50")
	for refused = s.send(get("/one")); refused.status == 200; {
		refused = s.send(get("/one"))
	}
	refused.is(429).has("Retry-After: 1")
}

func TestOneSetOfHeadersFromTheTightest(t *testing.T) {
	t.Parallel()
	app := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		for name, values := range r.URL.Query() {
			w.Header().Set(name, values[0])
		}
	})
	s := start(t, config("", `rate_limit outer 100 1h
		rate_limit_after_auth /tight inner 10 1h
		rate_limit_after_auth /loose loose 1000 1h
		reverse_proxy {$APP}`), app)
	s.send(get("/tight?RateLimit-Remaining=50&RateLimit-Limit=60")).has("RateLimit-Limit: 10", "RateLimit-Remaining: 9")
	s.send(get("/tight?RateLimit-Remaining=3&RateLimit-Limit=60")).has("RateLimit-Limit: 60", "RateLimit-Remaining: 3", "RateLimit-Policy:")
	s.send(get("/loose?X-RateLimit-Remaining=500")).has("RateLimit-Limit: 100", "RateLimit-Remaining: 97", "X-RateLimit-Remaining:")
	s.send(get("/loose?X-RateLimit-Remaining=5")).has("RateLimit-Remaining:", "X-RateLimit-Remaining: 5")
	s.send(get(`/loose?RateLimit="app"%3Br=4%3Bt=1`)).has("RateLimit-Remaining:", `RateLimit: "app";r=4;t=1`)
	s.send(get("/loose?RateLimit-Remaining=soon")).has("RateLimit-Remaining: 94")
}

func TestRetryAfterCoversAnEarlierHandler(t *testing.T) {
	t.Parallel()
	s := start(t, config("", "rate_limit outer 2 1h\nrate_limit_after_auth inner 1 1m"))
	s.send(get("/")).is(200)
	if wait := s.send(get("/")).is(429).number("Retry-After"); wait < 3540 {
		t.Errorf("Retry-After %d, but the refused request spent the last of an hour's quota", wait)
	}
}

func TestErrorRoutesShapeARefusal(t *testing.T) {
	t.Parallel()
	s := start(t, config("", `header Access-Control-Allow-Origin *
		rate_limit /api api 1 1h
		rate_limit /missing missing 5 1h
		`+styled("json", "json_body", "key static", "events 1", "window 1h")+limited("login", "key {body.email}", "events 1", "window 1h")+`
		error /missing 404
		respond "left: {http.rate_limit.remaining}/{http.rate_limit.limit}{http.rate_limit.exceeded.name}"
		handle_errors 429 {
			rate_limit error_pages 1 1h
			respond "{http.rate_limit.exceeded.name} {http.rate_limit.remaining}/{http.rate_limit.limit} in {http.rate_limit.retry_after}" 429
		}
		handle_errors {
			respond "sorry: {err.message}" {err.status_code}
		}`))
	if body := s.send(get("/api")).is(200).body; body != "left: 0/1" {
		t.Errorf("body %q", body)
	}
	refused := s.send(get("/api")).is(429).has("Access-Control-Allow-Origin: *", "RateLimit-Remaining: 0")
	refused.says(fmt.Sprint("api 0/1 in ", refused.number("Retry-After")))
	if body := s.send(get("/api")).is(429).body; body != "" {
		t.Errorf("past its own limit, the error route still answered %q", body)
	}
	s.send(get("/missing")).is(404).has("RateLimit-Remaining: 4")
	s.send(postJSON("/login", "{")).is(400).says("sorry: request body is not valid JSON")

	s.send(get("/json")).is(200)
	refused = s.send(get("/json")).is(429).has("Content-Type: application/json", "Access-Control-Allow-Origin: *")
	if want := fmt.Sprintf(`{"error":"rate_limited","retryAfter":%d,"zone":"json"}`, refused.number("Retry-After")); refused.body != want {
		t.Errorf("body %q, want %q", refused.body, want)
	}
}

func TestOurAnswersAreNeverCached(t *testing.T) {
	t.Parallel()
	const forAYear = `Cache-Control "public, max-age=31536000"`
	limits := "rate_limit /static/* files 1 1h\n" + limited("login", "key {body.email}", "events 1", "window 1h")
	for _, errorRoute := range []string{"", "handle_errors {\nrespond oops {err.status_code}\n}"} {
		s := start(t, config("", "header "+forAYear+"\nheader CDN-Cache-Control max-age=60\n"+limits+errorRoute))
		s.send(get("/static/a")).is(200).has("Cache-Control: public, max-age=31536000")
		s.send(get("/static/a")).is(429).has("Cache-Control: no-store", "CDN-Cache-Control:")
		s.send(postJSON("/login", "{")).is(400).has("Cache-Control: no-store")
	}

	deferred := start(t, config("", "header >"+forAYear+"\nheader >CDN-Cache-Control max-age=60\n"+limits))
	deferred.send(get("/static/a")).is(200)
	refused := deferred.send(get("/static/a")).is(429)
	for _, name := range []string{"Cache-Control", "CDN-Cache-Control"} {
		if got := refused.header.Get(name); got != "no-store" {
			t.Errorf("under a deferred header, %s starts with %q", name, got)
		}
	}
}

func TestPlaceholdersCanBeComparedWhenNoZoneApplies(t *testing.T) {
	t.Parallel()
	s := start(t, config("", styled("api", "exempt header X-Free yes", "key static", "events 3", "window 1h")+
		"@low `{http.rate_limit.remaining} < 3 || 2 > {http.rate_limit.limit} || {http.rate_limit.retry_after} > 0`\n"+
		"respond @low low\nrespond \"left: {http.rate_limit.remaining}.\""))
	s.send(get("/api", "X-Free: yes")).is(200).says("left: .")
	s.send(get("/other")).is(200).says("left: .")
	s.send(get("/api")).is(200).says("low")
}

func TestUnrelatedErrorRouteLeavesTheMessage(t *testing.T) {
	t.Parallel()
	s := start(t, config("", limited("login", "key {body.email}", "events 1", "window 1h")+"handle_errors 404 413 {\nrespond oops {err.status_code}\n}"))
	s.send(postJSON("/login", "{")).is(400).says("request body is not valid JSON")
	s.send(postJSON("/login", strings.Repeat(" ", 1<<20+1))).is(413).says("oops")
}

// eventLogger is an event handler that writes what it gets to the log.
type eventLogger struct{}

func init() { caddy.RegisterModule(eventLogger{}) }

func (eventLogger) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "events.handlers.test_log", New: func() caddy.Module { return new(eventLogger) }}
}

func (eventLogger) UnmarshalCaddyfile(*caddyfile.Dispenser) error { return nil }

func (eventLogger) Handle(_ context.Context, e caddy.Event) error {
	caddy.Log().Info(fmt.Sprintf("event %v %v %v %T", e.Data["zone"], e.Data["remote_ip"], e.Data["client_ip"], e.Data["wait"]))
	return nil
}

var _ caddyevents.Handler = eventLogger{}

func TestRefusalNamesItsZone(t *testing.T) {
	t.Parallel()
	routes := "log\n" + limited("secret", "key {header.X-Key}", "events 1", "window 1h") +
		styled("open", "log_key", `key "{query.user} at {client_ip}"`, "events 1", "window 1h")
	s := start(t, strings.Replace(config("", routes), "servers {", "events {\non rate_limit_exceeded test_log\n}\nservers {", 1))

	s.admits(get("/open?user=%22%0Aann", from("2001:db8::1")), 2, 1)
	s.AwaitLog(`"zone":"open","client_ip":"2001:db8::1","path":"/open","cause":"quota"`)
	s.AwaitLog(`"key":"\"\nann at 2001:db8::/64"`)
	s.AwaitLog(`"rate_limit_zone":"open"`)
	s.AwaitLog("event open 127.0.0.1 2001:db8::1 time.Duration")

	s.admits(get("/secret", "X-Key: k"), 300, 1)
	s.AwaitLog(`"zone":"secret"`)
	if lines := strings.Count(s.Logs(), `"msg":"rate limit exceeded","zone":"secret"`); lines > 200 || strings.Count(s.Logs(), `"key":`) != 1 {
		t.Errorf("%d lines for 299 refusals, or a key without log_key", lines)
	}
}

func TestStreamsPassUnharmed(t *testing.T) {
	t.Parallel()
	next := make(chan struct{})
	app := startBackend(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Link", "</style.css>; rel=preload")
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Trailer", "Checksum")
		fmt.Fprintln(w, "first")
		_ = http.NewResponseController(w).Flush()
		<-next
		fmt.Fprintln(w, "second")
		w.Header().Set("Checksum", "42")
	})
	s := start(t, trusting("protocols h1 h2 h2c", limited("events", "key static", "events 9", "window 1h", "count_status 200")+"reverse_proxy {$APP}"), app)

	for version := 1; version <= 2; version++ {
		protocols := new(http.Protocols)
		protocols.SetHTTP1(version == 1)
		protocols.SetUnencryptedHTTP2(version == 2)
		client := &http.Client{Transport: &http.Transport{Protocols: protocols}}
		hints := 0
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(int, textproto.MIMEHeader) error { hints++; return nil },
		})
		response, err := client.Do(s.request(ctx, get("/events")))
		if err != nil {
			t.Fatal(err)
		}
		body := bufio.NewReader(response.Body)
		first, _ := body.ReadString('\n')
		next <- struct{}{}
		rest, _ := io.ReadAll(body)
		client.CloseIdleConnections()

		got := fmt.Sprint(response.ProtoMajor, " ", hints, " ", response.Header.Get("RateLimit-Remaining"), " ", first, string(rest), response.Trailer.Get("Checksum"))
		if want := fmt.Sprint(version, " 1 ", 9-version, " first\nsecond\n42"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
