package limiter

import (
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

const (
	// pollInterval is how soon a settlement on another node is noticed.
	pollInterval = 50 * time.Millisecond
	// longPatience is how long requests wait for pending reservations, in a line that
	// does not move.
	longPatience = 30 * time.Second
	// shortPatience is how long one waits for them in the hope of being spared a delay,
	// or if it may itself be what they wait for.
	shortPatience = 5 * time.Second
)

// awaitPending reserves again as pending reservations are settled, for as long as its line moves.
func (a *admission) awaitPending() {
	lines, key, began := &a.waiter.Queue.lines, a.onlyBusy().Key, a.now()
	if !a.enterQueue(key) {
		a.CouldNotWait = true
		return
	}
	position := lines.join(key)
	defer lines.leave(key, position)

	// Until it is first in line, a request asks only when a patience ends.
	isFirst, nextLook := false, began.Add(shortPatience)
	for a.onlyBusy() != nil {
		woken := a.await(position.called, nextLook)
		if woken == interrupted {
			a.CouldNotWait = !a.Abandoned
			return
		}
		now := a.now()
		isFirst = isFirst || woken == called
		acceptsDelay := now.Sub(began) >= shortPatience && a.setAwaitsPending(false)
		left := a.patience() - min(now.Sub(began), now.Sub(lines.lastMove(position)))
		if isFirst || acceptsDelay || left <= 0 {
			a.reserve()
		}
		if left <= 0 {
			break
		}
		nextLook = a.now().Add(min(left, shortPatience))
		if isFirst {
			nextLook = a.now().Add(pollInterval)
		}
	}
	if a.Admitted() {
		lines.noteMove(position, a.now())
	}
}

func (a *admission) patience() time.Duration {
	if a.client.BlocksOthers() {
		return shortPatience
	}
	return longPatience
}

// setAwaitsPending says whether the request would rather wait for pending reservations
// than take the delay that they cause. It reports whether that changed any check.
func (a *admission) setAwaitsPending(awaits bool) (changed bool) {
	for i := range a.checks {
		check := &a.checks[i]
		pendingMayDelay := check.Limit.Reserves == algorithms.Pending && mayDelay(*check)
		if pendingMayDelay && check.Limit.AwaitsPending != awaits {
			limit := *check.Limit // the original is shared with other requests
			limit.AwaitsPending = awaits
			check.Limit = &limit
			changed = true
		}
	}
	return changed
}
