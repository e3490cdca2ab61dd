// Package limiter sees a request through its limits: the charge, the waits, the
// refund and the slots. It knows nothing of HTTP.
package limiter

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// patience is how long a request waits for the outcome of attempts in flight.
const patience = 5 * time.Second

// A Limiter decides requests in one store.
type Limiter struct {
	store  store.Store
	room   *Room
	leases *leases

	users   atomic.Int64
	retired atomic.Bool
	close   func()
}

// New returns a limiter that holds requests in room. It calls closeStore once
// it has been retired and its last request has ended.
func New(s store.Store, room *Room, closeStore func()) *Limiter {
	l := &Limiter{store: s, room: room, leases: newLeases(s)}
	l.close = sync.OnceFunc(func() {
		l.leases.close()
		closeStore()
	})
	return l
}

// Retire does not wait: a WebSocket may keep its slot for days.
func (l *Limiter) Retire() {
	l.retired.Store(true)
	if l.users.Load() == 0 {
		l.close()
	}
}

// Decide charges all checks or none, and returns when the request may go on or
// has been turned away. The caller must End the decision.
func (l *Limiter) Decide(ctx context.Context, checks []store.Check) Decision {
	l.users.Add(1)
	d := Decision{Checks: checks, limiter: l}
	mayWait := false
	for i := range checks {
		check := &checks[i]
		if check.Limit.Algorithm.Leased {
			check.Cost, check.Ticket = 1, algorithms.Ticket(1+rand.Int64N(1<<52))
		}
		delays := len(check.Limit.Delays) > 0 && !check.Dry
		check.Patient = delays && check.Limit.Provisional
		mayWait = mayWait || delays || check.Limit.Algorithm.Queues && !check.Dry
	}
	if mayWait && l.room.full() && d.wouldWait() {
		return d
	}

	d.ask(store.Take)
	if d.busyAt() >= 0 {
		d.awaitOutcomes(ctx)
	}
	if d.Admitted() {
		d.slots, d.attempts = l.leases.hold(d.Checks, d.Results, isLeased), l.leases.hold(d.Checks, d.Results, isProvisional)
		d.awaitTurn(ctx)
	}
	return d
}
