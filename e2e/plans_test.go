package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

const day = 24 * time.Hour

// thresholdLogger writes each event of notify_at to the log.
type thresholdLogger struct{}

func init() { caddy.RegisterModule(thresholdLogger{}) }

func (thresholdLogger) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "events.handlers.test_threshold", New: func() caddy.Module { return new(thresholdLogger) }}
}

func (thresholdLogger) UnmarshalCaddyfile(*caddyfile.Dispenser) error { return nil }

func (thresholdLogger) Handle(_ context.Context, e caddy.Event) error {
	caddy.Log().Info(fmt.Sprintf("notice %v %v %v%% %v/%v", e.Data["zone"], e.Data["values"], e.Data["percent"], e.Data["used"], e.Data["limit"]))
	return nil
}

// A fleet is the nodes of one config, which take requests in turn.
type fleet struct {
	nodes []*site
	sent  int
}

func (f *fleet) next() *site {
	f.sent++
	return f.nodes[f.sent%len(f.nodes)]
}

func (f *fleet) advance(d time.Duration) {
	for _, node := range f.nodes {
		node.advance(d)
	}
}

func (f *fleet) admits(c call, sent, want int) {
	f.nodes[0].t.Helper()
	for i := range sent {
		f.next().send(c).is(200 + 229*min(1, max(0, i+1-want)))
	}
}

func (f *fleet) logged(text string, want int) {
	t := f.nodes[0].t
	t.Helper()
	count := func() (n int) {
		for _, node := range f.nodes {
			n += strings.Count(node.Logs(), text)
		}
		return n
	}
	await.Poll(10*time.Second, func() bool { return count() >= want })
	if got := count(); got != want {
		t.Errorf("the logs have %q %d times, want %d", text, got, want)
	}
}

// onEachFleet runs a test on one node without Redis, and on two with it. Their clocks stand still.
func onEachFleet(t *testing.T, caddyfile string, test func(t *testing.T, f *fleet), env ...string) {
	t.Parallel()
	for nodes, name := range map[int]string{1: "memory", 2: "redis"} {
		t.Run(name, func(t *testing.T) {
			url, f := name, new(fleet)
			if nodes > 1 {
				url = redistest.Start(t).URL()
			}
			for range nodes {
				f.nodes = append(f.nodes, start(t, caddyfile, append(env, "REDIS_URL="+url, stillClock)...))
			}
			test(t, f)
		})
	}
}

var eitherStore = patientStore("{env.REDIS_URL}")

func customer(path, session string) call {
	return get(path, "Session: "+session, "X-Limit: 999999", "X-Billing-Day: 2")
}

// The clock starts on 31 December at 19:00 in New York.
func TestPlansExample(t *testing.T) {
	caddyfile := strings.Replace(example(t, "plans.Caddyfile"), "\trate_limit {", "events {\non rate_limit_threshold test_threshold\n}\nrate_limit {", 1)
	onEachFleet(t, caddyfile, func(_ *testing.T, f *fleet) {
		f.next().send(customer("/", "X-User=free")).is(200).has("RateLimit-Limit: 20")
		f.next().send(customer("/usage", "X-User=free")).is(200).has("Cache-Control: no-store", "Content-Type: application/json").
			says(`{"zones":{"burst":{"limit":20,"used":1,"remaining":19,"reset":1},"month":{"limit":1000,"used":1,"remaining":999,"reset":18000}}}`)
		f.next().send(customer("/usage", "X-User=pro X-Role=pro X-Billing-Day=31")).says(`"month":{"limit":1000000,"used":0,"remaining":1000000,"reset":2610000}`)

		ann := customer("/", "X-User=ann X-Role=pro X-Limit=10 X-Billing-Day=15")
		f.next().send(ann).has("RateLimit-Limit: 10", "RateLimit-Remaining: 9", "RateLimit-Reset: 1227600", "RateLimit-Policy: 10;w=2678400")
		f.admits(ann, 6, 6)
		f.logged("notice", 0)
		f.admits(ann, 7, 3)
		f.next().send(ann).is(429).has("Retry-After: 1227600").says(`{"error":"rate_limited","retryAfter":1227600,"zone":"month"}`)
		f.next().send(customer("/usage", "X-User=ann X-Limit=10")).is(200).says(`"month":{"limit":10,"used":10,"remaining":0,"reset":1227600}`)
		f.logged("notice month [ann] 80% 8/10", 1)
		f.logged("notice month [ann] 100% 10/10", 1)
		f.logged(`"msg":"rate limit threshold reached","zone":"month","percent":100,"used":10,"limit":10}`, 1)

		// A new billing day brings neither quota nor notices before the month is over.
		moved := customer("/", "X-User=ann X-Limit=10 X-Billing-Day=3")
		f.advance(14*day + 5*time.Hour - time.Second)
		f.next().send(moved).is(429).has("Retry-After: 1")
		f.logged("notice", 2)
		f.advance(time.Second)
		f.admits(moved, 11, 10)
		f.next().send(moved).has("Retry-After: 1641600")
		f.logged("notice", 4)

		for _, limit := range []string{"0", "-5", "ten", "1e3", "10000000000001"} {
			f.next().send(customer("/usage", "X-User=odd X-Billing-Day=32 X-Limit="+limit)).says(`"month":{"limit":1000,"used":0,"remaining":1000,"reset":1468800}`)
			f.logged(`"option":"events","value":"`+limit+`"`, 1)
		}
		f.logged(`"option":"starts_on","value":"32"`, 5)
		f.next().send(customer("/usage", "X-User=big X-Limit=10000000000000")).says(`"limit":10000000000000,`)
	}, startBackend(t, authService))
}

