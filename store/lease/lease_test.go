package lease_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/lease"
	"github.com/caddysluice/caddy-sluice/store/redis"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func TestLeaseSparesRedisAndComesBackWithItsDates(t *testing.T) {
	forCounters(t, 800, time.Minute, func(f *fleet, check store.Check) {
		n, twin := f.addNode(), storetest.Check("twin", check.Limit, 1)
		n.lease(check)
		f.othersSpend(twin, 3)
		calls := n.Calls()
		for range 20 {
			f.pass(second / 2)
			if got, want := n.take(check)[0].Result, f.othersSpend(twin, 1).Result; got != want {
				f.Fatalf("got %+v, want %+v", got, want)
			}
		}
		if n.Calls() != calls || n.sources.Lease.Load() != 20 {
			f.Errorf("%d calls, and %d requests decided by the lease", n.Calls()-calls, n.sources.Lease.Load())
		}
		f.pass(55 * second)
		if f.uses(check, f.usage(twin).Used); n.Leases() != 0 {
			f.Error("the idle lease is still out")
		}
	})
}

func TestLeaseIsRenewedBeforeItRunsOut(t *testing.T) {
	forCounters(t, 1_000_000, time.Hour, func(f *fleet, check store.Check) {
		n := f.addNode()
		n.lease(check)
		for range 500 {
			n.admits(10, 10, check)
			f.pass(second / 5)
		}
		if waited, calls := n.sources.Shared.Load(), n.Calls(); waited != 3 || calls > 20 {
			f.Errorf("%d requests waited, and there were %d calls", waited, calls)
		}
	})
}

func TestFirstLeaseOfABusyKeyIsLarge(t *testing.T) {
	f, n := alone(t)
	check := perMinute("key", 1_000_000)
	n.admits(500, 500, check)
	n.Flush()
	if n.admits(500, 500, check); f.leased() != 500 {
		t.Errorf("the lease paid for %d", f.leased())
	}
}

func TestNoLeaseWithoutNeedOrUse(t *testing.T) {
	f, n := alone(t)
	slot := storetest.Check("slots", storetest.Limit(algorithms.Concurrency, 1000, 0), 1)
	queue := storetest.Check("queue", storetest.Limit(algorithms.LeakyBucket, 1000, time.Second), 1)
	for _, check := range []store.Check{perMinute("small", 30), attempts("logins", 1000), slot, queue} {
		n.admits(5, 5, check)
	}
	for range 5 {
		n.admits(1, 1, perMinute("spread", 500))
		f.othersSpend(perMinute("spread", 500), 1)
		f.pass(0)
	}
	for range 5 {
		f.pass(6 * second)
		n.admits(1, 1, perMinute("rare", 1000))
	}
	if f.pass(0); n.Leases() != 0 || n.Calls() != 30 {
		t.Errorf("%d leases, and %d calls for 30 requests", n.Leases(), n.Calls())
	}
}

func TestDeadNodeStrandsOnlyItsLease(t *testing.T) {
	forCounters(t, 403, time.Hour, func(f *fleet, check store.Check) {
		check.Limit.Ban = 3600 * second
		dead, other := f.addNode(), f.addNode()
		dead.lease(check)
		dead.admits(10, 10, check)
		dead.kill()
		f.impatient()
		other.open(f.config)
		other.admits(360, 350, check) // an eighth of 400 is out
		if ban := f.uses(check, 403).Ban; ban != 0 {
			f.Error("the stranded lease has got the key banned")
		}
		f.pass(40 * second)
		costly := check
		costly.Cost = 10
		if result := other.take(costly)[0]; result.Used < 399 || result.Reserved || result.Ban != 0 {
			f.Errorf("once the lease is overdue: %+v", result.Result)
		}
		f.pass(2 * 3600 * second)
		other.admits(404, 403, check)
	})
}

func TestOverdueLeaseIsCorrectedWhenItComesBack(t *testing.T) {
	forCounters(t, 803, 24*time.Hour, func(f *fleet, check store.Check) {
		n := f.addNode()
		n.lease(check)
		n.admits(10, 10, check)
		n.paused.Store(true)
		f.pass(40 * second)
		f.uses(check, 3+64)
		n.Flush()
		f.uses(check, 13)
	})
}

