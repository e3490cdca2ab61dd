package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
)

// guard bans an address for its eleventh wrong password.
var guard = limited("guard", "key {client_ip}", "events 10", "window 5m", "count_status 401", "ban 1h")

// A heldBackend answers each request when it is told to: 401 if the query says "wrong".
type heldBackend struct {
	arrived atomic.Int64
	answer  chan struct{}
}

func startHeldBackend(t *testing.T) (*heldBackend, string) {
	b := &heldBackend{answer: make(chan struct{}, 100)}
	return b, startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		b.arrived.Add(1)
		select {
		case <-b.answer:
		case <-t.Context().Done():
		}
		if r.URL.Query().Has("wrong") {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
}

func (b *heldBackend) awaitArrivals(t *testing.T, n int64) {
	t.Helper()
	await.Until(t, 30*time.Second, fmt.Sprint(n, " requests at the backend"), func() bool { return b.arrived.Load() == n })
}

func (b *heldBackend) answers(n int) {
	for range n {
		b.answer <- struct{}{}
	}
}

func TestHangingUpIsChargedByTheRealStatus(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		backend, app := startHeldBackend(t)
		s := start(t, config(store, "log\n"+guard+"reverse_proxy {$APP}"), app)
		for round, tt := range []struct {
			query      string
			used, next int
		}{{"", 0, 200}, {"?wrong", 10, 429}} {
			var wires []wire
			for range 10 {
				wires = append(wires, s.open("/guard"+tt.query, "Content-Length: 0"))
			}
			backend.awaitArrivals(t, int64(11*round+10))
			for _, w := range wires {
				_ = w.Close()
			}
			s.Metrics() // a round trip, after which Caddy has seen them go
			backend.answers(11)
			s.send(get("/guard")).is(tt.next)
			await.Until(t, 10*time.Second, "the charges to settle", func() bool { return s.inspect("guard", "127.0.0.1").Used == tt.used })
		}
	})
}

func TestRequestsWithoutAClientHaveACapAndHoldNoSlot(t *testing.T) {
	t.Parallel()
	backend, app := startHeldBackend(t)
	s := start(t, config("max_waiting 10", "rate_limit {\nzone slots {\nkey static\nevents 5\nalgorithm concurrency\n}\n}\n"+guard+"reverse_proxy {$APP}"), app)
	var wires []wire
	for range 5 {
		wires = append(wires, s.open("/guard", "Content-Length: 0"))
	}
	backend.awaitArrivals(t, 5)
	for _, w := range wires {
		_ = w.Close()
	}
	s.awaitMetric("waiting", 2)
	await.Until(t, 10*time.Second, "the slots to be free", func() bool { return s.inspect("slots").Used == 0 })
	backend.answers(5)
	s.awaitMetric("waiting", 0)
	await.Until(t, 10*time.Second, "only those without a seat to stay charged", func() bool { return s.inspect("guard", "127.0.0.1").Used == 3 })
}

func TestParallelUploadsOnOneConnectionAllPass(t *testing.T) {
	t.Parallel()
	s := start(t, trusting("protocols h1 h2 h2c", guard+limited("keyed", "key {body.email}", "events 1000", "window 1h")+"reverse_proxy {$APP}"),
		startBackend(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })).overHTTP2()
	s.send(get("/")).is(200) // the connection that the rest share
	for _, tt := range []struct {
		path           string
		requests, size int
		sized          bool
	}{{"/guard", 15, 3 << 20, true}, {"/guard", 50, 500 << 10, true}, {"/keyed", 20, 900 << 10, true}, {"/keyed", 60, 100 << 10, false}} {
		body := strings.Repeat("x", tt.size)
		statuses := atOnce(tt.requests, func(int) reply {
			r := s.request(t.Context(), call{"POST " + tt.path, []string{"Content-Type: image/png"}, body})
			if !tt.sized {
				r.ContentLength = -1
			}
			return s.do(r)
		})
		if statuses[200] != tt.requests {
			t.Errorf("%+v: statuses %v", tt, statuses)
		}
	}
}

func TestSlowValidRequestsAllPass(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		backend, app := startHeldBackend(t)
		s := start(t, config(store, guard+"reverse_proxy {$APP}"), app, stillClock)
		slow := s.sendLater(get("/guard"), 30)
		for _, arrived := range []int64{10, 20, 30} {
			backend.awaitArrivals(t, arrived)
			s.awaitMetric("waiting", float64(30-arrived))
			s.advance(20 * time.Second)
			backend.answers(10)
		}
		slow.are(30, 200)
	})
}

