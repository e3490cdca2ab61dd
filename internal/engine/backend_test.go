package engine

import (
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/faultproxy"
	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/testclock"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/lease"
	"github.com/caddysluice/caddy-sluice/store/redis"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func overRedis(url string) storetest.Opener {
	return func(t *testing.T, clock store.Clock) store.Store {
		e := New(Options{Clock: storyClock{now: clock}})
		backend, err := e.OpenRedis(redis.Config{URL: url, Timeout: 10 * time.Second}, lease.Local)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(e.Close)
		t.Cleanup(backend.Retire)
		return backend.Store
	}
}

// A storyClock tells a store's time, and never wakes anybody.
type storyClock struct{ now store.Clock }

func (c storyClock) Now() time.Time            { return time.UnixMicro(int64(c.now())) }
func (storyClock) At(time.Time, func()) func() { return func() {} }

func TestContractOverRedis(t *testing.T) { storetest.Run(t, overRedis(redistest.Start(t).URL())) }

func TestContractInAnOutage(t *testing.T) { storetest.Run(t, overRedis(redistest.New(t).URL())) }

// A node is a backend on a real Redis, which it reaches through a proxy.
type node struct {
	*testing.T
	server *redistest.Server
	proxy  *faultproxy.Proxy
	clock  *storetest.Clock
	store  store.Store
	// shared is how other nodes reach Redis.
	shared *redis.Store
}

type nodeOptions struct {
	onFailure lease.Failure
	onError   func()
}

func withNode(t *testing.T, options nodeOptions, test func(n node)) {
	n := node{T: t, server: redistest.Start(t), clock: new(storetest.Clock)}
	n.proxy = faultproxy.Start(t, n.server.Addr)
	e := New(Options{Clock: storyClock{n.clock.Now}, OnStoreError: options.onError})
	defer e.Close()
	backend, err := e.OpenRedis(redis.Config{URL: "redis://" + n.proxy.Addr, Timeout: 10 * time.Second, NoLeases: true}, options.onFailure)
	if err == nil {
		n.shared, err = redis.New(redis.Config{URL: n.server.URL(), Timeout: 10 * time.Second, Clock: n.clock.Now})
	}
	if err != nil {
		t.Fatal(err)
	}
	defer n.shared.Close()
	defer backend.Retire()
	backend.Start()
	backend.Redis.Probe()
	n.store = backend.Store
	test(n)
}

func (n node) cut() {
	n.proxy.SetTarget(freeport.Addr(n))
	n.proxy.CloseConnections()
}

func (n node) take(checks ...store.Check) store.Results { return n.store.Reserve(checks) }

func (n node) admits(sent, want int, checks ...store.Check) {
	n.Helper()
	got := 0
	for range sent {
		if n.take(checks...)[0].Reserved {
			got++
		}
	}
	if got != want {
		n.Fatalf("%d of %d passed, want %d", got, sent, want)
	}
}

func (n node) sharedUses(check store.Check, want int64) store.Result {
	n.Helper()
	result := n.shared.Peek([]store.Check{check})[0]
	if result.Used != want {
		n.Fatalf("the shared store has %d used, want %d", result.Used, want)
	}
	return result
}

func perMinute(key string, events int64) store.Check {
	return storetest.Check(key, storetest.Limit(algorithms.SlidingLog, events, time.Minute), 1)
}

func TestSlotTakenInAnOutageReachesTheOtherNodesAsSoonAsItCan(t *testing.T) {
	withNode(t, nodeOptions{}, func(n node) {
		clock := new(testclock.Clock)
		l, slot := limiter.New(n.store, clock, func() {}), storetest.Check("key", storetest.Limit(algorithms.Concurrency, 3, 0), 1)
		defer l.Retire()
		n.cut()
		socket := l.Reserve([]store.Check{slot})
		defer socket.End()
		n.proxy.SetTarget(n.server.Addr)
		await.Until(t, 20*time.Second, "Redis", func() bool { return n.store.Peek([]store.Check{slot})[0].Outage == nil })
		await.Until(t, 20*time.Second, "the slot to reach Redis", func() bool {
			// A usual renewal would be due after 5 s.
			if clock.Now().UnixMicro() < int64(storetest.Midnight+4*algorithms.Second) {
				clock.Advance(250 * time.Millisecond)
			}
			return n.shared.Peek([]store.Check{slot})[0].Used == 1
		})
	})
}

func TestDenyReportsTheOutageAndChargesNothing(t *testing.T) {
	var failures int
	withNode(t, nodeOptions{onFailure: lease.Deny, onError: func() { failures++ }}, func(n node) {
		shared, local := perMinute("shared", 5), perMinute("local", 5)
		local.Zone = storetest.PerNode
		n.cut()
		if results := n.take(shared, local); results[0].Err == nil || results[1].Reserved || failures != 1 {
			t.Errorf("%d failures, %+v", failures, results)
		}
		shared.Zone = storetest.DryRun
		n.admits(6, 5, local, shared)
	})
}

func TestLocalAndSharedZonesAreChargedTogether(t *testing.T) {
	withNode(t, nodeOptions{}, func(n node) {
		tightLocal, looseLocal := perMinute("a", 2), perMinute("b", 10)
		tightLocal.Zone, looseLocal.Zone = storetest.PerNode, storetest.PerNode
		n.admits(5, 2, perMinute("loose", 10), tightLocal)
		n.sharedUses(perMinute("loose", 10), 2)
		n.sharedUses(tightLocal, 0)
		n.admits(5, 2, looseLocal, perMinute("tight", 2))
		n.admits(10, 8, looseLocal)
	})
}

func TestFloodIsRefusedLocallyForASecond(t *testing.T) {
	withNode(t, nodeOptions{}, func(n node) {
		check := perMinute("key", 2)
		before := n.server.Calls("evalsha")
		n.admits(1000, 2, check, perMinute("site", 100))
		n.clock.Move(algorithms.Second / 2)
		if wait, calls := n.take(check)[0].Wait, n.server.Calls("evalsha")-before; calls != 3 || wait.Duration() != 59500*time.Millisecond {
			t.Errorf("%d calls, wait %v", calls, wait.Duration())
		}
		n.shared.Reset([]store.Check{check})
		n.clock.Move(algorithms.Second / 2)
		n.admits(3, 2, check)
	})
}

func TestLocalRefusalDoesNotHideALongerWait(t *testing.T) {
	withNode(t, nodeOptions{}, func(n node) {
		short, long := perMinute("short", 1), perMinute("long", 1)
		long.Limit.Ban = 3600 * algorithms.Second
		n.admits(1, 1, short, long)
		n.admits(1, 0, short)
		if wait := n.take(short, long)[1].Wait; wait != long.Limit.Ban || n.sharedUses(long, 1).Ban != wait {
			t.Errorf("wait %v, want the ban", wait.Duration())
		}
	})
}
