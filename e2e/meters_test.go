package e2e_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/faultproxy"
	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// metered is a site whose zone m has these options, in front of {$APP}.
func metered(options ...string) string {
	return config(eitherStore, "rate_limit {\nusage path /usage\nzone m {\nkey static\n"+strings.Join(options, "\n")+"\n}\n}\nreverse_proxy {$APP}")
}

// uses waits, since a response may be out before the rest of it is settled.
func (s *site) uses(want int, zone string, values ...string) {
	s.t.Helper()
	if !await.Poll(20*time.Second, func() bool { return s.inspect(zone, values...).Used == want }) {
		s.t.Fatalf("zone %s has used %d, want %d", zone, s.inspect(zone, values...).Used, want)
	}
}

// spends wants the key of zone m to have used that much, and then resets it.
func (f *fleet) spends(want int) {
	f.nodes[0].t.Helper()
	f.next().uses(want, "m")
	f.next().admin("POST", "/rate_limit/reset", `{"zone":"m"}`).is(200)
}

// begin returns once a response has begun, with the way to hang up on it.
func (s *site) begin(c call) (body io.Reader, hangUp func()) {
	s.t.Helper()
	ctx, cancel := context.WithCancel(s.t.Context())
	response, err := s.client.Do(s.request(ctx, c))
	if err != nil || response.StatusCode != http.StatusOK {
		s.t.Fatalf("%s: %v, %+v", c.target, err, response)
	}
	s.t.Cleanup(func() { _ = response.Body.Close() })
	return response.Body, cancel
}

// A pricingBackend says that a request has cost what its query says. It holds /slow until it is let go.
type pricingBackend struct {
	holding atomic.Int64
	letGo   chan struct{}
}

func newPricingBackend() *pricingBackend { return &pricingBackend{letGo: make(chan struct{})} }

func (b *pricingBackend) serve(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	if r.URL.Path == "/slow" {
		b.holding.Add(1)
		select {
		case <-b.letGo:
		case <-r.Context().Done():
		}
	}
	query := r.URL.Query()
	w.Header()["X-Cost"] = query["cost"]
	if query.Has("announce") {
		w.Header().Set("Trailer", "X-Cost")
	}
	if r.URL.Path == "/missing" {
		w.WriteHeader(http.StatusNotFound)
	}
	_ = http.NewResponseController(w).Flush()
	switch {
	case query.Has("announce"):
		w.Header()["X-Cost"] = query["trailer"]
	case query.Has("trailer"):
		w.Header()[http.TrailerPrefix+"X-Cost"] = query["trailer"]
	case r.URL.Path == "/page":
		_, _ = io.WriteString(w, "hello")
	case r.URL.Path == "/broken":
		panic(http.ErrAbortHandler)
	}
}

func (b *pricingBackend) holds(t *testing.T, n int64) {
	t.Helper()
	await.Until(t, 30*time.Second, "the backend to hold the requests", func() bool { return b.holding.Load() == n })
	b.holding.Store(0)
}

func TestHeaderMeterChargesWhatTheBackendSays(t *testing.T) {
	onEachFleet(t, metered("events 5000", "window 1h", "cost 100", "meter header x-cost"), func(_ *testing.T, f *fleet) {
		f.next().send(get("/?cost=7")).is(200).has("RateLimit-Remaining: 4993")
		f.spends(7)
		for query, want := range map[string]int{
			"cost=0": 0, "cost=2.5": 3, "cost=+900+": 900, "cost=5&cost=300": 300, "trailer=700": 700, "trailer=9&announce": 9, "cost=5&trailer=700&announce": 700,
			"": 100, "cost=": 100, "cost=-5": 100, "cost=1e30": 100, "cost=99999999999999999999": 100, "cost=NaN": 100, "cost=many": 100, "cost=5&cost=x": 100,
		} {
			f.next().send(get("/?cost=1")).is(200)
			f.next().send(get("/?"+query, "X-Cost: 0")).is(200)
			f.spends(1 + want)
		}

		body, _ := f.next().begin(get("/broken"))
		_, _ = io.ReadAll(body)
		f.spends(100)

		f.next().send(get("/?cost=50000000000")).is(200).has("RateLimit-Remaining: 0")
		f.next().send(get("/?cost=1")).is(429).has("Retry-After: 3600")
		f.next().send(get("/usage")).says(`{"limit":5000,"used":50000000000,"remaining":0,"unit":"points","reset":3600}`)
	}, startBackend(t, newPricingBackend().serve))
}

