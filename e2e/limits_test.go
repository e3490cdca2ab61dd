package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// limited is a rate_limit of one zone, called name, for the path /name.
func limited(name string, options ...string) string {
	return fmt.Sprintf("rate_limit /%s {\nzone %[1]s {\n%s\n}\n}\n", name, strings.Join(options, "\n"))
}

// noRefill is a window that no test outlasts, and that a fixed one rarely leaves.
const noRefill = "window 366d"

func unqueued() []*algorithms.Algorithm {
	return slices.DeleteFunc(slices.Clone(algorithms.All), func(a *algorithms.Algorithm) bool { return a.Queues || a.Reserves == algorithms.Slot })
}

func TestRefusedRequestChargesNoZone(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		s := start(t, config(store, `rate_limit {
			quota_headers draft10
			zone client {
				key {client_ip}
				events 2
				window 1m
			}
			zone site {
				key static
				events 10
				window 1m
			}
		}`))
		s.admits(get("/", from("192.0.2.1")), 12, 2)
		s.send(get("/", from("192.0.2.2"))).is(200).has(
			`RateLimit: "client";r=1;t=60, "site";r=7;t=60`, `RateLimit-Policy: "client";q=2;w=60, "site";q=10;w=60`, "RateLimit-Limit:")
	})
}

func TestTwoNodesAdmitExactlyTheLimit(t *testing.T) {
	t.Parallel()
	var seen atomic.Int64
	app := startBackend(t, func(http.ResponseWriter, *http.Request) { seen.Add(1) })
	routes := "reverse_proxy {$APP}\n"
	for _, a := range unqueued() {
		routes += limited(a.Name, "key static", "events 70", noRefill, "algorithm "+a.Name)
	}
	caddyfile := config(patientStore(redistest.Start(t).URL()), routes)
	nodes := []*site{start(t, caddyfile, app), start(t, caddyfile, app)}

	for _, a := range unqueued() {
		statuses := atOnce(1000, func(i int) reply { return nodes[i%2].send(get("/" + a.Name)) })
		if got := seen.Swap(0); got != 70 || statuses[200] != 70 || statuses[429] != 930 {
			t.Errorf("%s: the backend saw %d; statuses %v", a.Name, got, statuses)
		}
	}
}

func TestCosts(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		s := start(t, config(store, `@big query size=big
		rate_limit {
			json_body
			cost 2 {
				GET /free 0
				post /export 50
				/report* 25
				@big 20
				/one 1
			}
			zone api {
				key {client_ip}
				events 100
				window 1h
				role {header.X-Plan} {
					trial 30
				}
			}
			zone calls {
				key {client_ip}
				events 1000
				window 1h
				cost 1
			}
		}`))
		s.send(get("post /EXPORT/")).is(200).has("RateLimit-Remaining: 50")
		s.send(get("/reports/7?size=big")).is(200).has("RateLimit-Remaining: 25")
		s.send(get("POST //x/../export")).is(429).has("RateLimit-Remaining: 25").says(`{"error":"rate_limited","retryAfter":`)
		s.send(get("/one")).is(200).has("RateLimit-Remaining: 24")
		s.send(get("/export")).is(200).has("RateLimit-Remaining: 22")
		s.send(get("/?size=big")).is(200).has("RateLimit-Remaining: 2")
		s.send(get("HEAD /free")).is(200).has("RateLimit-Remaining: 994")
		s.send(get("POST /export", from("192.0.2.1"), "X-Plan: trial")).is(429).has("Retry-After:").says("cost_exceeds_limit")
		if used := s.inspect("calls", "127.0.0.1").Used; used != 6 {
			t.Errorf("the zone with its own cost has %d used, want 6", used)
		}
	})
}

func TestFreeAndExemptRequestsTouchNoStore(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	s := start(t, config(patientStore(redis.URL()), `rate_limit {
		cost {
			/health 0
		}
		exempt client_ip 10.0.0.0/8
		exempt header X-Monitor yes
		zone api {
			key {client_ip}
			events 1
			window 1m
			role {header.X-Role} {
				robot unlimited
			}
		}
	}`))
	s.AwaitLog("connected to Redis")
	before := redis.Calls("evalsha")
	for _, free := range []call{get("/health"), get("/", from("10.1.2.3")), get("/", "X-Monitor: yes"), get("/", "X-Role: robot")} {
		s.admits(free, 3, 3)
	}
	if calls := redis.Calls("evalsha") - before; calls != 0 {
		t.Errorf("%d calls to Redis", calls)
	}
	s.admits(get("/"), 3, 1)
}

