package limiter

import (
	"context"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

const (
	// pollInterval is how soon an outcome on another node is noticed.
	pollInterval = 50 * time.Millisecond
	// patience is how long requests wait for attempts in flight, in a line that
	// does not move.
	patience = 30 * time.Second
	// delayPatience is how long one waits for them in the hope of being spared a delay,
	// or if it may itself be what they wait for.
	delayPatience = 5 * time.Second
)

// A waiter sees one decision through its waits, on one seat of the room.
type waiter struct {
	Decision
	ctx    context.Context
	client Client

	seat    seat
	endHold func() // set while it has the seat
}

func mayHold(check *store.Check) bool { return !check.Dry && check.Limit.MayHold() }

func (w *waiter) sit(key store.Key) bool {
	if w.endHold != nil {
		return true
	}
	if w.seat = (seat{key, w.client.Address()}); !w.limiter.room.enter(w.seat) {
		return false
	}
	w.endHold = w.client.Hold()
	return true
}

func (w *waiter) getUp() {
	if w.endHold != nil {
		w.limiter.room.leave(w.seat)
		w.endHold()
		w.Waited = time.Since(w.At)
	}
}

type wakeUp int

const (
	called wakeUp = iota
	timeUp
	interrupted // the client has left, or the room is closed
)

func (w *waiter) await(call <-chan struct{}, timer <-chan time.Time) wakeUp {
	select {
	case <-call:
		return called
	case <-timer:
		return timeUp
	case <-w.ctx.Done():
		w.Abandoned = true
	case <-w.limiter.room.closed:
	}
	return interrupted
}

// stopWaiting follows an interrupted wait for check i.
func (w *waiter) stopWaiting(i int, retry algorithms.Micros) {
	if !w.Abandoned {
		w.turnAway(i, retry)
	}
}

func (d *Decision) turnAway(i int, retry algorithms.Micros) {
	store.Undo(d.limiter.store, d.Checks, d.Results)
	d.Results[i].Verdict, d.Results[i].Wait, d.NoRoom = algorithms.Refused, retry, true
}

// longestHold returns the check, other than except, that holds the request the
// longest, or -1.
func (d *Decision) longestHold(except int) (index int, hold algorithms.Micros) {
	index = -1
	for i := range d.Checks {
		if h := d.Hold(i); h > hold && !d.Checks[i].Dry && i != except {
			index, hold = i, h
		}
	}
	return index, hold
}

// findsNoSeat refuses, without a charge, a request that the room could not hold.
func (w *waiter) findsNoSeat() bool {
	room, seatless := w.limiter.room, false
	if !room.crowded() {
		return false
	}
	for i := range w.Checks {
		seatless = seatless || mayHold(&w.Checks[i]) && !room.hasSeat(seat{w.Checks[i].Key, w.client.Address()})
	}
	if !seatless {
		return false
	}
	w.ask(store.Peek)
	i, hold := w.longestHold(-1)
	if i < 0 || !w.Admitted() || room.hasSeat(seat{w.Checks[i].Key, w.client.Address()}) {
		return false
	}
	w.turnAway(i, hold)
	return true
}

// awaitTurn waits once, for the longest hold of all checks.
func (w *waiter) awaitTurn() {
	i, hold := w.longestHold(-1)
	if i < 0 {
		return
	}
	if !w.sit(w.Checks[i].Key) {
		w.turnAway(i, hold)
		return
	}
	began, rest := time.Now(), hold
	if w.Checks[i].Limit.Algorithm.Queues {
		if !w.awaitQueue(turn{began.Add(hold.Duration()), w.Checks[i], w.Results[i]}) {
			w.stopWaiting(i, hold)
			return
		}
		_, rest = w.longestHold(i) // it may have moved up, past its other holds
	}
	if rest > 0 && w.await(nil, time.After(time.Until(began.Add(rest.Duration())))) == interrupted {
		w.stopWaiting(i, hold)
	}
}

// awaitQueue reports whether the request got a turn: the booked one or an earlier.
func (w *waiter) awaitQueue(booked turn) bool {
	queues, id := &w.limiter.queues, queueOf(&booked.check)
	place := queues.join(booked)
	var due <-chan time.Time
	for {
		woken := w.await(place.called, due)
		if woken != called {
			queues.leave(id, place, woken == timeUp)
			return woken == timeUp
		}
		due = time.After(time.Until(queues.next(id)))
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

// awaitOutcomes asks again as attempts in flight end, for as long as its line moves.
func (w *waiter) awaitOutcomes() {
	room, key := w.limiter.room, w.Checks[w.busyAt()].Key
	if !w.sit(key) {
		w.NoRoom = true
		return
	}
	place, began := room.lineUp(key), time.Now()
	defer func() { room.leaveLine(key, place, w.Admitted()) }()

	// Until it is first in line, a request looks only when its patience ends.
	first, next := false, delayPatience
	for w.busyAt() >= 0 {
		woken := w.await(place.called, time.After(next))
		if woken == interrupted {
			w.NoRoom = !w.Abandoned
			return
		}
		first = first || woken == called
		wasPatient := time.Since(began) >= delayPatience && w.acceptDelays()
		most := patience
		if w.client.BlocksOthers() {
			most = delayPatience
		}
		left := most - min(time.Since(began), time.Since(room.lastMoved(place)))
		if first || wasPatient || left <= 0 {
			w.take()
		}
		if left <= 0 {
			return
		}
		if next = min(left, delayPatience); first {
			next = pollInterval
		}
	}
}

// acceptDelays reports whether any check had been hoping to be spared its delay.
func (d *Decision) acceptDelays() (hoped bool) {
	for i := range d.Checks {
		hoped = hoped || d.Checks[i].Patient
		d.Checks[i].Patient = false
	}
	return hoped
}
