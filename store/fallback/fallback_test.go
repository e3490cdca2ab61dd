package fallback_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/fallback"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/redis"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func overRedis(url string) storetest.Opener {
	return func(t *testing.T, clock store.Clock) store.Store {
		shared, err := redis.New(redis.Config{URL: url, Timeout: 10 * time.Second, Clock: clock})
		if err != nil {
			t.Fatal(err)
		}
		s := fallback.New(shared, memory.New(clock), fallback.Options{})
		t.Cleanup(shared.Close)
		t.Cleanup(s.Close)
		return s
	}
}

func TestContract(t *testing.T) { storetest.Run(t, overRedis(redistest.Start(t).URL())) }

// Reset and Restore report the outage, which the contract does not expect.
type errorless struct{ store.Store }

func (s errorless) Do(op store.Op, checks []store.Check) []store.Result {
	results := s.Store.Do(op, checks)
	for i := range results {
		if op == store.Reset || op == store.Restore {
			results[i].Err = nil
		}
	}
	return results
}

func TestContractInAnOutage(t *testing.T) {
	open := overRedis(redistest.New(t).URL())
	storetest.Run(t, func(t *testing.T, clock store.Clock) store.Store { return errorless{open(t, clock)} })
}

// A link is the way to a shared store, and can be cut.
type link struct {
	shared *memory.Store
	fault  atomic.Pointer[error]
	calls  atomic.Int64
	// brief makes the fault end with the next call that it fails.
	brief atomic.Bool
}

var (
	errRefused   = fmt.Errorf("connection refused: %w", store.ErrNotApplied)
	errReplyLost = errors.New("reply lost")
)

func (l *link) Do(op store.Op, checks []store.Check) []store.Result {
	l.calls.Add(1)
	fault, results := l.fault.Load(), make([]store.Result, len(checks))
	if fault != nil && l.brief.Load() {
		l.fault.Store(nil)
	}
	if fault != &errRefused {
		results = l.shared.Do(op, checks)
	}
	for i := range results {
		results[i].Local = false
		if fault != nil {
			results[i] = store.Result{Err: *fault}
		}
	}
	return results
}

type node struct {
	*testing.T
	*link
	clock *storetest.Clock
	store *fallback.Store
}

func withNode(t *testing.T, options fallback.Options, test func(n node)) {
	synctest.Test(t, func(t *testing.T) {
		clock := new(storetest.Clock)
		n := node{T: t, link: &link{shared: memory.New(clock.Now)}, clock: clock}
		n.store = fallback.New(n.link, memory.New(clock.Now), options)
		defer n.store.Close()
		test(n)
	})
}

func (n node) cut() { n.fault.Store(&errRefused) }

// mend also lets the background payments run.
func (n node) mend() {
	n.fault.Store(nil)
	time.Sleep(time.Second)
}

func (n node) take(checks ...store.Check) []store.Result { return n.store.Do(store.Take, checks) }

func (n node) admits(sent, want int, checks ...store.Check) {
	n.Helper()
	got := 0
	for range sent {
		if n.take(checks...)[0].Charged {
			got++
		}
	}
	if got != want {
		n.Fatalf("%d of %d passed, want %d", got, sent, want)
	}
}

func (n node) sharedUses(check store.Check, want int64) store.Result {
	n.Helper()
	result := n.shared.Do(store.Peek, []store.Check{check})[0]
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
		if algorithm.Leased {
			continue
		}
		withNode(t, fallback.Options{}, func(n node) {
			check := storetest.Check("key", storetest.Limit(algorithm, 10, time.Hour), 1)
			n.shared.Do(store.Take, []store.Check{storetest.Check("key", check.Limit, 6)})
			n.admits(1, 1, check)
			n.cut()
			n.admits(10, 3, check)
			n.mend()
			n.sharedUses(check, 10)
		})
	}
}

func TestRequestDoesNotOvertakeItsDebt(t *testing.T) {
	withNode(t, fallback.Options{}, func(n node) {
		check := perMinute("key", 5)
		n.cut()
		n.admits(4, 4, check)
		n.fault.Store(nil)
		n.admits(5, 1, check)
	})
}

func TestRequestDoesNotOvertakeAPaymentThatFailed(t *testing.T) {
	withNode(t, fallback.Options{}, func(n node) {
		check := perMinute("key", 5)
		n.cut()
		n.admits(4, 4, check)
		n.brief.Store(true)
		n.admits(5, 1, check)
		n.sharedUses(check, 5)
	})
}