func TestNoticeComesOnceHoweverManyNodesRace(t *testing.T) {
	routes := styled("api", "log_key", "key {header.X-User}", "events 2000", "window 1h", "notify_at 10% 50")
	onEachFleet(t, config(eitherStore, routes), func(_ *testing.T, f *fleet) {
		atOnce(16, func(i int) (last reply) {
			for range 80 {
				last = f.nodes[i%len(f.nodes)].send(get("/api", "X-User: ann"))
			}
			return last
		})
		f.nodes[0].inspect("api", "ann") // brings the leases back
		f.admits(get("/api", "X-User: ann"), 2, 2)
		f.logged(`"percent":10,`, 1)
		f.logged(`"percent":50,`, 1)
		f.logged(`"limit":2000,"key":"ann"}`, 2)
	})
}

func TestNoticeComesEvenIfTheClientStopsUnderSharedLeases(t *testing.T) {
	t.Parallel()
	caddyfile := config(patientStore(redistest.Start(t).URL()), limited("api", "key static", "events 10000", "window 1h", "notify_at 1%"))
	f := &fleet{nodes: []*site{start(t, caddyfile, stillClock), start(t, caddyfile, stillClock)}}
	// Neither has heard of the other's last requests, unless a recall has ended their leases.
	f.admits(get("/api"), 100, 100)
	f.advance(2 * time.Second)
	f.logged(`"percent":1,"used":100,`, 1)
}

func TestNoticeCountsOnlyTheStatusesThatDo(t *testing.T) {
	routes := limited("login", "key static", "events 2", "window 1h", "count_status 401", "notify_at 100%") + `respond "" {query.status}`
	onEachFleet(t, config(eitherStore, routes), func(_ *testing.T, f *fleet) {
		f.next().expect(get("/login?status=401"), 401)
		f.next().expect(get("/login?status=200"), 200, 200)
		f.logged("threshold reached", 0)
		f.nodes[0].admin("GET", "/rate_limit/top", "").says(map[int]string{1: `"count":1,`, 2: `"spent":[]`}[len(f.nodes)])
		f.next().expect(get("/login?status=401"), 401)
		f.logged("threshold reached", 1)
	})
}

func TestUsageShowsOnlyWhatACallerMayKnow(t *testing.T) {
	t.Parallel()
	zone := func(name string, options ...string) string {
		return fmt.Sprintf("zone %s {\nevents 5\nwindow 1h\n%s\n}\n", name, strings.Join(options, "\n"))
	}
	s := start(t, config("", "rate_limit {\nusage path /usage\n"+
		zone("api", "match path /api", "key {header.X-User}", "role {header.X-Role} {\ninternal unlimited\n}")+zone("hidden", "key static", "hide_headers")+
		zone("trial", "key static", "dry_run")+zone("login", "match path /login", "key {body.email}")+"}"), stillClock)
	s.admits(get("/api", "X-User: ann"), 2, 2)
	for range 9 {
		s.send(get("/usage", "X-User: ann")).is(200).has("RateLimit-Limit:").says(`{"zones":{"api":{"limit":5,"used":2,"remaining":3,"reset":3600}}}`)
	}
	s.send(get("/usage", "X-User: ann", "X-Role: internal")).says(`{"zones":{}}`)
	s.admits(get("/"), 4, 3)
	s.command([]string{"ban", "api", "ann", "--for", "2h"}, 0, "id: ")
	s.send(get("/usage", "X-User: ann")).says(`{"limit":5,"used":2,"remaining":0,"reset":7200,"banned":true}`)
}