func TestParallelRequestsWaitForWhatOthersHaveReserved(t *testing.T) {
	backend := newPricingBackend()
	onEachFleet(t, metered("events 300", "window 1h", "cost 100", "meter header X-Cost"), func(t *testing.T, f *fleet) {
		node := f.next()
		replies := node.sendLater(get("/slow?cost=60"), 6)
		backend.holds(t, 3)
		node.awaitMetric("waiting", 3)
		for range 4 {
			backend.letGo <- struct{}{}
		}
		statuses := map[int]int{}
		for range 6 {
			statuses[replies.next().status]++
		}
		if backend.holding.Store(0); statuses[200] != 4 || statuses[429] != 2 {
			t.Errorf("statuses %v, want four of 60 to pass and no fifth to find 100", statuses)
		}
		f.spends(240)
	}, startBackend(t, backend.serve))
}

func TestMeterWorksWithTheOtherOptionsOfAZone(t *testing.T) {
	zone := "zone m {\nkey static\nevents {header.X-Limit} 100\nwindow month\ncount_status 2xx\nnotify_at 50%\nmeter header X-Cost\n}\n"
	dry := "zone dry {\nkey static\nevents 10\nwindow 1h\nmeter header X-Cost\ndry_run\n}\n"
	late := "zone late {\nkey {body.user}\nevents 1000\nwindow 1h\nmeter header X-Cost\ndry_run\n}\n"
	late += strings.NewReplacer("late", "late_bytes", "header X-Cost", "bytes").Replace(late)
	site := "rate_limit {\n" + zone + dry + late + "}\nrate_limit_after_auth {\ncost 5\nzone m\n}\nreverse_proxy {$APP}"
	onEachFleet(t, config(eitherStore, site), func(_ *testing.T, f *fleet) {
		f.next().send(get("/missing?cost=70")).is(404).has("RateLimit-Remaining: 100")
		f.next().send(get("/?cost=60")).is(200).has("RateLimit-Remaining: 40")
		f.logged(`"percent":50,"used":60,"limit":100`, 1)
		f.next().uses(70, "dry")
		f.next().send(get("/?cost=60")).is(200)
		f.next().send(get("/?cost=60")).is(429)
		f.makes(1, "override", "m", "--add", "50")
		f.next().send(get("/?cost=60")).is(200)
		f.next().send(get("/?cost=60", "X-Limit: 1000")).is(200).has("RateLimit-Remaining: 810")

		slow := f.next().open("/page?cost=33", "Content-Length: 14", "X-Limit: 1000", "Expect: 100-continue")
		f.next().uses(241, "m")
		slow.write(`{"user":"ann"}`)
		f.next().uses(33, "late", "ann")
		f.next().uses(5, "late_bytes", "ann")
	}, startBackend(t, newPricingBackend().serve))
}

func TestAmountIsSettledOnceThroughAReloadAnOutageAndAHangUp(t *testing.T) {
	t.Parallel()
	backend, redis := newPricingBackend(), redistest.Start(t)
	link := faultproxy.Start(t, redis.Addr)
	caddyfile, app := metered("events 5000", "window 1h", "cost 100", "meter header X-Cost"), startBackend(t, backend.serve)
	node, other := start(t, caddyfile, app, "REDIS_URL=redis://"+link.Addr), start(t, caddyfile, app, "REDIS_URL="+redis.URL())
	during := func(cost int, event func()) {
		t.Helper()
		reply := node.sendLater(get(fmt.Sprint("/slow?cost=", cost)), 1)
		backend.holds(t, 1)
		event()
		backend.letGo <- struct{}{}
		reply.are(1, 200)
	}

	during(700, func() { node.Reload(strings.Replace(caddyfile, "timeout 20s", "timeout 21s", 1)) })
	other.uses(700, "m")

	during(30, func() {
		link.SetTarget(freeport.Addr(t))
		link.CloseConnections()
		node.awaitMetric("store_up", 0)
	})
	during(900, func() {})
	node.uses(1630, "m")
	link.SetTarget(redis.Addr)
	other.uses(1630, "m")

	leaving := node.open("/slow?cost=400", "Content-Length: 0")
	backend.holds(t, 1)
	_ = leaving.Close()
	node.awaitMetric("waiting", 1)
	backend.letGo <- struct{}{}
	other.uses(2030, "m")

	node.open("/slow?cost=1", "Content-Length: 0")
	backend.holds(t, 1)
	node.Kill()
	other.send(get("/?cost=0")).is(200).has("RateLimit-Remaining: 2870")
}

