package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/redis"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func overRedis(url string) storetest.Opener {
	return func(t *testing.T, clock store.Clock) store.Store {
		e := New(Options{Clock: storyClock{now: clock}})
		backend, err := e.OpenRedis(redis.Config{URL: url, Timeout: 10 * time.Second}, false)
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

// A node is all wrappers, over a link that can be cut.
type node struct {
	*testing.T
	*storetest.Link
	clock *storetest.Clock
	store store.Store
}

type nodeOptions struct {
	deny    bool
	onError func()
}

func withNode(t *testing.T, options nodeOptions, test func(n node)) {
	synctest.Test(t, func(t *testing.T) {
		clock := new(storetest.Clock)
		e, link := New(Options{Clock: storyClock{clock.Now}, OnStoreError: options.onError}), storetest.NewLink(memory.New(clock.Now))
		defer e.Close()
		wrapped, closeWrappers := e.wrap(link, options.deny)
		defer closeWrappers()
		test(node{t, link, clock, wrapped})
	})
}

// mend also lets the background payments run.
func (n node) mend() {
	n.Mend()
	time.Sleep(time.Second)
}

func (n node) take(checks ...store.Check) store.Results { return n.store.Reserve(checks) }

func (n node) settle(s store.Settlement) store.Result {
	return n.store.Settle([]store.Settlement{s})[0]
}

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
	result := n.Shared.Peek([]store.Check{check})[0]
	if result.Used != want {
		n.Fatalf("the shared store has %d used, want %d", result.Used, want)
	}
	return result
}

func perMinute(key string, events int64) store.Check {
	return storetest.Check(key, storetest.Limit(algorithms.SlidingLog, events, time.Minute), 1)
}

func TestOutageGoesOnFromWhatOtherNodesSpentAndPaysBack(t *testing.T) {
	for _, algorithm := range algorithms.All {
		if algorithm.Reserves == algorithms.Slot {
			continue
		}
		withNode(t, nodeOptions{}, func(n node) {
			check := storetest.Check("key", storetest.Limit(algorithm, 10, time.Hour), 1)
			n.Shared.Reserve([]store.Check{storetest.Check("key", check.Limit, 6)})
			n.admits(1, 1, check)
			n.Cut()
			n.admits(10, 3, check)
			n.mend()
			n.sharedUses(check, 10)
		})
	}
}

func TestRequestDoesNotOvertakeItsDebt(t *testing.T) {
	withNode(t, nodeOptions{}, func(n node) {
		check := perMinute("key", 5)
		n.Cut()
		n.admits(4, 4, check)
		n.Mend()
		n.admits(5, 1, check)
	})
}

func TestRequestDoesNotOvertakeAPaymentThatFailed(t *testing.T) {
	withNode(t, nodeOptions{}, func(n node) {
		check := perMinute("key", 5)
		n.Cut()
		n.admits(4, 4, check)
		n.MendAfterNextCall()
		n.admits(5, 1, check)
		n.sharedUses(check, 5)
	})
}

func TestDebtLapsesWhenTheChargesWouldHave(t *testing.T) {
	withNode(t, nodeOptions{}, func(n node) {
		old, recent := perMinute("old", 5), perMinute("recent", 5)
		n.Cut()
		n.admits(5, 5, old)
		n.clock.Move(40 * algorithms.Second)
		n.admits(5, 5, recent)
		n.clock.Move(30 * algorithms.Second)
		n.mend()
		n.sharedUses(old, 0)
		if reset := n.sharedUses(recent, 5).Reset; reset != 30*algorithms.Second {
			t.Errorf("whole in %v, want 30s", reset.Duration())
		}
	})
}

func TestChargeThatMayHaveRunIsNotSentAgain(t *testing.T) {
	withNode(t, nodeOptions{}, func(n node) {
		check := perMinute("key", 5)
		n.LoseReplies()
		n.admits(2, 2, check)
		n.mend()
		n.sharedUses(check, 2)
	})
}

func TestBansCrossAnOutageBothWays(t *testing.T) {
	withNode(t, nodeOptions{}, func(n node) {
		before, during := perMinute("before", 1), perMinute("during", 1)
		before.Limit.Ban, during.Limit.Ban = 3600*algorithms.Second, 3600*algorithms.Second
		n.admits(2, 1, before)
		n.Cut()
		n.admits(2, 1, during)
		n.clock.Move(600 * algorithms.Second)
		n.admits(1, 0, before)
		n.mend()
		if ban := n.sharedUses(during, 0).Ban; ban != 3000*algorithms.Second {
			t.Errorf("banned for %v, want 50m", ban.Duration())
		}
	})
}