func TestUsageSurvivesAReload(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		with := func(options ...string) string {
			routes := ""
			for _, a := range unqueued() {
				routes += limited(a.Name, append(options, "algorithm "+a.Name)...)
			}
			return config(store, routes)
		}
		s := start(t, with("key {client_ip}", "events 10", noRefill))
		eachAdmits := func(sent, want int) {
			t.Helper()
			for _, a := range unqueued() {
				s.admits(get("/"+a.Name), sent, want)
			}
		}
		eachAdmits(50, 10)
		s.Reload(with("key {client_ip}", "events 20", noRefill))
		eachAdmits(15, 10)
		s.Reload(with("key {client_ip}", "events 2", "window 365d"))
		eachAdmits(3, 2)
		s.Reload(with("key ip-{client_ip}", "events 2", "window 365d"))
		eachAdmits(3, 2)
	})
}

// The stores' contract checks the same to the microsecond.
func TestRetryAfterIsLongEnoughAndNoLonger(t *testing.T) {
	t.Parallel()
	timed := slices.DeleteFunc(slices.Clone(algorithms.All), func(a *algorithms.Algorithm) bool { return !a.Takes("window") })
	onEachStore(t, func(t *testing.T, store string) {
		routes := ""
		for _, a := range timed {
			algorithm := a.Name
			if a.Queues {
				algorithm += " {\nmax_wait 1ms\n}"
			}
			routes += fmt.Sprintf(`rate_limit /%s {
				cost 3
				zone %[1]s {
					key static
					events 5
					window 100500ms
					algorithm %[2]s
				}
				zone %[1]s_short {
					key static
					events 4
					window 20s
					algorithm %[2]s
				}
			}
			`, a.Name, algorithm)
		}
		s := start(t, config(store, routes), stillClock)

		for _, a := range timed {
			request := get("/" + a.Name)
			s.expect(request, 200)
			wait := time.Duration(s.send(request).is(429).number("Retry-After")) * time.Second
			s.advance(wait - time.Second)
			s.send(request).is(429).has("Retry-After: 1")
			s.advance(time.Second)
			s.expect(request, 200)
		}
	})
}

func TestUsageSurvivesAConfigWithoutLimits(t *testing.T) {
	t.Parallel()
	caddyfile := "{$SITE}\nrate_limit api 3 1h"
	s := start(t, caddyfile)
	s.admits(get("/"), 2, 2)
	s.Reload("{$SITE}\nrespond ok")
	s.admits(get("/"), 5, 5)
	s.Reload(caddyfile)
	s.admits(get("/"), 3, 1)
}

func TestOneNameIsOneBudget(t *testing.T) {
	t.Parallel()
	s := start(t, config("", `rate_limit /a x 5 10m
		rate_limit /b x 5 10m
		rate_limit_after_auth x 5 10m`))
	s.send(get("/a")).is(200).has("RateLimit-Remaining: 4")
	s.send(get("/b")).is(200).has("RateLimit-Remaining: 3")
	s.admits(get("/c"), 5, 3)
}

func TestOneNameAtTwoCostsIsPaidAtTheHigher(t *testing.T) {
	t.Parallel()
	s := start(t, config("", "rate_limit x 20 10m\n"+styled("x", "cost 5", "key {client_ip}", "events 20", "window 10m")))
	s.send(get("/x")).is(200).has("RateLimit-Remaining: 15")
}

func TestRoles(t *testing.T) {
	t.Parallel()
	s := start(t, config("", limited("api", "key {header.X-User}", "events 60", "window 1m", `algorithm token_bucket {
			burst 10
		}
		role {header.X-Role} {
			Student 120
			admin 300 7
			slow 6
			"slow admin" 12
			robot unlimited
		}`)))
	for roles, policy := range map[string]string{
		"": "10;w=10", "guest": "10;w=10", "STUDENT": "20;w=10", "slow": "1;w=10", "guest, admin ,student": "7;w=2", "admin,robot": "",
		"user admin": "7;w=2", `["user","student"]`: "20;w=10", "slow admin": "2;w=10",
	} {
		s.send(get("/api", "X-User: as "+roles, "X-Role: "+roles)).is(200).has("RateLimit-Policy: " + policy)
	}
	s.expect(get("/api", "X-User: promoted", "X-Role: slow"), 200, 429)
	s.send(get("/api", "X-User: promoted", "X-Role: student")).is(200)
}