func TestAmountIsSettledOnceWhileItsSlotMoves(t *testing.T) {
	t.Parallel()
	backend, cluster := newPricingBackend(), redistest.StartCluster(t, false)
	caddyfile := strings.Replace(metered("events 5000", "window 1h", "cost 100", "meter header X-Cost"), "timeout 20s", "timeout 20s\ncluster", 1)
	env := []string{startBackend(t, backend.serve), "REDIS_URL=" + cluster.Primaries[0].URL()}
	node, other := start(t, caddyfile, env...), start(t, caddyfile, env...)
	node.send(get("/?cost=1")).is(200)
	var name string
	for _, shard := range cluster.Primaries {
		for _, key := range faultKeys(t, shard) {
			if shard.Client().TTL(t.Context(), key).Val() > 30*time.Minute {
				name = key
			}
		}
	}
	slot, to := cluster.Slot(name), cluster.Primaries[(cluster.Shard(name)+1)%3]

	before := node.sendLater(get("/slow?cost=20"), 1)
	backend.holds(t, 1)
	source := cluster.AnnounceMove(slot, to)
	during := node.sendLater(get("/slow?cost=300"), 1)
	backend.holds(t, 1)

	// The first reservation's key stays behind, and the second has none.
	cluster.MoveKey(name, source, to)
	backend.letGo <- struct{}{}
	before.are(1, 200)
	cluster.BeginMove(slot, to)
	cluster.FinishMove(slot, to)
	backend.letGo <- struct{}{}
	during.are(1, 200)
	other.uses(321, "m")
}

func TestTimeMeterChargesOnlyTheBackendsTime(t *testing.T) {
	backend := newPricingBackend()
	site := "rate_limit {\nzone m {\nkey static\nevents 20s\nwindow 1h\nmeter time\n}\n}\n" + limited("slow", "match query held=1", "key static", "events 1", "window 1h", "delay 5s") + "reverse_proxy {$APP}"
	onEachFleet(t, config(eitherStore, site), func(t *testing.T, f *fleet) {
		takes := func(d time.Duration) {
			t.Helper()
			backend.holds(t, 1)
			f.advance(d)
			backend.letGo <- struct{}{}
		}
		page := f.next().sendLater(get("/slow"), 1)
		takes(1500 * time.Millisecond)
		page.next().is(200).has("RateLimit-Limit: 20000", "RateLimit-Remaining: 18500")
		f.next().command([]string{"inspect", "m"}, 0, "limit 20000 (20s) used 1500 (1.5s)", "unit milliseconds")
		f.spends(1500)

		upload := f.next().open("/slow", "Content-Length: 4")
		upload.write("ab")
		f.next().uses(1, "m")
		f.advance(9 * time.Second)
		upload.write("cd")
		takes(200 * time.Millisecond)
		upload.reply().is(200)
		f.spends(200)

		node := f.next()
		leaving := node.open("/slow", "Content-Length: 0")
		backend.holds(t, 1)
		_ = leaving.Close()
		node.awaitMetric("waiting", 1)
		f.advance(4 * time.Second)
		backend.letGo <- struct{}{}
		f.spends(4000)

		page = node.sendLater(get("/slow?held=1"), 2)
		takes(0)
		page.are(1, 200)
		node.awaitMetric("waiting", 1)
		f.advance(5 * time.Second)
		takes(300 * time.Millisecond)
		page.are(1, 200)
		f.spends(300)
	}, startBackend(t, backend.serve))
}

// Go's server answers a large upload without waiting for its end.
func TestTimeMeterCountsFromTheStartIfTheBackendIgnoresTheBody(t *testing.T) {
	t.Parallel()
	backend := newPricingBackend()
	s := start(t, metered("events 20s", "window 1h", "meter time"), "REDIS_URL=memory", stillClock, startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		ignoring := r.Clone(r.Context())
		ignoring.Body = http.NoBody
		backend.serve(w, ignoring)
	}))
	s.open("/slow", "Transfer-Encoding: chunked").write("1\r\nx\r\n")
	backend.holds(t, 1)
	s.advance(4 * time.Second)
	backend.letGo <- struct{}{}
	s.uses(4000, "m")
}