func TestOnlyKeptAttemptsEndUpCharged(t *testing.T) {
	withNode(t, nodeOptions{}, func(n node) {
		check := perMinute("key", 3)
		check.Limit.Reserves = algorithms.Pending
		attempt := func() store.Receipt { return n.take(check)[0].Receipt() }
		begunBefore := attempt()
		n.Cut()
		n.settle(begunBefore.Refund())
		n.settle(attempt().Refund())
		if after := n.settle(attempt().Keep()); after.Used != 1 || after.Pending != 0 {
			t.Errorf("in the outage: %+v", after)
		}
		n.mend()
		if pending := n.sharedUses(check, 1).Pending; pending != 0 {
			t.Errorf("%d pending", pending)
		}
	})
}

func TestSlotsInAnOutage(t *testing.T) {
	withNode(t, nodeOptions{}, func(n node) {
		limit := storetest.Limit(algorithms.Concurrency, 3, 0)
		slot := func(request int64) store.Check {
			check := storetest.Check("key", limit, 1)
			check.Request = request
			return check
		}
		n.Shared.Reserve([]store.Check{slot(1)})
		before := n.take(slot(2))[0]
		n.Cut()
		during := n.take(slot(3))[0]
		if !before.Reserved || !during.Reserved {
			t.Fatalf("%+v, then %+v", before, during)
		}
		n.admits(1, 0, slot(4))
		n.settle(before.Receipt().Refund())
		n.admits(1, 1, slot(5))
		n.mend()
		n.sharedUses(slot(6), 1)
		n.store.Renew([]store.Receipt{during.Receipt()})
		n.sharedUses(slot(6), 2)
		n.settle(during.Receipt().Refund())
		n.sharedUses(slot(6), 1)
	})
}

func TestSlotTakenInAnOutageReachesTheOtherNodesAsSoonAsItCan(t *testing.T) {
	withNode(t, nodeOptions{}, func(n node) {
		l, slot := limiter.New(n.store, limiter.SystemClock{}, func() {}), storetest.Check("key", storetest.Limit(algorithms.Concurrency, 3, 0), 1)
		defer l.Retire()
		n.Cut()
		socket := l.Reserve([]store.Check{slot})
		defer socket.End()
		time.Sleep(1100 * time.Millisecond)
		n.mend()
		n.sharedUses(slot, 1)
	})
}

func TestDenyReportsTheOutageAndChargesNothing(t *testing.T) {
	var failures int
	withNode(t, nodeOptions{deny: true, onError: func() { failures++ }}, func(n node) {
		shared, local := perMinute("shared", 5), perMinute("local", 5)
		local.Zone = storetest.PerNode
		n.Cut()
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
		n.admits(1000, 2, check, perMinute("site", 100))
		n.clock.Move(algorithms.Second / 2)
		if wait := n.take(check)[0].Wait; n.Calls() != 3 || wait.Duration() != 59500*time.Millisecond {
			t.Errorf("%d calls, wait %v", n.Calls(), wait.Duration())
		}
		n.Shared.Reset([]store.Check{check})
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

func TestOutageDoesNotBringBackABanThatWasReset(t *testing.T) {
	withNode(t, nodeOptions{}, func(n node) {
		check := perMinute("key", 1)
		check.Limit.Ban = 3600 * algorithms.Second
		n.admits(2, 1, check)
		n.Shared.Reset([]store.Check{check})
		n.clock.Move(3 * algorithms.Second)
		n.Cut()
		n.take(check)
		n.mend()
		n.admits(1, 1, check)
	})
}

func TestFailureThatOutlastsTheOutageIsCharged(t *testing.T) {
	withNode(t, nodeOptions{}, func(n node) {
		check := perMinute("key", 3)
		check.Limit.Reserves = algorithms.Pending
		n.Cut()
		slow := n.take(check)[0].Receipt()
		n.mend()
		n.store.Peek([]store.Check{check})
		n.settle(slow.Keep())
		n.mend()
		n.sharedUses(check, 1)
	})
}

// A failure can be admitted in an outage only because a success has made room for it.
func TestFailureDoesNotOvertakeTheRefundThatMadeRoomForIt(t *testing.T) {
	check := perMinute("key", 1)
	check.Limit.Reserves = algorithms.Pending
	for name, finish := range map[string]func(n node, failure store.Settlement){
		"paid for the next request": func(n node, failure store.Settlement) {
			n.settle(failure)
			n.Mend()
			n.admits(1, 0, check)
		},
		"paid as it ends": func(n node, failure store.Settlement) {
			n.Mend()
			n.settle(failure)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withNode(t, nodeOptions{}, func(n node) {
				success := n.take(check)[0].Receipt()
				n.Cut()
				n.settle(success.Refund())
				finish(n, n.take(check)[0].Receipt().Keep())
				n.mend()
				if pending := n.sharedUses(check, 1).Pending; pending != 0 {
					n.Errorf("%d pending", pending)
				}
			})
		})
	}
}
