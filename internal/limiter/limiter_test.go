package limiter_test

import (
	"context"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

// A client is the last byte of its address.
type client byte

func (c client) Subscriber() netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(c)}) }
func (client) BlocksOthers() bool       { return false }
func (client) Revise() bool             { return false }
func (client) Pause() func()            { return func() {} }

// A desk is a limiter in a bubble, where time passes only when all wait.
type desk struct {
	*testing.T
	*limiter.Waiter
	store  store.Store
	closed chan struct{}
}

func newWaiter(s store.Store, closeStore func()) *limiter.Waiter {
	return limiter.NewWaiter(limiter.New(s, limiter.SystemClock{}, closeStore), limiter.NewWaitQueue())
}

func atDesk(t *testing.T, test func(d desk)) {
	synctest.Test(t, func(t *testing.T) {
		d := desk{T: t, store: memory.New(nil), closed: make(chan struct{})}
		d.Waiter = newWaiter(d.store, func() { close(d.closed) })
		test(d)
		d.Retire()
		<-d.closed
	})
}

func (d desk) admit(ctx context.Context, limits ...*algorithms.Limit) *limiter.Reservation {
	var checks []store.Check
	for _, l := range limits {
		checks = append(checks, storetest.Check(l.Algorithm.Name, l, 1))
	}
	var reservation limiter.Reservation
	d.Admit(ctx, client(1), checks, nil, &reservation)
	return &reservation
}

// crowd sends n requests at once, and wants the admitted ones to start at these
// seconds. Each works for that long, and then its charge is kept or refunded.
func (d desk) crowd(n int, work time.Duration, keep bool, want []float64, limits ...*algorithms.Limit) {
	d.Helper()
	var mu sync.Mutex
	var all sync.WaitGroup
	var starts []float64
	began := time.Now()
	for range n {
		all.Go(func() {
			reservation := d.admit(d.Context(), limits...)
			defer reservation.End()
			if !reservation.Admitted() {
				return
			}
			mu.Lock()
			starts = append(starts, time.Since(began).Seconds())
			mu.Unlock()
			time.Sleep(work)
			reservation.Settle(func(int) (int64, bool) { return map[bool]int64{true: 1}[keep], true })
		})
	}
	all.Wait()
	if !slices.Equal(starts, want) || d.Queue.Len() != 0 {
		d.Errorf("admitted at %v, want %v; %d still wait", starts, want, d.Queue.Len())
	}
}

func delayed(events int64, seconds ...algorithms.Micros) *algorithms.Limit {
	l := storetest.Limit(algorithms.SlidingLog, events, time.Hour)
	for _, s := range seconds {
		l.Delays = append(l.Delays, s*algorithms.Second)
	}
	return l
}

func failuresOnly(l *algorithms.Limit) *algorithms.Limit {
	l.Reserves = algorithms.Pending
	return l
}

func TestParallelAttemptsGainNothingOnDelays(t *testing.T) {
	atDesk(t, func(d desk) { d.crowd(12, 0, true, []float64{0, 0, 0, 0, 0, 1, 2, 4, 8}, delayed(5, 1, 2, 4, 8)) })
}

func TestRequestWaitsOnceForItsLongestHold(t *testing.T) {
	queue := storetest.Limit(algorithms.LeakyBucket, 1, 2*time.Second)
	queue.MaxWait = 60 * algorithms.Second
	atDesk(t, func(d desk) { d.crowd(4, 0, true, []float64{0, 3, 4, 9}, queue, delayed(1, 3, 1, 9)) })
}

func TestHeldRequestKeepsItsSlot(t *testing.T) {
	atDesk(t, func(d desk) {
		d.crowd(3, time.Second, true, []float64{0, 5}, delayed(1, 5, 5), storetest.Limit(algorithms.Concurrency, 2, 0))
	})
}

func TestRightPasswordsTakeTurns(t *testing.T) {
	atDesk(t, func(d desk) {
		d.crowd(6, time.Second, false, []float64{0, 0, 1, 1, 2, 2}, failuresOnly(delayed(2, 60)))
	})
}

func TestWrongPasswordsAreDelayedOnceTheyAreKnown(t *testing.T) {
	atDesk(t, func(d desk) { d.crowd(9, time.Second, true, []float64{0, 0, 4}, failuresOnly(delayed(2, 3))) })
}

func TestPatienceEnds(t *testing.T) {
	atDesk(t, func(d desk) { d.crowd(3, time.Minute, false, []float64{0, 7}, failuresOnly(delayed(1, 2))) })
}

func TestFullQueueRefusesOnlyWhoWouldWait(t *testing.T) {
	atDesk(t, func(d desk) {
		d.Queue.SetCapacity(1)
		limit := delayed(2, 1, 2, 3)
		d.crowd(5, 0, true, []float64{0, 0, 1}, limit)
		d.crowd(1, 0, true, []float64{2}, limit)
	})
}

