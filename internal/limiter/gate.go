package limiter

import (
	"slices"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// gateSlack is how far ahead a gate is booked. It absorbs the trip to the store.
const gateSlack = 5 * algorithms.Second / 1000

// Gate returns the gate of a leaky bucket's check.
//
// A request with several delays leaves after the longest, and so not at its turn in its
// other leaky buckets. Many such requests could leave together. So each bucket gets a
// gate: a second bucket of the same rate, with next to no queue, in which the request
// reserves at the moment of leaving. It leaves when all its gates are open.
//
// A request that passes gates more than once gives each time another stage.
func Gate(bucket store.Check, stage int) store.Check {
	zone, limit := *bucket.Zone, *bucket.Limit
	zone.Name += "\x00gate"
	limit.MaxWait = gateSlack
	gate := store.Check{Zone: &zone, Key: bucket.Key, Limit: &limit, Cost: bucket.Cost}
	gate.Key[0] += byte(1 + stage)
	return gate
}

// awaitGates lets requests line up at the gate that keeps them out the longest. The
// buckets have admitted no more than the gates let through, so the lines end.
func (a *admission) awaitGates(gates []store.Check) {
	lines := &a.waiter.Queue.lines
	var key store.Key
	var position *position
	leaveLine := func() {
		if position != nil {
			lines.leave(key, position)
		}
	}
	defer leaveLine()

	for {
		atGates := Reservation{Results: a.waiter.store.Reserve(gates)}
		shut, answered := atGates.Blocker(), a.now()
		if shut == nil {
			if slack := atGates.Delay(); slack > 0 {
				wait{deadline: answered.Add(slack.Duration())}.on(a.waiter.clock)
			}
			return
		}
		if !a.enterQueue(shut.Key) {
			a.turnAway(a.blamedForGates(), shut.Wait)
			return
		}
		if position == nil || key != shut.Key {
			leaveLine()
			key = shut.Key
			position = lines.join(key)
			if a.await(position.called, time.Time{}) == interrupted {
				break
			}
		}
		if a.await(nil, answered.Add(shut.Wait.Duration())) == interrupted {
			break
		}
	}
	a.giveUp(a.blamedForGates(), algorithms.Second)
}

// blamedForGates is the result in whose name a request is refused if it cannot wait for a gate.
func (a *admission) blamedForGates() *store.Result {
	return &a.Results[max(0, slices.IndexFunc(a.checks, mayDelay))]
}
