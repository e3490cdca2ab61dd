// Package limiter sees a request through its limits: it reserves, waits, and settles.
// A Limiter decides and never waits, and a Waiter adds the waiting. Neither knows of
// HTTP, and the clock is an argument.
package limiter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A Limiter makes reservations in one store.
type Limiter struct {
	store   store.Store
	clock   Clock
	renewer *renewer
	// onSettled is told each key on which a pending reservation has been settled.
	onSettled func(store.Key)

	open    atomic.Int64 // reservations that have not ended
	retired atomic.Bool
	close   func()
}

// New returns a limiter that calls closeStore once it has been retired and its last
// reservation has ended.
func New(s store.Store, clock Clock, closeStore func()) *Limiter {
	l := &Limiter{store: s, clock: clock, renewer: newRenewer(s, clock), onSettled: func(store.Key) {}}
	l.close = sync.OnceFunc(func() {
		l.renewer.close()
		closeStore()
	})
	return l
}

// Retire does not wait: a WebSocket may keep its slot for days.
func (l *Limiter) Retire() {
	l.retired.Store(true)
	if l.open.Load() == 0 {
		l.close()
	}
}

// Reserve takes the cost of every check or of none, and returns at once. Whether to
// sit out the reservation's Delay is up to the caller, who must End it.
func (l *Limiter) Reserve(checks []store.Check) Reservation {
	r := l.begin(checks)
	r.ask(l.store.Reserve, checks)
	r.startRenewing()
	return r
}

// Judge finds out whether some of a request's checks refuse it, before the rest are
// known. It reserves nothing, but the caller must End what it returns.
func (l *Limiter) Judge(checks []store.Check) Reservation {
	r := l.begin(checks)
	r.ask(l.store.Judge, checks)
	return r
}

// Peek says where some keys stand, and changes nothing.
func (l *Limiter) Peek(checks []store.Check) store.Results {
	l.open.Add(1)
	defer l.end()
	return l.store.Peek(checks)
}

// Ban refuses a request for a span, and asks no store. The caller must End what it returns.
func (l *Limiter) Ban(checks []store.Check, span algorithms.Micros) Reservation {
	r := l.begin(checks)
	r.At, r.Results = l.clock.Now(), store.ResultsFor(checks)
	for i := range r.Results {
		r.Results[i].Result = algorithms.Result{Verdict: algorithms.Refused, Wait: span, Ban: span}
	}
	return r
}

// Now is the time by the limiter's clock.
func (l *Limiter) Now() time.Time { return l.clock.Now() }

// At calls f in a goroutine of its own once that clock shows t.
func (l *Limiter) At(t time.Time, f func()) { l.clock.At(t, f) }

// begin gives the checks their request's number.
func (l *Limiter) begin(checks []store.Check) Reservation {
	l.open.Add(1)
	request := store.RandomID()
	for i := range checks {
		checks[i].Request = request
	}
	return Reservation{limiter: l}
}

func (l *Limiter) end() {
	if l.open.Add(-1) == 0 && l.retired.Load() {
		go l.close()
	}
}