func TestLeavingOrClosingEndsAWait(t *testing.T) {
	atDesk(t, func(d desk) {
		limit := failuresOnly(delayed(1, 60, 60))
		d.crowd(1, 0, true, []float64{0}, limit)

		impatient, cancel := context.WithTimeout(d.Context(), time.Second)
		defer cancel()
		left := d.admit(impatient, limit)
		left.End()
		time.AfterFunc(time.Second, d.Queue.Close)
		shutOut := d.admit(d.Context(), limit)
		shutOut.End()
		if !left.Abandoned || shutOut.Blocker() == nil || shutOut.Results[0].Used != 2 {
			d.Errorf("want only the one that left to stay charged: %+v, %+v", left, shutOut)
		}
	})
}

func TestLongRequestKeepsItsSlotAndItsStore(t *testing.T) {
	atDesk(t, func(d desk) {
		slots := storetest.Limit(algorithms.Concurrency, 1, 0)
		socket := d.admit(d.Context(), slots)
		d.Retire()
		time.Sleep(10 * time.Minute)
		d.crowd(1, 0, true, nil, slots)
		select {
		case <-d.closed:
			d.Error("the store was closed under a request")
		default:
		}
		socket.End()
	})
}

func TestLongAttemptsInFlightStartNoBan(t *testing.T) {
	atDesk(t, func(d desk) {
		limit := failuresOnly(delayed(1))
		limit.Ban = 3600 * algorithms.Second
		upload := d.admit(d.Context(), limit)
		time.Sleep(10 * time.Minute)
		d.crowd(1, 0, false, nil, limit)
		upload.Settle(func(int) (int64, bool) { return 0, true })
		upload.End()
		d.crowd(1, 0, false, []float64{0}, limit)
	})
}

func TestOnlyWhatIsStillUnsettledIsRenewed(t *testing.T) {
	atDesk(t, func(d desk) {
		early, late := failuresOnly(delayed(2)), storetest.Metered(algorithms.FixedWindow, 1, 24*time.Hour)
		stream := d.admit(d.Context(), early, late)
		defer stream.End()
		stream.Settle(func(i int) (int64, bool) { return 1, i == 0 })
		checks := []store.Check{stream.Results[0].Check, stream.Results[1].Check}
		d.store.Reserve(checks[:1]) // as by a node that then dies
		time.Sleep(10 * time.Minute)
		if after := d.Peek(checks); after[0].Pending != 0 || after[1].Pending != 1 {
			d.Errorf("%d and %d are pending", after[0].Pending, after[1].Pending)
		}
	})
}

func TestResetStillCountsFromTheDecisionAfterASlowAnswer(t *testing.T) {
	atDesk(t, func(d desk) {
		slow := d.admit(d.Context(), failuresOnly(delayed(5)))
		defer slow.End()
		time.Sleep(3 * time.Second)
		slow.Settle(func(int) (int64, bool) { return 1, true })
		if reset := slow.Results[0].Reset.Duration(); reset != time.Hour {
			d.Errorf("whole %v after the decision, want an hour", reset)
		}
	})
}

// slowRenewals is a store whose renewals take a second to arrive.
type slowRenewals struct{ store.Store }

func (s slowRenewals) Renew(receipts []store.Receipt) store.Results {
	time.Sleep(time.Second)
	return s.Store.Renew(receipts)
}

func TestRenewalThatOvertakesTheEndLeavesNoSlotBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, slot := slowRenewals{memory.New(nil)}, []store.Check{storetest.Check("key", storetest.Limit(algorithms.Concurrency, 1, 0), 1)}
		l := limiter.New(s, limiter.SystemClock{}, func() {})
		defer l.Retire()
		socket := l.Reserve(slot)
		time.Sleep(5500 * time.Millisecond) // its first renewal is on its way
		socket.End()
		time.Sleep(time.Second)
		if used := s.Peek(slot)[0].Used; used != 0 {
			t.Errorf("%d slots are taken", used)
		}
	})
}

// A distant store takes 20 ms for each renewal.
type distant struct{ store.Store }

func (s distant) Renew(receipts []store.Receipt) store.Results {
	time.Sleep(20 * time.Millisecond)
	return s.Store.Renew(receipts)
}

func TestManySlotsAreKeptInADistantStore(t *testing.T) {
	const sockets = 40_000
	synctest.Test(t, func(t *testing.T) {
		table, closed := memory.New(nil), make(chan struct{})
		w, limit := newWaiter(distant{table}, func() { close(closed) }), storetest.Limit(algorithms.Concurrency, 1, 0)
		var checks []store.Check
		var open []limiter.Reservation
		for i := range sockets {
			checks = append(checks, storetest.Check(strconv.Itoa(i), limit, 1))
			open = append(open, w.Reserve(checks[i:]))
		}
		time.Sleep(algorithms.SlotTime.Duration() + time.Second)
		lapsed := slices.DeleteFunc(table.Peek(checks), func(r store.Result) bool { return r.Used == 1 })
		if len(lapsed) > 0 {
			t.Errorf("%d slots have lapsed", len(lapsed))
		}
		for i := range open {
			open[i].End()
		}
		w.Retire()
		<-closed
	})
}
