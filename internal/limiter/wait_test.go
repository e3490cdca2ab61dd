package limiter_test

import (
	"context"
	"fmt"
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

func leaky(perSecond int64) *algorithms.Limit {
	l := storetest.Limit(algorithms.LeakyBucket, perSecond, time.Second)
	l.MaxWait = 10 * algorithms.Second
	return l
}

// departures are when requests were let through.
type departures struct {
	mu    sync.Mutex
	times []time.Time
}

func (d *departures) add() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.times = append(d.times, time.Now())
}

func (d *departures) areApart(t *testing.T, gap time.Duration) {
	t.Helper()
	for i := 1; i < len(d.times); i++ {
		if actual := d.times[i].Sub(d.times[i-1]); actual < gap {
			t.Errorf("request %d left %v after the one before, want %v", i+1, actual, gap)
		}
	}
}

func TestSlowAttemptsAllPassWhileTheirLineMoves(t *testing.T) {
	atDesk(t, func(d desk) {
		d.crowd(8, 25*time.Second, false, []float64{0, 0, 25, 25, 50, 50, 75, 75}, failuresOnly(delayed(2)))
	})
}

func TestAttemptsInFlightAdviseASecond(t *testing.T) {
	atDesk(t, func(d desk) {
		limit := failuresOnly(delayed(1))
		upload, began := d.admit(d.Context(), limit), time.Now()
		defer upload.End()
		refused := d.admit(d.Context(), limit)
		defer refused.End()
		if advice := refused.Results[0].RetryAfter(); refused.Admitted() || advice != algorithms.Second || time.Since(began) != 30*time.Second {
			d.Errorf("after %v: %+v", time.Since(began), refused)
		}
	})
}

type blocker struct{ client }

func (blocker) BlocksOthers() bool { return true }

func TestRequestThatMayBlockTheAttemptsGivesUpSoon(t *testing.T) {
	atDesk(t, func(d desk) {
		limit := failuresOnly(delayed(1))
		upload, began := d.admit(d.Context(), limit), time.Now()
		defer upload.End()
		var refused limiter.Reservation
		d.Admit(d.Context(), blocker{}, []store.Check{upload.Results[0].Check}, nil, &refused)
		defer refused.End()
		if refused.Admitted() || time.Since(began) != 5*time.Second {
			d.Errorf("after %v: %+v", time.Since(began), refused)
		}
	})
}

func TestKeysAndAddressesGetAShareOfTheQueue(t *testing.T) {
	limit := storetest.Limit(algorithms.LeakyBucket, 1, time.Second)
	limit.MaxWait = 3600 * algorithms.Second
	for name, tt := range map[string]struct {
		clients, keys int
		want          int64
	}{"one address": {1, 10, 20}, "one key": {100, 1, 50}} {
		atDesk(t, func(d desk) {
			d.Queue.SetCapacity(100)
			var all sync.WaitGroup
			send := func(from client, key string) {
				all.Go(func() {
					var reservation limiter.Reservation
					d.Admit(d.Context(), from, []store.Check{storetest.Check(key, limit, 1)}, nil, &reservation)
					reservation.End()
				})
				synctest.Wait()
			}
			for i := range 200 {
				send(client(i%tt.clients), fmt.Sprint(i%tt.keys))
			}
			flood := d.Queue.Len()
			send(255, "other")
			send(255, "other")
			if flood != tt.want || d.Queue.Len() != flood+1 {
				d.Errorf("%s has %d waiting, want %d; with another client, %d wait", name, flood, tt.want, d.Queue.Len())
			}
			all.Wait()
		})
	}
}

func TestAbandonedTurnsGoToTheNextInLine(t *testing.T) {
	for nodes := 1; nodes <= 2; nodes++ {
		synctest.Test(t, func(t *testing.T) {
			shared, limit := memory.New(nil), leaky(10)
			var fleet []*limiter.Waiter
			for range nodes {
				fleet = append(fleet, newWaiter(shared, func() {}))
				defer fleet[len(fleet)-1].Retire()
			}
			var passed departures
			var all sync.WaitGroup
			began := time.Now()
			for i := range 15 {
				all.Go(func() {
					time.Sleep(time.Duration(i) * 7 * time.Millisecond)
					for time.Since(began) < 12*time.Second {
						ctx, cancel := context.WithTimeout(t.Context(), time.Second)
						var reservation limiter.Reservation
						fleet[i%nodes].Admit(ctx, client(i), []store.Check{storetest.Check("all", limit, 1)}, nil, &reservation)
						if reservation.Admitted() {
							passed.add()
						} else if !reservation.Abandoned {
							<-ctx.Done()
						}
						reservation.End()
						cancel()
					}
				})
			}
			all.Wait()
			if passed.areApart(t, 99*time.Millisecond); len(passed.times) < 118 {
				t.Errorf("%d nodes passed %d requests in 12 s, want 120", nodes, len(passed.times))
			}
			time.Sleep(time.Minute)
		})
	}
}

func TestTurnsThatNobodyWantsGoBackToTheStore(t *testing.T) {
	atDesk(t, func(d desk) {
		limit := leaky(1)
		ctx, cancel := context.WithTimeout(d.Context(), 500*time.Millisecond)
		defer cancel()
		var all sync.WaitGroup
		for range 10 {
			all.Go(func() { d.admit(ctx, limit).End() })
		}
		all.Wait()
		time.Sleep(3 * time.Second)
		d.crowd(2, 0, true, []float64{0, 1}, limit)
	})
}

func TestLayeredBucketsBothKeepTheirSpacing(t *testing.T) {
	atDesk(t, func(d desk) {
		global, each := leaky(5), leaky(1)
		var together departures
		users := make([]departures, 6)
		var all sync.WaitGroup
		for i := range 4 * len(users) {
			user := i % len(users)
			checks := []store.Check{storetest.Check("all", global, 1), storetest.Check(fmt.Sprint(user), each, 1)}
			gates := []store.Check{limiter.Gate(checks[0], 0), limiter.Gate(checks[1], 0)}
			all.Go(func() {
				time.Sleep(time.Duration(user%3) * 150 * time.Millisecond)
				var reservation limiter.Reservation
				d.Admit(d.Context(), client(user), checks, gates, &reservation)
				defer reservation.End()
				if reservation.Admitted() {
					together.add()
					users[user].add()
				}
			})
		}
		all.Wait()
		together.areApart(t, 195*time.Millisecond)
		for i := range users {
			users[i].areApart(t, 995*time.Millisecond)
		}
		if took := together.times[len(together.times)-1].Sub(together.times[0]); len(together.times) != 24 || took > 7*time.Second {
			d.Errorf("%d left within %v, want all 24 within 7 s", len(together.times), took)
		}
	})
}
