package limiter

import (
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A request with several holds leaves after the longest, and so not at its turn in
// the other leaky buckets. Many such requests could leave together. So each bucket
// gets a gate: a second one of the same rate, with next to no queue, which is
// charged at the moment of leaving. A request leaves when all its gates are open.

// gateSlack is how far ahead a gate is booked. It absorbs the trip to the store.
const gateSlack = 5 * algorithms.Second / 1000

// Gate returns the gate of a leaky bucket's check. A request that passes gates
// more than once gives each time another stage.
func Gate(bucket store.Check, stage int) store.Check {
	limit := *bucket.Limit
	limit.MaxWait = gateSlack
	gate := store.Check{Zone: bucket.Zone + "\x00gate", Key: bucket.Key, Limit: &limit, Local: bucket.Local}
	gate.Cost = bucket.Cost
	gate.Key[0] += byte(1 + stage)
	return gate
}

// passGates lets requests line up at the gate that keeps them out the longest.
// The buckets have admitted no more than the gates let through, so the lines end.
func (w *waiter) passGates(gates []store.Check) {
	room := w.limiter.room
	var key store.Key
	var place *place
	leaveLine := func() {
		if place != nil {
			room.leaveLine(key, place, true)
		}
	}
	defer func() { leaveLine() }()

	for {
		at := Decision{Checks: gates, Results: w.limiter.store.Do(store.Take, gates)}
		shut, answered := at.Fired(), time.Now()
		if shut < 0 {
			if _, hold := at.longestHold(-1); hold > 0 {
				time.Sleep(hold.Duration())
			}
			return
		}
		wait := at.Results[shut].Wait
		if !w.sit(gates[shut].Key) {
			w.turnAway(w.firstHolder(), wait)
			return
		}
		if place == nil || key != gates[shut].Key {
			leaveLine()
			key, place = gates[shut].Key, room.lineUp(gates[shut].Key)
			if w.await(place.called, nil) == interrupted {
				break
			}
		}
		if w.await(nil, time.After(time.Until(answered.Add(wait.Duration())))) == interrupted {
			break
		}
	}
	w.stopWaiting(w.firstHolder(), algorithms.Second)
}

// firstHolder is the check to blame when a gate cannot be waited for.
func (w *waiter) firstHolder() int {
	for i := range w.Checks {
		if mayHold(&w.Checks[i]) {
			return i
		}
	}
	return 0
}
