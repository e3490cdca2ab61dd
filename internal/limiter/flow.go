package limiter

import (
	"context"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A Flow is what a request goes on spending on some of its keys, after it has been admitted.
// Nothing of it is ever refused.
type Flow struct {
	reservation *Reservation
	results     []*store.Result
	// turns are the latest that Book has taken.
	turns store.Results
}

// Flow starts one for the results at some indexes. They must be reserved, under metered limits.
func (r *Reservation) Flow(indexes []int) *Flow {
	f := &Flow{reservation: r}
	for _, i := range indexes {
		f.results = append(f.results, &r.Results[i])
	}
	return f
}

// Charge spends units now.
func (f *Flow) Charge(units int64) {
	charges := make([]store.Settlement, len(f.results))
	for i, result := range f.results {
		charges[i] = result.Charge(units)
	}
	f.reservation.send(f.results, charges)
}

// Book takes a turn for some units in leaky buckets, however far ahead that is, and returns
// when it comes. If no store can tell, this request alone keeps to the rate.
func (f *Flow) Book(units int64) time.Time {
	checks := make([]store.Check, len(f.results))
	for i, result := range f.results {
		unbounded := *result.Limit
		unbounded.MaxWait = algorithms.MicrosOf(algorithms.MaxRefill)
		checks[i] = store.Check{Zone: result.Zone, Key: result.Key, Limit: &unbounded, Cost: units}
		result.Spent += units
	}
	l := f.reservation.limiter
	f.turns = l.store.Reserve(checks)

	var wait algorithms.Micros
	for i := range f.turns {
		if turn := &f.turns[i]; turn.Reserved {
			wait = max(wait, turn.Wait)
		} else {
			wait = max(wait, algorithms.Micros(float64(units)*float64(turn.Limit.Window)/float64(turn.Limit.Events)))
		}
	}
	return l.clock.Now().Add(wait.Duration())
}

// Await reports false if ctx ends before a turn comes.
func (f *Flow) Await(ctx context.Context, turn time.Time) bool {
	clock := f.reservation.limiter.clock
	began := clock.Now()
	woken := wait{deadline: turn, left: ctx.Done()}.on(clock)
	f.reservation.Held += clock.Now().Sub(began)
	return woken == timeUp
}

// GiveBack returns some units of the latest turn.
func (f *Flow) GiveBack(units int64) {
	var settlements []store.Settlement
	for _, turn := range f.turns {
		if turn.Reserved {
			settlements = append(settlements, turn.Receipt().At(turn.Cost-units))
		}
	}
	for _, result := range f.results {
		result.Spent -= units
	}
	if len(settlements) > 0 {
		f.reservation.limiter.store.Settle(settlements)
	}
}
