package lease_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/lease"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func alone(t *testing.T) (*fleet, *node) {
	f := newFleet(t, redistest.Start(t))
	return f, f.addNode()
}

func attempts(key string, events int64) store.Check {
	check := perMinute(key, events)
	check.Limit.Reserves = algorithms.Pending
	return check
}

func TestOutageGoesOnFromWhatWasSpentAndIsCharged(t *testing.T) {
	server := redistest.Start(t)
	for _, algorithm := range append(counters, algorithms.LeakyBucket) {
		f, check := newFleet(t, server), storetest.Check("key", storetest.Limit(algorithm, 10, time.Hour), 1)
		n := f.addNode()
		f.othersSpend(check, 6)
		n.admits(1, 1, check)
		n.Cut()
		n.admits(10, 3, check)
		n.mend()
		f.uses(check, 10)
		n.mend()
		f.uses(check, 10)
	}
}

// Each node is away for another time, so some report behind what Redis has got to.
func TestSteadyClientNoticesNoOutage(t *testing.T) {
	for _, nodes := range []int{1, 2, 3} {
		for _, outage := range []algorithms.Micros{30 * second, 150 * second} {
			t.Run(fmt.Sprint(nodes, "/", outage.Duration()), func(t *testing.T) {
				forCounters(t, 100, time.Minute, func(f *fleet, check store.Check) {
					check.Limit.Ban = 3600 * second
					for range nodes {
						f.addNode()
					}
					for sent, at := 0, algorithms.Micros(0); at < 65*second+outage+130*second; sent, at = sent+1, at+750_000 {
						for i, n := range f.nodes {
							if n.Mend(); at >= 65*second && at < 65*second+outage+algorithms.Micros(i)*3*second {
								n.Cut()
							}
						}
						if result := f.nodes[sent%nodes].take(check)[0]; !result.Reserved {
							f.Fatalf("at %v: %+v", at.Duration(), result.Result)
						}
						f.pass(750_000)
					}
				})
			})
		}
	}
}

func TestRedisEndsUpWithTheDatesOfAllNodes(t *testing.T) {
	forCounters(t, 5000, time.Minute, func(f *fleet, check store.Check) {
		if check.Limit.Burst > 0 {
			return // a bucket forgives some of what is reported late
		}
		random, twin := rand.New(rand.NewPCG(1, 1)), storetest.Check("twin", check.Limit, 1)
		f.addNode().admits(1, 1, check)
		f.addNode().admits(1, 1, check)
		f.othersSpend(twin, 2)
		f.nodes[1].Cut()
		for range 700 {
			f.pass(120_000)
			check.Cost = 1 + random.Int64N(3)
			f.nodes[random.IntN(2)].admits(1, 1, check)
			f.othersSpend(twin, check.Cost)
		}
		f.nodes[1].mend()
		for range 40 {
			f.uses(check, f.usage(twin).Used)
			f.pass(3*second + 1234)
		}
	})
}

func TestCopyLapsesAsRedisWould(t *testing.T) {
	f, n := alone(t)
	check := perMinute("key", 10)
	f.othersSpend(check, 9)
	f.pass(58 * second)
	n.admits(1, 1, check)
	f.pass(59 * second)
	f.othersSpend(check, 8)
	n.admits(1, 1, check)
	f.pass(2 * second)
	n.Cut()
	n.admits(10, 1, check)
}

func TestCopyOfALongLogLapsesAsRedisWould(t *testing.T) {
	f, n := alone(t)
	check := perMinute("key", 300)
	for range 290 {
		f.othersSpend(check, 1)
		f.pass(second / 5)
	}
	n.admits(1, 1, check)
	f.pass(0)
	n.Cut()
	f.pass(30 * second)
	if here, there := n.Peek([]store.Check{check})[0], f.usage(check); here.Used != there.Used || here.Outage == nil {
		t.Errorf("the copy has %d used, and Redis %d", here.Used, there.Used)
	}
}