func TestLeaseThatIsReportedAfterALongOutageIsChargedOnce(t *testing.T) {
	f, n := alone(t)
	check := storetest.Check("key", storetest.Limit(algorithms.SlidingLog, 803, 24*time.Hour), 1)
	n.lease(check)
	n.admits(10, 10, check)
	n.Cut()
	f.pass(40 * second)
	f.uses(check, 3+64)
	n.admits(2, 2, check)
	f.pass(3600 * second)
	f.uses(check, 3+64)
	n.mend()
	f.uses(check, 3+10+2)
}

func TestReportWhoseReplyIsLostCountsOnce(t *testing.T) {
	forCounters(t, 8000, 24*time.Hour, func(f *fleet, check store.Check) {
		n := f.addNode()
		n.lease(check)
		n.admits(55, 55, check)
		n.LoseReplies()
		n.Flush()
		n.admits(5, 5, check)
		n.Flush()
		n.mend()
		f.uses(check, 63)
	})
}

func TestResetBanAndLowerLimitReachALease(t *testing.T) {
	forCounters(t, 800, time.Hour, func(f *fleet, check store.Check) {
		holder, other := f.addNode(), f.addNode()
		leased := func(key string) store.Check {
			check.Key = storetest.Key(key)
			holder.lease(check)
			holder.admits(7, 7, check)
			return check
		}
		under := func(c store.Check, events int64, ban algorithms.Micros) store.Check {
			c.Limit = storetest.Limit(c.Limit.Algorithm, events, time.Hour)
			c.Limit.Ban = ban
			return c
		}

		reset := leased("reset")
		other.Reset([]store.Check{reset})
		if used := holder.take(reset)[0].Used; used != 1 {
			f.Errorf("%d used after the reset", used)
		}
		holder.admits(5, 2, under(leased("lowered"), 12, 0))

		check = under(check, 800, 60*second)
		costly := leased("banned")
		costly.Cost = 795
		other.admits(1, 0, costly)
		holder.admits(1, 0, check)
	})
}

func TestRefusalInAnotherZoneCostsALeaseNothing(t *testing.T) {
	f, n := alone(t)
	site, client := perMinute("site", 800), perMinute("client", 2)
	n.lease(site)
	n.admits(200, 2, site, client)
	store.Cancel(n.Store, n.take(site))
	reported := n.take(site)
	f.uses(site, 6)
	store.Cancel(n.Store, reported)
	f.uses(site, 5)
}

func TestDryRunIsCountedBesideAnotherNodesLease(t *testing.T) {
	f, holder := alone(t)
	dry, enforced := perMinute("dry", 800), perMinute("enforced", 10)
	dry.Zone = storetest.DryRun
	holder.lease(dry)
	holder.admits(5, 5, dry)
	if both := f.addNode().take(dry, enforced); both[0].Used != 9 || both[1].Used != 1 {
		t.Errorf("%+v", both)
	}
}

func TestPendingReservationsEndTheLeasesOnTheirKey(t *testing.T) {
	f, holder := alone(t)
	holder.lease(perMinute("key", 803))
	holder.deaf.Store(true)
	attempt := f.impatient().addNode().take(attempts("key", 803))[0]
	if pending := f.uses(attempt.Check, 3+64+1).Pending; pending != 1 {
		t.Errorf("%d pending", pending)
	}
}

func TestLeasesLeaveHalfOfAFullTableToOtherKeys(t *testing.T) {
	f, n := alone(t)
	n.table.SetMaxKeys(20)
	for i := range 100 {
		n.admits(3, 3, perMinute(fmt.Sprint(i), 800))
		n.Flush()
		n.admits(1, 1, perMinute(fmt.Sprint(i), 800))
	}
	if keys, _ := n.table.Size(storetest.Zone.Name); keys > 20 || n.Leases() != 10 {
		t.Errorf("%d keys, %d leases", keys, n.Leases())
	}
	for i := range 100 {
		f.uses(perMinute(fmt.Sprint(i), 800), 4)
	}
}

func TestLostSubscriptionEndsTheLeases(t *testing.T) {
	server := redistest.Start(t)
	f, check := newFleet(t, server), perMinute("key", 800)
	n := f.addNode()
	n.lease(check)
	n.admits(5, 5, check)
	server.Do("CLIENT", "KILL", "TYPE", "pubsub")
	await.Until(t, patience, "the lease to be returned", func() bool {
		n.Flush()
		return n.Leases() == 0
	})
	f.uses(check, 8)
}

