package limiter_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func queued(slots int64, maxWait time.Duration) *algorithms.Limit {
	l := storetest.Limit(algorithms.Concurrency, slots, 0)
	l.MaxWait = algorithms.MicrosOf(maxWait)
	return l
}

// A visit is a request that comes a millisecond after the one before.
type visit struct {
	name   string
	checks []store.Check
	works  time.Duration
	// leaves is when its client does, if it is set.
	leaves time.Duration
}

func slotsOf(name string, l *algorithms.Limit) []store.Check {
	return []store.Check{storetest.Check(name, l, 1)}
}

// serves wants each visit's fate in the order in which they were met, with its time in seconds.
func (d desk) serves(visits []visit, want ...string) {
	d.Helper()
	var mu sync.Mutex
	var all sync.WaitGroup
	var got []string
	began := time.Now()
	for i, v := range visits {
		all.Go(func() {
			ctx, leave := context.WithCancel(d.Context())
			defer leave()
			if v.leaves > 0 {
				time.AfterFunc(v.leaves, leave)
			}
			var r limiter.Reservation
			d.Admit(ctx, client(i), slices.Clone(v.checks), nil, &r)
			defer r.End()
			fate := map[[2]bool]string{{true, false}: "", {false, false}: " refused", {false, true}: " left"}[[2]bool{r.Admitted(), r.Abandoned}]
			mu.Lock()
			got = append(got, fmt.Sprintf("%s%s %.2f", v.name, fate, time.Since(began).Seconds()))
			mu.Unlock()
			if r.Admitted() {
				time.Sleep(v.works)
			}
		})
		time.Sleep(time.Millisecond)
	}
	all.Wait()
	if !slices.Equal(got, want) || d.Queue.Len() != 0 {
		d.Errorf("got  %q\nwant %q\n%d still wait", got, want, d.Queue.Len())
	}
}

func TestEightStreamsTakeTurnsInThreeSlots(t *testing.T) {
	atDesk(t, func(d desk) { d.crowd(8, time.Second, true, []float64{0, 0, 0, 1, 1, 1, 2, 2}, queued(3, time.Minute)) })
	atDesk(t, func(d desk) {
		d.crowd(8, time.Second, true, []float64{0, 0, 0, 1, 1, 1}, queued(3, 1500*time.Millisecond))
	})
}

func TestSlotsGoToTheHigherLimitAndThenInOrder(t *testing.T) {
	free, pro := slotsOf("key", queued(1, time.Minute)), slotsOf("key", queued(2, time.Minute))
	atDesk(t, func(d desk) {
		d.serves([]visit{
			{"a", free, 3 * time.Second, 0},
			{"b", free, time.Second, 0},
			{"c", free, time.Second, 0},
			{"P", pro, time.Second, 0},
			{"Q", pro, time.Second, 0},
			{"R", pro, 2 * time.Second, 0},
		}, "a 0.00", "P 0.00", "Q 1.00", "R 2.00", "b 4.00", "c 5.00")
	})
}

func TestClientThatLeavesGivesUpItsPlace(t *testing.T) {
	one := slotsOf("key", queued(1, time.Minute))
	atDesk(t, func(d desk) {
		d.serves([]visit{{"a", one, 2 * time.Second, 0}, {"b", one, time.Second, time.Second}, {"c", one, time.Second, 0}},
			"a 0.00", "b left 1.00", "c 2.00")
	})
}

func TestWaitingForASlotCostsNothingElseAndHidesNoRefusal(t *testing.T) {
	slot, quota := slotsOf("slot", queued(1, 2*time.Second)), storetest.Limit(algorithms.SlidingLog, 1, time.Hour)
	ann, bob := append(slotsOf("ann", quota), slot...), append(slotsOf("bob", quota), slot...)
	atDesk(t, func(d desk) {
		d.serves([]visit{{"ann", ann, 3 * time.Second, 0}, {"bob", bob, 0, 0}, {"ann", ann, 0, 0}}, "ann 0.00", "ann refused 0.00", "bob refused 2.00")
		d.serves([]visit{{"bob", bob, 0, 0}}, "bob 0.00")
	})
}

func TestWaitingForOnesOwnSlotHoldsUpNobodyElse(t *testing.T) {
	site, own := slotsOf("site", queued(2, time.Minute)), queued(1, time.Minute)
	of := func(user string) []store.Check { return append(slotsOf(user, own), site...) }
	atDesk(t, func(d desk) {
		d.serves([]visit{{"ann", of("ann"), 5 * time.Second, 0}, {"bob", of("bob"), time.Second, 0}, {"ann", of("ann"), 0, 0}, {"cy", of("cy"), 0, 0}},
			"ann 0.00", "bob 0.00", "cy 1.00", "ann 5.00")
	})
}

func TestFreeCallersLeavePayingOnesRoomToWait(t *testing.T) {
	free, pro := slotsOf("key", queued(1, time.Minute)), slotsOf("key", queued(2, time.Minute))
	atDesk(t, func(d desk) {
		d.Queue.SetCapacity(4)
		d.serves([]visit{{"P", pro, time.Second, 0}, {"Q", pro, 2 * time.Second, 0}, {"a", free, time.Second, 0}, {"b", free, 0, 0}, {"c", free, 0, 0}, {"R", pro, 0, 0}},
			"P 0.00", "Q 0.00", "c refused 0.00", "R 1.00", "a 2.00", "b 3.00")
	})
}

// farAway takes 10 ms to reserve.
type farAway struct{ store.Store }

func (s farAway) Reserve(checks []store.Check) store.Results {
	time.Sleep(10 * time.Millisecond)
	return s.Store.Reserve(checks)
}

func TestAnotherNodesSlotsAreTakenSoonAndAllAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, limit := memory.New(nil), queued(100, time.Minute)
		here, there := desk{T: t, Waiter: newWaiter(farAway{shared}, func() {})}, desk{T: t, Waiter: newWaiter(shared, func() {})}
		defer here.Retire()
		defer there.Retire()
		var all sync.WaitGroup
		for range 100 {
			all.Go(func() {
				defer there.admit(t.Context(), limit).End()
				time.Sleep(time.Second)
			})
		}
		synctest.Wait()
		began := time.Now()
		for range 100 {
			all.Go(func() {
				r := here.admit(t.Context(), limit)
				defer r.End()
				if waited := time.Since(began); !r.Admitted() || waited > 1100*time.Millisecond {
					t.Errorf("admitted: %v, after %v", r.Admitted(), waited)
				}
				time.Sleep(time.Second)
			})
		}
		all.Wait()
	})
}

// settlements counts those that reach the store.
type settlements struct {
	store.Store
	count *atomic.Int64
}

func (s settlements) Settle(some []store.Settlement) store.Results {
	s.count.Add(int64(len(some)))
	return s.Store.Settle(some)
}

func TestNewcomerTakesNoSlotThatTheLineHasNotHeardOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, limit := settlements{memory.New(nil), new(atomic.Int64)}, queued(1, time.Second)
		here, there := desk{T: t, Waiter: newWaiter(shared, func() {})}, desk{T: t, Waiter: newWaiter(shared.Store, func() {})}
		defer here.Retire()
		defer there.Retire()
		time.AfterFunc(500*time.Microsecond, there.admit(t.Context(), limit).End)
		one := slotsOf(limit.Algorithm.Name, limit)
		here.serves([]visit{{"a", one, 2 * time.Second, 0}, {"b", one, 0, 0}}, "a 0.02", "b refused 1.00")
		if n := shared.count.Load(); n != 2 {
			t.Errorf("%d settlements, want a's slot and b's place", n)
		}
	})
}