func TestSpreadKeyKeepsItsLimitInAnOutage(t *testing.T) {
	forCounters(t, 100, 3*time.Second, func(f *fleet, check store.Check) {
		random := rand.New(rand.NewPCG(2, 2))
		for range 3 {
			f.addNode()
		}
		for window := range 9 {
			passed := 0
			for range 300 {
				n := f.nodes[random.IntN(3)]
				for _, each := range f.nodes {
					if each.Mend(); window >= 3 && window < 7 {
						each.Cut()
					}
				}
				if n.take(check)[0].Reserved {
					passed++
				}
				f.pass(second / 100)
			}
			if window >= 3 && (passed > 125 || window < 7 && passed < 85) {
				f.Errorf("%d passed in window %d", passed, window)
			}
		}
	})
}

func TestStickyClientKeepsAllOfItsLimitInAnOutage(t *testing.T) {
	forCounters(t, 100, time.Minute, func(f *fleet, check store.Check) {
		n := f.addNode()
		f.addNode()
		n.lease(check)
		n.admits(17, 17, check)
		n.Cut()
		n.admits(100, 80, check)
		n.mend()
		f.uses(check, 100)
	})
}

func TestGuessedUsageBansNobody(t *testing.T) {
	f, n := alone(t)
	check := perMinute("key", 100)
	check.Limit.Ban = 3600 * second
	for range 10 {
		n.admits(1, 1, check)
		f.othersSpend(check, 4)
	}
	n.Cut()
	n.admits(30, 15, check) // a fifth of the 54 that it saw left, and the benefit of the doubt
	if wait := n.take(check)[0].Wait; wait != 10*second {
		t.Errorf("told to wait %v, for what is only guessed", wait.Duration())
	}
	n.mend()
	n.admits(50, 35, check)
}

func TestSplitSharesAKeyThatNoNodeHasSeen(t *testing.T) {
	server := redistest.Start(t)
	for failure, want := range map[lease.Failure]int{lease.Local: 90, lease.Split: 30} {
		f := newFleet(t, server)
		f.options.OnFailure = failure
		n, _, _, dead := f.addNode(), f.addNode(), f.addNode(), f.addNode()
		f.pass(0)
		dead.kill()
		f.pass(15 * second)
		f.pass(15 * second)
		n.admits(1, 1, perMinute("seen", 90))
		n.open(f.config)
		n.Cut()
		f.pass(second)
		n.admits(100, want, perMinute("new", 90))
		n.admits(100, 89, perMinute("seen", 90))
	}
}

func TestRequestDoesNotOvertakeWhatItsKeyHasSpent(t *testing.T) {
	for _, mend := range []func(*node){(*node).Mend, (*node).MendAfterNextCall} {
		f, n := alone(t)
		check := perMinute("key", 5)
		n.Cut()
		n.admits(4, 4, check)
		mend(n)
		n.admits(5, 1, check)
		f.uses(check, 5)
	}
}

func TestSpendingLapsesWhenItWouldHave(t *testing.T) {
	f, n := alone(t)
	old, recent := perMinute("old", 5), perMinute("recent", 5)
	n.Cut()
	n.admits(5, 5, old)
	f.pass(40 * second)
	n.admits(5, 5, recent)
	f.pass(30 * second)
	n.mend()
	f.uses(old, 0)
	if reset := f.uses(recent, 5).Reset; reset != 30*second {
		t.Errorf("whole in %v, want 30s", reset.Duration())
	}
}

func TestLongOutageGivesABucketNoSecondBurst(t *testing.T) {
	f, n := alone(t)
	check := storetest.Check("key", storetest.Limit(algorithms.TokenBucket, 20, time.Second), 1)
	n.Cut()
	n.admits(20, 20, check)
	for range 200 {
		f.pass(second / 20)
		n.admits(2, 1, check)
	}
	if unsent := n.process.Unsent(); unsent.Keys != 1 || unsent.Units > 70 {
		t.Errorf("the journal has grown to %+v", unsent)
	}
	n.mend()
	f.uses(check, 20)
}