const megabyte = 1_000_000

// mirror is a site that has a file of a megabyte, and proxies the rest.
func mirror(t *testing.T, options ...string) string {
	root := t.TempDir()
	writeFile(t, filepath.Join(root, "file"), strings.Repeat("0123456789", megabyte/10))
	return strings.Replace(metered(append(options, "meter bytes")...), "reverse_proxy {$APP}",
		"root "+root+"\nencode gzip\nhandle /file {\nfile_server\n}\nrespond /word hello\nreverse_proxy {$APP}", 1)
}

// endless sends 300,000 bytes, and then waits for its client to leave.
func endless(w http.ResponseWriter, r *http.Request) {
	_, _ = w.Write(make([]byte, 300_000))
	_ = http.NewResponseController(w).Flush()
	if r.URL.Path == "/endless" {
		<-r.Context().Done()
	}
}

const identity = "Accept-Encoding: identity"

func TestBytesMeterCountsWhatIsSent(t *testing.T) {
	onEachFleet(t, mirror(t, "events 1.5MB", "window day", "role {query.plan} {\npro 2GiB\n}"), func(t *testing.T, f *fleet) {
		for want, c := range map[int]call{
			megabyte: get("/file", identity), 1000: get("/file", "Range: bytes=500-1499"), 5: get("/word"), 300_000: get("/proxied", identity),
		} {
			f.next().send(get("HEAD /word")).is(200)
			if got := len(f.next().send(c).body); got != want {
				t.Errorf("%s has %d bytes", c.target, got)
			}
			f.spends(want)
		}
		f.spends(len(f.next().send(get("/file", "Accept-Encoding: gzip")).has("Content-Encoding: gzip").body))

		body, hangUp := f.next().begin(get("/endless", identity))
		_, _ = io.CopyN(io.Discard, body, 300_000)
		if used := f.next().inspect("m").Used; used < 200_000 {
			t.Errorf("a download that is running has been charged %d", used)
		}
		hangUp()
		f.spends(300_000)

		f.next().send(get("/file", identity)).is(200)
		if whole := f.next().send(get("/file", identity)).is(200).has("RateLimit-Remaining: 499999"); len(whole.body) != megabyte {
			t.Errorf("the download that went beyond the quota was cut at %d", len(whole.body))
		}
		f.next().send(get("/word")).is(429).has("Retry-After: 86400")
		f.next().send(get("HEAD /word?plan=pro")).is(200).has("RateLimit-Limit: 2147483648")
		f.makes(1, "override", "m", "--add", "1GB")
		f.next().send(get("/word")).is(200).has("RateLimit-Limit: 1001500000")
		f.next().command([]string{"status"}, 0, "1.5MB/day")
		f.next().command([]string{"list"}, 0, "credit 1GB")
	}, startBackend(t, endless))
}

// A tally counts the bytes of downloads as they arrive.
type tally struct{ atomic.Int64 }

func (t *tally) Write(p []byte) (int, error) {
	t.Add(int64(len(p)))
	return len(p), nil
}

func TestDownloadsOfAKeyShareItsRateAcrossNodes(t *testing.T) {
	const rate, turn, step = 2 * megabyte, 2 * megabyte / 40, 25 * time.Millisecond
	onEachFleet(t, mirror(t, "algorithm leaky_bucket", "events 2MB", "window 1s"), func(t *testing.T, f *fleet) {
		var got tally
		for _, path := range []string{"/file", "/file", "/proxied"} {
			node := f.next()
			go func() {
				if response, err := node.client.Do(node.request(t.Context(), get(path, identity))); err == nil {
					_, _ = io.Copy(&got, response.Body)
					_ = response.Body.Close()
				}
			}()
		}
		const all = 2*megabyte + 300_000
		passed := time.Duration(0)
		for ; got.Load() < all && passed < 10*time.Second; passed += step {
			due := min(all, int64(passed.Seconds()*rate))
			await.Poll(time.Second, func() bool { return got.Load() > due })
			// A node takes a step during its call to Redis for a slow round trip, and books a longer turn.
			if sent := got.Load(); sent > due+8*turn {
				t.Fatalf("%d bytes after %v", sent, passed)
			}
			f.advance(step)
		}
		if got.Load() != all || passed > 1300*time.Millisecond {
			t.Errorf("%d bytes took %v, want %d in 1.15s", got.Load(), passed, all)
		}
	}, startBackend(t, endless))
}