func TestLeaseSurvivesTheMoveOfItsSlot(t *testing.T) {
	cluster := redistest.StartCluster(t, false)
	f, check := fleetOn(t, redis.Config{URL: cluster.Primaries[0].URL(), Cluster: true}), perMinute("key", 800)
	n := f.addNode()
	var name string
	for _, step := range []func(slot int, to *redistest.Server){
		func(int, *redistest.Server) {},
		func(slot int, to *redistest.Server) { cluster.AnnounceMove(slot, to) },
		cluster.BeginMove, cluster.FinishMove,
	} {
		if name == "" {
			await.Until(t, patience, "a lease", func() bool {
				n.Reset([]store.Check{check})
				f.pass(2 * second)
				n.admits(3, 3, check)
				n.Flush()
				return n.Leases() == 1
			})
			for _, primary := range cluster.Primaries {
				for _, key := range primary.Client().Keys(t.Context(), f.config.Prefix+"v1:[^{]*").Val() {
					name = key
				}
			}
		}
		step(cluster.Slot(name), cluster.Primaries[(cluster.Shard(name)+1)%3])
		for range 50 {
			if result := n.take(check)[0]; !result.Reserved || result.Outage != nil {
				t.Fatalf("%+v", result)
			}
			n.Flush()
		}
	}
	f.uses(check, 203)
}

// The nodes run by themselves here, and requests meet each other's syncs and claims.
func TestParallelRequestsGetExactlyTheLimit(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		forCounters(t, 6000, 24*time.Hour, func(f *fleet, check store.Check) {
			for range nodes {
				f.addNode().Start()
			}
			var admitted atomic.Int64
			var all sync.WaitGroup
			for worker := range 24 {
				all.Go(func() {
					for i := range 300 {
						f.clock.Move(400) // in all, less than one token's worth
						checks := []store.Check{check, perMinute(fmt.Sprint(worker, "/", i), 5)}
						if f.nodes[worker%nodes].take(checks[:1+i%2]...)[0].Reserved {
							admitted.Add(1)
						}
					}
				})
			}
			all.Wait()
			if f.uses(check, 6000); admitted.Load() != 6000 || f.leased() == 0 {
				f.Errorf("%d passed, and %d by a lease", admitted.Load(), f.leased())
			}
		})
	}
}

func TestDenyNeedsRedisOnlyWithoutALease(t *testing.T) {
	f := newFleet(t, redistest.Start(t))
	f.options.OnFailure = lease.Deny
	n, leased := f.addNode(), perMinute("leased", 800)
	n.lease(leased)
	n.Cut()
	if both := n.take(leased, perMinute("other", 5)); both[0].Reserved || both[1].Err == nil {
		t.Errorf("%+v", both)
	}
	n.admits(100, 64, leased)
	n.mend()
	f.uses(leased, 67)
}

// sharing returns two nodes that each hold a lease on a key.
func sharing(f *fleet, check store.Check) (one, other *node) {
	one, other = f.addNode(), f.addNode()
	for range 4 {
		one.admits(1, 1, check)
		other.admits(1, 1, check)
	}
	if f.pass(0); one.Leases() != 1 || other.Leases() != 1 {
		f.Fatalf("%d and %d leases", one.Leases(), other.Leases())
	}
	return one, other
}

func TestRequestThatOnlyLeasesKeepOutHasThemRecalled(t *testing.T) {
	forCounters(t, 1000, time.Hour, func(f *fleet, check store.Check) {
		one, other := sharing(f, check)
		one.admits(40, 40, check)
		for _, ask := range []struct {
			cost int64
			want int
		}{{953, 0}, {952, 1}} {
			check.Cost = ask.cost
			other.admits(1, ask.want, check)
		}
	})
}

func TestLowerLimitEndsSharedLeases(t *testing.T) {
	f, check := newFleet(t, redistest.Start(t)), perMinute("key", 1000)
	one, other := sharing(f, check)
	one.admits(20, 20, perMinute("key", 40))
	other.admits(20, 12, perMinute("key", 40))
}

func TestBanFromAnOutageEndsOtherNodesLeases(t *testing.T) {
	f, check := newFleet(t, redistest.Start(t)), perMinute("key", 800)
	check.Limit.Ban = 3600 * second
	holder, cutOff := f.addNode(), f.addNode()
	holder.lease(check)
	cutOff.Cut()
	cutOff.admits(801, 800, check)
	cutOff.mend()
	await.Until(t, patience, "the lease to come back", func() bool { return holder.Leases() == 0 })
	holder.admits(1, 0, check)
}

