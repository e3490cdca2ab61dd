package limiter

import (
	"context"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// pollInterval is how soon an outcome on another node is noticed.
const pollInterval = 50 * time.Millisecond

// longestHold returns the check that holds the request the longest, or -1.
func (d *Decision) longestHold() (index int, hold algorithms.Micros) {
	index = -1
	for i := range d.Checks {
		if h := d.Hold(i); h > hold && !d.Checks[i].Dry {
			index, hold = i, h
		}
	}
	return index, hold
}

// wouldWait refuses, without a charge, a request that a full room cannot hold.
func (d *Decision) wouldWait() bool {
	d.ask(store.Peek)
	i, hold := d.longestHold()
	if i < 0 || !d.Admitted() {
		return false
	}
	d.turnAway(i, hold)
	return true
}

func (d *Decision) turnAway(i int, retry algorithms.Micros) {
	store.Undo(d.limiter.store, d.Checks, d.Results)
	d.Results[i].Verdict, d.Results[i].Wait, d.NoRoom = algorithms.Refused, retry, true
}

// awaitTurn waits once, for the longest hold of all checks.
func (d *Decision) awaitTurn(ctx context.Context) {
	i, hold := d.longestHold()
	if i < 0 {
		return
	}
	room := d.limiter.room
	if !room.enter() {
		d.turnAway(i, hold)
		return
	}
	defer room.leave()

	turn := time.NewTimer(hold.Duration())
	defer turn.Stop()
	select {
	case <-turn.C:
		d.Waited = hold.Duration()
	case <-ctx.Done():
		d.Abandoned = true
	case <-room.closed:
		d.turnAway(i, hold)
	}
}

// busyAt returns a check that is busy if nothing else stops the request, or -1.
func (d *Decision) busyAt() int {
	busy := -1
	for i := range d.Results {
		if !d.Results[i].Blocks(&d.Checks[i]) {
			continue
		}
		if d.Results[i].Verdict != algorithms.Busy {
			return -1
		}
		busy = i
	}
	return busy
}

// awaitOutcomes asks again as attempts in flight end. Requests for one key line
// up and only the first asks, so a crowd costs the store no more than one does.
func (d *Decision) awaitOutcomes(ctx context.Context) {
	room := d.limiter.room
	if !room.enter() {
		d.NoRoom = true
		return
	}
	defer room.leave()
	place := room.lineUp(d.Checks[d.busyAt()].Key)
	defer place.leave()

	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	var poll <-chan time.Time
	for d.busyAt() >= 0 {
		select {
		case <-place.called:
		case <-poll:
		case <-timeout.C:
			for i := range d.Checks {
				d.Checks[i].Patient = false
			}
			d.ask(store.Take)
			return
		case <-ctx.Done():
			d.Abandoned = true
			return
		case <-room.closed:
			d.NoRoom = true
			return
		}
		d.ask(store.Take)
		poll = time.After(pollInterval)
	}
}