func TestPacedDownloadIsNotCutByAFailedStoreOrATimeout(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	caddyfile := strings.NewReplacer("timeout 20s", "timeout 20s\non_failure deny", "trusted_proxies_strict", "trusted_proxies_strict\ntimeouts {\nwrite 1s\n}").
		Replace(mirror(t, "algorithm leaky_bucket", "events 500kB", "window 1s"))
	s := start(t, caddyfile, "REDIS_URL="+redis.URL(), "APP=127.0.0.1:1")
	body, _ := s.begin(get("/file", identity))
	redis.Kill()
	if n, err := io.Copy(io.Discard, body); n != megabyte || err != nil {
		t.Errorf("%d bytes, %v", n, err)
	}
}

func TestCostDoesNotSlowAPacedZone(t *testing.T) {
	t.Parallel()
	s := start(t, mirror(t, "algorithm leaky_bucket", "events 1 MB", "window 1s", "cost 50MB"), "REDIS_URL=memory", "APP=127.0.0.1:1", stillClock)
	s.admits(get("/word"), 3, 3)
	s.uses(15, "m")
}

func TestDryRunPacesNothing(t *testing.T) {
	t.Parallel()
	s := start(t, mirror(t, "algorithm leaky_bucket", "events 1kB", "window 1s", "dry_run"), "REDIS_URL=memory", "APP=127.0.0.1:1", stillClock)
	s.admits(get("/file", identity), 2, 2)
	s.uses(megabyte, "m")
	s.awaitMetric(decisions("m", "dry_run_refused"), 1)
}

func TestForgeRecipe(t *testing.T) {
	t.Parallel()
	backend := newPricingBackend()
	s := startRecipe(t, "A forge", "{\nservers {\ntrusted_proxies static 127.0.0.1\n}\n}\n", backend.serve, stillClock)
	browse := func(client string, pages int, each time.Duration) {
		t.Helper()
		for range pages {
			page := s.sendLater(get("/slow", from(client)), 1)
			backend.holds(t, 1)
			s.advance(each)
			backend.letGo <- struct{}{}
			page.are(1, 200)
		}
	}
	browse("192.0.2.1", 100, 50*time.Millisecond)
	browse("192.0.2.2", 8, 4*time.Second)
	s.send(get("/", from("192.0.2.2"))).is(429)
	s.send(get("/", from("192.0.2.1"))).is(200)
}

func TestMirrorRecipe(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	writeFile(t, filepath.Join(root, "file"), strings.Repeat("x", megabyte))
	s := startRecipe(t, "A download mirror", "", echo, "ROOT="+root, stillClock)
	body, _ := s.begin(get("/file"))
	for range 4 {
		if _, err := io.CopyN(io.Discard, body, megabyte/4); err != nil {
			t.Fatal(err)
		}
		if used := s.inspect("speed", "127.0.0.1").Used; used < megabyte/5 {
			t.Errorf("only %d bytes are waiting to leak", used)
		}
		s.advance(26 * time.Millisecond)
	}
	s.uses(megabyte, "volume", "127.0.0.1")
}

// These hashes name what running deployments hold.
func TestEachUnitHasKeysOfItsOwn(t *testing.T) {
	t.Parallel()
	redis, app := redistest.Start(t), startBackend(t, endless)
	s := start(t, metered("events 5000", "window 1h"), app, "REDIS_URL="+redis.URL())
	for meter, key := range map[string]string{
		"meter header X-Cost": "dWeQ6VY4xq92Mfz8DgmFeQ", "meter time": "1Wlio3dFmo-YX4f5Gh9tOw", "meter bytes": "OM6h8OWT2XzaOd8ZWkflJw",
		"meter llm_tokens": "HlVR6GDjWoNuWrjcPpingw", "meter llm_tokens {\nprice * 1 1\n}": "iW2g8Sd0IVzp01yakSTtGA",
	} {
		s.Reload(metered(map[bool]string{false: "events 5000", true: "events 5s"}[meter == "meter time"], "window 1h", meter))
		redis.Client().FlushAll(t.Context())
		s.send(postJSON("/", "{}")).is(200)
		if keys := redis.Client().Keys(t.Context(), "rl:v1:"+strings.Repeat("?", 22)).Val(); len(keys) != 1 || keys[0] != "rl:v1:"+key {
			t.Errorf("%s has the keys %q", meter, keys)
		}
	}
}