func TestChargeThatMayHaveRunIsNotSentAgain(t *testing.T) {
	f, n := alone(t)
	check := perMinute("key", 9)
	n.LoseReplies()
	n.admits(2, 2, check)
	n.Cut()
	n.admits(3, 3, check)
	n.LoseReplies()
	n.Flush()
	n.admits(1, 1, check)
	n.mend()
	f.uses(check, 6)
}

func TestBansCrossAnOutageBothWays(t *testing.T) {
	f, n := alone(t)
	before, during := perMinute("before", 1), perMinute("during", 1)
	before.Limit.Ban, during.Limit.Ban = 3600*second, 3600*second
	n.admits(2, 1, before)
	n.Cut()
	n.admits(2, 1, during)
	f.pass(600 * second)
	n.admits(1, 0, before)
	n.mend()
	if ban := f.uses(during, 0).Ban; ban != 3000*second {
		t.Errorf("banned for %v, want 50m", ban.Duration())
	}
}

func TestOutageDoesNotBringBackABanThatWasReset(t *testing.T) {
	f, n := alone(t)
	check := perMinute("key", 1)
	check.Limit.Ban = 3600 * second
	n.admits(2, 1, check)
	f.redis.Reset([]store.Check{check})
	n.Cut()
	n.admits(1, 0, check)
	n.mend()
	n.admits(1, 1, check)
}

func TestResetInAnOutageForgivesSpendingButNotRefunds(t *testing.T) {
	f, n := alone(t)
	spent, tried := perMinute("spent", 5), attempts("tried", 5)
	success := n.take(tried)[0].Receipt()
	n.Cut()
	n.admits(4, 4, spent)
	n.settle(success.Refund())
	if results := n.Reset([]store.Check{spent, tried}); results[0].Outage == nil {
		t.Errorf("%+v", results)
	}
	n.mend()
	f.uses(spent, 0)
	f.uses(tried, 0)
}

func TestRefundGoesBeforeAResetAndUndoesNoLaterCharge(t *testing.T) {
	f, n := alone(t)
	check := attempts("key", 5)
	success := n.take(check)[0].Receipt()
	n.Cut()
	n.settle(success.Refund())
	n.Mend()
	n.Reset([]store.Check{check})
	f.othersSpend(check, 2)
	n.Flush()
	f.uses(check, 2)
}

func TestOnlyKeptAttemptsEndUpCharged(t *testing.T) {
	f, n := alone(t)
	check := attempts("key", 3)
	attempt := func() store.Receipt { return n.take(check)[0].Receipt() }
	begunBefore := attempt()
	n.Cut()
	n.settle(begunBefore.Refund())
	n.settle(attempt().Refund())
	if after := n.settle(attempt().Keep()); after.Used != 1 || after.Pending != 0 {
		t.Errorf("in the outage: %+v", after)
	}
	n.mend()
	if pending := f.uses(check, 1).Pending; pending != 0 {
		t.Errorf("%d pending", pending)
	}
}

func TestOtherNodesAttemptsNeverBecomeFailuresInTheCopy(t *testing.T) {
	forCounters(t, 10, 5*time.Minute, func(f *fleet, check store.Check) {
		check.Limit.Reserves, check.Limit.Ban = algorithms.Pending, 3600*second
		n := f.addNode()
		f.othersSpend(check, 10)
		if verdict := n.take(check)[0].Verdict; verdict != algorithms.Busy {
			f.Fatalf("verdict %d", verdict)
		}
		n.Cut()
		f.pass(36 * second)
		n.admits(1, 1, check)
	})
}