func TestLeakyBucketSpacesRequestsAcrossNodes(t *testing.T) {
	t.Parallel()
	const gap = 100 * time.Millisecond
	var mu sync.Mutex
	var arrivals []time.Time
	app := startBackend(t, func(http.ResponseWriter, *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		arrivals = append(arrivals, time.Now())
	})
	caddyfile := config(patientStore(redistest.Start(t).URL()), "reverse_proxy {$APP}\n"+
		limited("queue", "key static", "events 10", "window 1s", "algorithm leaky_bucket")+
		limited("short", "key static", "events 1", "window 1h", "algorithm leaky_bucket {\nmax_wait 1m\n}"))
	nodes := []*site{start(t, caddyfile, app), start(t, caddyfile, app)}

	began := time.Now()
	if statuses := atOnce(10, func(i int) reply { return nodes[i%2].send(get("/queue")) }); statuses[200] != 10 {
		t.Fatalf("statuses %v", statuses)
	}
	for turn, arrival := range arrivals {
		if early := time.Duration(turn)*gap - arrival.Sub(began); early > time.Millisecond {
			t.Errorf("request %d came %v before its turn", turn+1, early)
		}
	}
	nodes[0].send(get("/short")).is(200)
	if wait := nodes[1].send(get("/short")).is(429).number("Retry-After"); wait > 3540 || wait < 3500 {
		t.Errorf("Retry-After %d, want an hour less the minute that it may wait", wait)
	}
}

func TestHeldRequests(t *testing.T) {
	t.Parallel()
	caddyfile := config("max_waiting 2", limited("slow", "key {client_ip}", "events 1", "window 1h", "delay 50m 50m 50m")+
		limited("quick", "key {client_ip}", "events 1", "window 1h", "delay 1500ms"))
	s := start(t, caddyfile, stillClock)

	s.expect(get("/quick"), 200)
	quick := s.sendLater(get("/quick"), 1)
	s.awaitMetric("waiting", 1)
	s.Reload(caddyfile)
	s.awaitMetric("waiting", 1)
	s.advance(1500 * time.Millisecond)
	quick.are(1, 200)

	s.expect(get("/slow"), 200)
	slow := s.sendLater(get("/slow"), 2)
	s.awaitMetric("waiting", 2)
	s.send(get("/slow")).is(429).has("Retry-After: 3000")
	if refused, room := s.metric(`cannot_wait_total{zone="slow"}`), s.metric("max_waiting"); refused != 1 || room != 2 {
		t.Errorf("%v could not wait, in a queue of %v", refused, room)
	}
	s.send(get("/slow", from("192.0.2.1"))).is(200)
	if used := s.inspect("slow", "127.0.0.1").Used; used != 3 {
		t.Errorf("%d used: the request that found the queue full was charged", used)
	}

	s.Reload(caddyfile)
	s.Stop()
	slow.are(2, 429)
}

func TestRequestsStillWaitDuringTheShutdownDelay(t *testing.T) {
	t.Parallel()
	// The clock is the real one, since the wait has to outlast the poll that notices an exit.
	s := start(t, "{\nshutdown_delay 1h\n}\n{$SITE} {\n"+limited("slow", "key static", "events 1", "window 1h", "delay 600ms")+"}")
	s.Signal(syscall.SIGTERM)
	s.AwaitLog("shutdown scheduled")
	s.expect(get("/slow"), 200, 200, 429)
	s.command([]string{"status"}, 1, "is shutting down")
	s.Kill()
}

func TestMemoryZoneStaysOutOfRedis(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	caddyfile := config(patientStore(redis.URL()), limited("local", "key static", "events 2", "window 1h", "store memory"))
	start(t, caddyfile).admits(get("/local"), 3, 2)
	second := start(t, caddyfile)
	second.admits(get("/local"), 3, 2)
	second.AwaitLog("connected to Redis")
	if keys := redis.Client().DBSize(t.Context()).Val(); keys != 0 {
		t.Errorf("%d keys in Redis", keys)
	}
	if second.metric(`crowded_out{zone="local"}`) != -1 {
		t.Error("the metrics take the zone for one in Redis")
	}
}

func TestFullTableKeepsALimitedClient(t *testing.T) {
	t.Parallel()
	s := start(t, config("max_keys 20", limited("api", "key {query.id}", "events 2", "window 1h")))
	s.admits(get("/api?id=limited"), 3, 2)
	for i := range 200 {
		s.send(get(fmt.Sprint("/api?id=", i))).is(200)
	}
	s.send(get("/api?id=limited")).is(429)
	if keys, evictions := s.metric(`keys{zone="api"}`), s.metric(`evictions_total{zone="api"}`); keys > 20 || keys+evictions != 201 {
		t.Errorf("%v keys and %v evictions", keys, evictions)
	}
}
