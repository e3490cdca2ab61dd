package limiter

import (
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// reserveBeside reserves the checks that have no spare turn, and answers the others with theirs.
func (a *admission) reserveBeside(spares map[int]*turn) {
	s, turns := a.waiter.store, &a.waiter.turns
	a.At, a.Results = a.now(), store.ResultsFor(a.checks)
	store.Fill(a.Results, s.Reserve, a.checks, func(i int) bool { return spares[i] == nil })
	admitted := a.Admitted()
	for i, spare := range spares {
		wait := max(0, algorithms.MicrosOf(spare.at.Sub(a.now())))
		result := spare.result
		result.Check, result.Reserved = a.checks[i], admitted
		result.Reset = max(0, result.Reset-result.Wait+wait)
		result.Wait = wait
		a.Results[i] = result
		if !admitted {
			turns.putBack(*spare)
		}
	}
}

// awaitDelay waits once, for the longest delay of all zones.
func (a *admission) awaitDelay() {
	slowest, delay := a.slowest(nil)
	if slowest == nil {
		return
	}
	began, rest := a.now(), delay
	if !a.enterQueue(slowest.Key) {
		a.turnAway(slowest, delay)
		return
	}
	if slowest.Limit.Algorithm.Queues {
		if !a.awaitTurn(turn{began.Add(delay.Duration()), *slowest}) {
			a.giveUp(slowest, delay)
			return
		}
		_, rest = a.slowest(slowest) // an earlier turn may have come before the other delays end
	}
	if rest > 0 && a.await(nil, began.Add(rest.Duration())) == interrupted {
		a.giveUp(slowest, delay)
	}
}

// awaitTurn reports whether the request got a turn: the booked one or an earlier.
func (a *admission) awaitTurn(booked turn) bool {
	turns, id := &a.waiter.turns, bucketOf(&booked.result.Check)
	position := turns.join(booked)
	var due time.Time // unknown until the request is first in line
	for {
		woken := a.await(position.called, due)
		if woken != called {
			turns.leave(id, position, woken == timeUp)
			return woken == timeUp
		}
		due = turns.next(id)
	}
}