func TestLimitsBeyondFourBillionAreExact(t *testing.T) {
	var routes string
	for _, algorithm := range unqueued() {
		routes += limited(algorithm.Name, "key static", "events 10000000000000", noRefill, "algorithm "+algorithm.Name, "cost 3333333333333")
	}
	onEachFleet(t, config(eitherStore, routes), func(_ *testing.T, f *fleet) {
		for _, algorithm := range unqueued() {
			f.admits(get("/"+algorithm.Name), 3, 3)
			f.next().send(get("/"+algorithm.Name)).is(429).has("RateLimit-Limit: 10000000000000", "RateLimit-Remaining: 1")
		}
	})
}

func TestZoneByNameFollowsAPatchOfItsDefinition(t *testing.T) {
	t.Parallel()
	s := start(t, config("", "respond ok"))
	if err := s.LoadJSON(`{"admin": {"config": {"persist": false}}, "apps": {"http": {"servers": {"main": {
		"listen": ["127.0.0.1:{env.PORT}"], "automatic_https": {"disable": true}, "routes": [
		{"handle": [{"handler": "rate_limit", "match": [{"path": ["/a"]}], "cost": {"default": 2}, "rate_limits": {"api": {}}}]},
		{"handle": [{"handler": "subroute", "routes": [{"handle": [{"handler": "rate_limit", "match": [{"path": ["/b"]}], "rate_limits": {
			"api": {"@id": "api", "key": "{http.vars.client_ip}", "max_events": 3, "window": "Month", "starts_on": 15, "notify_at": ["80%", 100]}
		}}]}]}]}]}}}}}`); err != nil {
		t.Fatal(err)
	}
	s.admits(get("/a"), 2, 1)
	s.admits(get("/b"), 2, 1)
	s.admin("PATCH", "/id/api/max_events", "8").is(200)
	s.AwaitHandover()
	s.client.CloseIdleConnections()
	s.admits(get("/a"), 3, 2)
	s.admits(get("/b"), 2, 1)
}

func TestStreamsQueueForSlotsAcrossNodes(t *testing.T) {
	t.Parallel()
	backend, app := startHeldBackend(t)
	caddyfile := config(patientStore(redistest.Start(t).URL()), limited("stream", "key static", "events 3", "algorithm concurrency {\nmax_wait 1m\n}")+"reverse_proxy {$APP}")
	busy, quiet := start(t, caddyfile, app), start(t, caddyfile, app)
	first := busy.sendLater(get("/stream"), 3)
	backend.awaitArrivals(t, 3)

	leaving := quiet.open("/stream", "Content-Length: 0")
	quiet.awaitMetric("waiting", 1)
	lone := quiet.sendLater(get("/stream"), 1)
	quiet.awaitMetric("waiting", 2)
	_ = leaving.Close()
	quiet.awaitMetric("waiting", 1)
	crowd := busy.sendLater(get("/stream"), 4)
	busy.awaitMetric("waiting", 4)

	// The busy node frees the slot and has requests of its own, but the quiet one has waited longer.
	backend.answers(1)
	backend.awaitArrivals(t, 4)
	quiet.awaitMetric("waiting", 0)
	busy.awaitMetric("waiting", 4)
	backend.answers(7)
	first.are(3, 200)
	lone.are(1, 200)
	crowd.are(4, 200)
	backend.awaitArrivals(t, 8)
	busy.awaitMetric(decisions("stream", "delayed"), 4)
}

func TestQuotaRecipe(t *testing.T) {
	t.Parallel()
	s := startRecipe(t, "A monthly quota", "", authService)
	s.admits(customer("/", "X-User=ann X-Limit=3"), 4, 3)
	s.send(customer("/usage", "X-User=ann X-Role=pro")).says(`"limit":1000000,"used":3`)
}

func TestSheddingRecipe(t *testing.T) {
	t.Parallel()
	arrived, done := make(chan struct{}, 30), make(chan struct{})
	s := startRecipe(t, "Shedding free callers first", "", func(w http.ResponseWriter, r *http.Request) {
		if authService(w, r); r.URL.Path == "/slow" {
			arrived <- struct{}{}
			<-done
		}
	}, stillClock)
	slow := s.sendLater(get("/slow"), 20)
	for range 20 {
		<-arrived
	}
	free := s.sendLater(get("/", "X-Role: pro"), 1)
	s.awaitMetric("waiting", 1)
	s.admits(customer("/", "X-Role=pro"), 3, 3)
	s.advance(2 * time.Second)
	free.next().is(429).has("Retry-After: 1", "RateLimit-Limit:")
	s.AwaitLog(`"cause":"max_wait"`)
	close(done)
	slow.are(20, 200)
}