func TestLeaseIsNotSpentAfterItsEnd(t *testing.T) {
	forCounters(t, 800, time.Minute, func(f *fleet, check store.Check) {
		n := f.addNode()
		f.pass(50 * second)
		n.lease(check)
		n.paused.Store(true)
		if check.Limit.Algorithm.Aligned {
			f.pass(10 * second) // to the window's edge
		} else {
			f.pass(30 * second)
		}
		if n.admits(1, 1, check); n.sources.Lease.Load() != 0 {
			f.Error("the request did not ask")
		}
	})
}

func TestWhatIsSpentDuringARenewalComesOffTheRenewedLease(t *testing.T) {
	_, n := alone(t)
	check := perMinute("key", 8000)
	n.lease(check)
	n.admits(50, 50, check)
	spend := sync.OnceFunc(func() { n.admits(10, 10, check) })
	n.delay.Store(&spend)
	n.Flush()
	n.Cut()
	n.admits(2000, 2000, check)
	if leased := n.sources.Lease.Load(); leased != 50+(8000-53)/store.LeasedPart {
		t.Errorf("the leases paid for %d", leased)
	}
}

func TestReportThatNeverArrivedIsChargedWhenItIsSentAgain(t *testing.T) {
	f, n := alone(t)
	check := perMinute("key", 8000)
	n.lease(check)
	n.admits(55, 55, check)
	n.losesReports.Store(true)
	n.Flush()
	n.losesReports.Store(false)
	n.Flush()
	f.uses(check, 58)
}

func TestNobodyWaitsForAHolderThatHasGone(t *testing.T) {
	server := redistest.Start(t)
	f, check := newFleet(t, server), perMinute("key", 800)
	dead := f.addNode()
	dead.lease(check)
	dead.kill()
	await.Until(t, patience, "Redis to see it go", func() bool { return len(server.Client().PubSubChannels(t.Context(), "*").Val()) == 0 })
	if result := f.othersSpend(check, 1); !result.Reserved {
		t.Errorf("%+v", result.Result)
	}
}

func TestLeasedTokensThatAreReportedLateAreNotForgiven(t *testing.T) {
	f := newFleet(t, redistest.Start(t)).impatient()
	holder, other, check := f.addNode(), f.addNode(), storetest.Check("key", storetest.Limit(algorithms.TokenBucket, 600, time.Minute), 1)
	holder.lease(check)
	holder.admits(40, 40, check)
	holder.paused.Store(true)
	other.admits(1, 1, check)
	f.othersSpend(check, 399)
	f.pass(10 * second)
	f.othersSpend(check, 1)
	holder.paused.Store(false)
	holder.Flush()
	f.uses(check, 3+40+400-100+1)
}

func TestLeaseGoesBackToItsOwnServerAfterAReload(t *testing.T) {
	old, next := newFleet(t, redistest.Start(t)), newFleet(t, redistest.Start(t))
	n, check := old.addNode(), perMinute("key", 800)
	n.lease(check)
	n.admits(5, 5, check)
	n.open(next.config)
	n.admits(1, 1, check)
	next.uses(check, 1)
	old.uses(check, 8)
}

func TestLeaseEndsWithItsCalendarWindow(t *testing.T) {
	f := newFleet(t, redistest.Start(t))
	n, check := f.addNode(), storetest.Check("key", storetest.Calendar(1000, algorithms.Day, "Asia/Kathmandu", 0), 1)
	f.pass(algorithms.MicrosOf(18*time.Hour + 15*time.Minute - 5*time.Second))
	n.lease(check)
	// Each request has a limit of its own, as with a contract's.
	check.Limit = storetest.Calendar(1000, algorithms.Day, "Asia/Kathmandu", 0)
	if n.admits(20, 20, check); f.leased() != 20 {
		t.Errorf("%d requests were decided by the lease", f.leased())
	}
	f.clock.Move(5 * algorithms.Second)
	if n.admits(2, 2, check); f.leased() == 22 {
		t.Error("the lease has outlasted the day")
	}
	if reset := f.uses(check, 2).Reset; reset.Duration() != 24*time.Hour {
		t.Errorf("the new day lasts %v", reset.Duration())
	}
}

func TestCopiesAreNotSavedOnDisk(t *testing.T) {
	n := newFleet(t, redistest.Start(t)).addNode()
	n.admits(1, 1, perMinute("key", 10))
	for saved := range n.table.Export(storetest.Zone.Name) {
		t.Errorf("%+v would come back as the node's own count", saved)
	}
}