func TestFailureThatOutlastsTheOutageIsChargedAtOnce(t *testing.T) {
	f, n := alone(t)
	check := attempts("key", 3)
	n.Cut()
	slow := n.take(check)[0].Receipt()
	n.mend()
	n.Peek([]store.Check{check})
	n.settle(slow.Keep())
	f.uses(check, 1)
}

// A failure can be admitted in an outage only because a success has made room for it.
func TestFailureDoesNotOvertakeTheRefundThatMadeRoomForIt(t *testing.T) {
	check := attempts("key", 1)
	for name, finish := range map[string]func(n *node, failure store.Settlement){
		"sent for the next request": func(n *node, failure store.Settlement) {
			n.settle(failure)
			n.Mend()
			n.admits(1, 0, check)
		},
		"sent as it ends": func(n *node, failure store.Settlement) {
			n.Mend()
			n.settle(failure)
		},
		"after a refund that fails again": func(n *node, failure store.Settlement) {
			n.MendAfterNextCall()
			n.settle(failure)
		},
		"sent by the next store": func(n *node, failure store.Settlement) {
			n.settle(failure)
			n.open(n.fleet.config)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, n := alone(t)
			success := n.take(check)[0].Receipt()
			n.Cut()
			n.settle(success.Refund())
			finish(n, n.take(check)[0].Receipt().Keep())
			n.mend()
			if pending := f.uses(check, 1).Pending; pending != 0 {
				t.Errorf("%d pending", pending)
			}
		})
	}
}

func TestMissedRefundsAreCappedAndMakeRoomOnceSent(t *testing.T) {
	f, n := alone(t)
	check := storetest.Check("key", storetest.Limit(algorithms.FixedWindow, 1e6, time.Hour), 1)
	for _, want := range []int64{5, 10} {
		spent := f.othersSpend(check, 10_005)
		spent.Cost = 1
		n.Cut()
		for range 10_005 {
			n.settle(spent.Receipt().Refund())
		}
		n.mend()
		f.uses(check, want)
	}
}

func TestReplacedStoreIsNotSentWhatItsSuccessorHasMissed(t *testing.T) {
	old, next := newFleet(t, redistest.Start(t)), newFleet(t, redistest.Start(t))
	n, check := old.addNode(), perMinute("key", 5)
	former := n.open(next.config)
	n.Cut()
	n.admits(3, 3, check)
	former.Flush()
	former.Peek([]store.Check{check})
	former.HandBack()
	old.uses(check, 0)
	n.mend()
	next.uses(check, 3)
}

// That is what happens when a config serves for a moment, and then fails to start.
func TestStoreSendsForASuccessorThatHasClosed(t *testing.T) {
	f, n := alone(t)
	former, check := n.open(f.config), perMinute("key", 5)
	n.Cut()
	n.admits(3, 3, check)
	n.close()
	former.Flush()
	f.uses(check, 3)
}

func TestSlotsInAnOutage(t *testing.T) {
	f, n := alone(t)
	limit := storetest.Limit(algorithms.Concurrency, 3, 0)
	slot := func(request int64) store.Check {
		check := storetest.Check("key", limit, 1)
		check.Request = request
		return check
	}
	f.othersSpend(slot(1), 1)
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
	f.uses(slot(6), 1)
	n.Renew([]store.Receipt{during.Receipt()})
	f.uses(slot(6), 2)
	n.settle(during.Receipt().Refund())
	f.uses(slot(6), 1)
}

func TestStrandedLeaseBansNobodyInAnOutage(t *testing.T) {
	f, dead := alone(t)
	check := storetest.Check("key", storetest.Limit(algorithms.SlidingLog, 403, time.Hour), 1)
	check.Limit.Ban = 3600 * second
	dead.lease(check)
	dead.kill()
	n := f.addNode()
	f.pass(40 * second)
	n.admits(1, 1, check)
	n.Cut()
	n.admits(360, 349, check)
	n.mend()
	if ban := f.uses(check, 403).Ban; ban != 0 {
		t.Errorf("banned for %v", ban.Duration())
	}
}