func TestDebtLapsesWhenTheChargesWouldHave(t *testing.T) {
	withNode(t, fallback.Options{}, func(n node) {
		old, recent := perMinute("old", 5), perMinute("recent", 5)
		n.cut()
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
	withNode(t, fallback.Options{}, func(n node) {
		check := perMinute("key", 5)
		n.fault.Store(&errReplyLost)
		n.admits(2, 2, check)
		n.mend()
		n.sharedUses(check, 2)
	})
}

func TestBansCrossAnOutageBothWays(t *testing.T) {
	withNode(t, fallback.Options{}, func(n node) {
		before, during := perMinute("before", 1), perMinute("during", 1)
		before.Limit.Ban, during.Limit.Ban = 3600*algorithms.Second, 3600*algorithms.Second
		n.admits(2, 1, before)
		n.cut()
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
	withNode(t, fallback.Options{}, func(n node) {
		check := perMinute("key", 3)
		check.Limit.Provisional = true
		attempt := func() []store.Check { return []store.Check{store.Receipt(check, n.take(check)[0])} }
		begunBefore := attempt()
		n.cut()
		n.store.Do(store.Refund, begunBefore)
		n.store.Do(store.Refund, attempt())
		if after := n.store.Do(store.Keep, attempt())[0]; after.Used != 1 || after.Pending != 0 {
			t.Errorf("in the outage: %+v", after)
		}
		n.mend()
		if pending := n.sharedUses(check, 1).Pending; pending != 0 {
			t.Errorf("%d pending", pending)
		}
	})
}

func TestSlotsInAnOutage(t *testing.T) {
	withNode(t, fallback.Options{}, func(n node) {
		limit := storetest.Limit(algorithms.Concurrency, 3, 0)
		lease := func(ticket algorithms.Ticket) store.Check {
			check := storetest.Check("key", limit, 1)
			check.Ticket = ticket
			return check
		}
		n.shared.Do(store.Take, []store.Check{lease(1)})
		n.admits(1, 1, lease(2))
		n.cut()
		n.admits(1, 1, lease(3))
		n.admits(1, 0, lease(4))
		n.store.Do(store.Refund, []store.Check{lease(2)})
		n.admits(1, 1, lease(5))
		n.mend()
		n.sharedUses(lease(0), 1)
		n.store.Do(store.Restore, []store.Check{lease(3)})
		n.sharedUses(lease(0), 2)
	})
}

func TestDenyReportsTheOutageAndChargesNothing(t *testing.T) {
	var failures int
	withNode(t, fallback.Options{Deny: true, OnError: func() { failures++ }}, func(n node) {
		shared, local := perMinute("shared", 5), perMinute("local", 5)
		local.Local = true
		n.cut()
		if results := n.take(shared, local); results[0].Err == nil || results[1].Charged || failures != 1 {
			t.Errorf("%d failures, %+v", failures, results)
		}
		shared.Dry = true
		n.admits(6, 5, local, shared)
	})
}

func TestLocalAndSharedZonesAreChargedTogether(t *testing.T) {
	withNode(t, fallback.Options{}, func(n node) {
		tightLocal, looseLocal := perMinute("a", 2), perMinute("b", 10)
		tightLocal.Local, looseLocal.Local = true, true
		n.admits(5, 2, perMinute("loose", 10), tightLocal)
		n.sharedUses(perMinute("loose", 10), 2)
		n.sharedUses(tightLocal, 0)
		n.admits(5, 2, looseLocal, perMinute("tight", 2))
		n.admits(10, 8, looseLocal)
	})
}

func TestFloodIsRefusedLocallyForASecond(t *testing.T) {
	withNode(t, fallback.Options{}, func(n node) {
		check := perMinute("key", 2)
		n.admits(1000, 2, check, perMinute("site", 100))
		n.clock.Move(algorithms.Second / 2)
		if wait := n.take(check)[0].Wait; n.calls.Load() != 3 || wait.Duration() != 59500*time.Millisecond {
			t.Errorf("%d calls, wait %v", n.calls.Load(), wait.Duration())
		}
		n.shared.Do(store.Reset, []store.Check{check})
		n.clock.Move(algorithms.Second / 2)
		n.admits(3, 2, check)
	})
}

func TestLocalRefusalDoesNotHideALongerWait(t *testing.T) {
	withNode(t, fallback.Options{}, func(n node) {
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
	withNode(t, fallback.Options{}, func(n node) {
		check := perMinute("key", 1)
		check.Limit.Ban = 3600 * algorithms.Second
		n.admits(2, 1, check)
		n.shared.Do(store.Reset, []store.Check{check})
		n.clock.Move(3 * algorithms.Second)
		n.cut()
		n.take(check)
		n.mend()
		n.admits(1, 1, check)
	})
}

func TestFailureThatOutlastsTheOutageIsCharged(t *testing.T) {
	withNode(t, fallback.Options{}, func(n node) {
		check := perMinute("key", 3)
		check.Limit.Provisional = true
		n.cut()
		slow := []store.Check{store.Receipt(check, n.take(check)[0])}
		n.mend()
		n.store.Do(store.Peek, []store.Check{check})
		n.store.Do(store.Keep, slow)
		n.mend()
		n.sharedUses(check, 1)
	})
}