func TestOneAddressGetsAShareOfTheQueue(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		backend, app := startHeldBackend(t)
		s := start(t, config(store+"\nmax_waiting 100", guard+limited("delayed", "key {client_ip}", "events 1", "window 1h", "delay 100ms")+
			"reverse_proxy /guard {$APP}"), app)
		flood := s.sendLater(get("/guard"), 130)
		for range 100 {
			flood.next().is(429).has("Retry-After: 1")
		}
		s.awaitMetric("waiting", 20)
		s.expect(get("/delayed", from("192.0.2.1")), 200, 200)
		backend.answers(30)
		flood.are(30, 200)
	})
}

// arrivals notes when requests reach the backend, and with which query.
type arrivals struct {
	mu      sync.Mutex
	times   []time.Time
	queries []string
}

func (a *arrivals) note(_ http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.times, a.queries = append(a.times, time.Now()), append(a.queries, r.URL.RawQuery)
}

func (a *arrivals) seen() ([]time.Time, []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.times), slices.Clone(a.queries)
}

func TestAbandonedTurnGoesToTheNextInLine(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		var backend arrivals
		s := start(t, config(store, limited("queue", "key static", "events 1", "window 3s", "algorithm leaky_bucket {\nmax_wait 57s\n}")+
			"reverse_proxy {$APP}"), startBackend(t, backend.note), stillClock)
		s.send(get("/queue?first")).is(200)
		var impatient []wire
		for range 19 {
			w := s.open("/queue?abandoned", "Content-Length: 40000")
			w.write(strings.Repeat("x", 40000))
			impatient = append(impatient, w)
		}
		s.awaitMetric("waiting", 19)
		for _, w := range impatient {
			_ = w.Close()
		}
		s.awaitMetric("waiting", 0)

		// The abandoned turns fill the bucket, so the retry has to be given one of them.
		retry := s.sendLater(get("/queue?retry"), 1)
		s.awaitMetric("waiting", 1)
		s.advance(3*time.Second - time.Millisecond)
		s.awaitMetric("waiting", 1)
		s.advance(time.Millisecond)
		retry.are(1, 200)
		if _, queries := backend.seen(); !slices.Equal(queries, []string{"first", "retry"}) {
			t.Errorf("the backend got %q", queries)
		}
	})
}

func TestLayeredLeakyBucketsBothKeepTheirSpacing(t *testing.T) {
	t.Parallel()
	global := "zone global {\nkey static\nevents 10\nwindow 1s\nalgorithm leaky_bucket\n}\n"
	each := "zone user {\nkey {query.user}\nevents 1\nwindow 2s\nalgorithm leaky_bucket\n}\n"
	for name, limits := range map[string]string{
		"one block": "rate_limit {\n" + global + each + "}\n", "two": "rate_limit {\n" + global + "}\nrate_limit {\n" + each + "}\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEachStore(t, func(t *testing.T, store string) {
				var backend arrivals
				s := start(t, config(store, strings.ReplaceAll(limits, "zone global {", "zone global {\nmatch not query warm=1")+
					"reverse_proxy {$APP}"), startBackend(t, backend.note))
				// These make the six users' next turns fall together.
				began := time.Now()
				for _, query := range []string{"warm=1&", ""} {
					if statuses := atOnce(6, func(i int) reply { return s.send(get(fmt.Sprint("/?", query, "user=", i))) }); statuses[200] != 6 {
						t.Fatalf("statuses %v", statuses)
					}
				}
				times, _ := backend.seen()
				for turn, at := range times[6:] {
					if early := 2*time.Second + time.Duration(turn)*100*time.Millisecond - at.Sub(began); early > 10*time.Millisecond {
						t.Errorf("request %d came %v before its turn", turn+1, early)
					}
				}
			})
		})
	}
}

// A server's timeouts run on real time, and these leave a busy machine enough of it.
func TestHoldIsNotTheClientsSlowness(t *testing.T) {
	t.Parallel()
	s := start(t, trusting("protocols h1 h2 h2c\ntimeouts {\nread_body 6s\nwrite 7s\n}",
		limited("held", "key {query.id}", "events 1", "window 1h", "delay 8s")+"reverse_proxy {$APP}"),
		startBackend(t, func(w http.ResponseWriter, r *http.Request) {
			size, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, size)
		}))
	var all sync.WaitGroup
	for version, client := range []*site{s, s.overHTTP2()} {
		for _, size := range []int{0, 8 << 10, 3 << 20, 30 << 20} {
			path := fmt.Sprint("/held?id=", version, "-", size)
			s.send(get(path)).is(200)
			all.Go(func() {
				if got := client.send(postForm(path, strings.Repeat("x", size))); got.status != 200 || got.body != fmt.Sprint(size) {
					t.Errorf("HTTP/%d, %d bytes: status %d, and the backend got %s", version+1, size, got.status, got.body)
				}
			})
		}
	}
	defer all.Wait()

	s.send(get("/held?id=stalled")).is(200)
	if status := s.open("/held?id=stalled", "Content-Length: 10").reply().status; status < 400 {
		t.Errorf("a body that never came got a %d", status)
	}
}
