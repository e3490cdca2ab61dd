// Package limiter sees a request through its limits: the charge, the waits, the
// refund and the slots. It knows nothing of HTTP.
package limiter

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A Client is who a request is held for.
type Client interface {
	// Address is whose share of the room the request takes.
	Address() netip.Addr
	// Hold is called when the request begins to wait, and end when it has done.
	Hold() (end func())
	// BlocksOthers reports whether holding it may keep attempts in flight from ending.
	BlocksOthers() bool
}

// A Limiter decides requests in one store.
type Limiter struct {
	store  store.Store
	room   *Room
	leases *leases
	queues queues

	users   atomic.Int64
	retired atomic.Bool
	close   func()
}

// New returns a limiter that holds requests in room. It calls closeStore once
// it has been retired and its last request has ended.
func New(s store.Store, room *Room, closeStore func()) *Limiter {
	l := &Limiter{store: s, room: room, leases: newLeases(s), queues: queues{store: s, byID: map[queueID]*queue{}}}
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
// has been turned away. It goes on only through its gates, if it has any. The
// caller must End the decision.
func (l *Limiter) Decide(ctx context.Context, client Client, checks, gates []store.Check) Decision {
	w := waiter{Decision: l.begin(checks), ctx: ctx, client: client}
	if w.findsNoSeat() {
		return w.Decision
	}
	w.take()
	if w.busyAt() >= 0 {
		w.awaitOutcomes()
	}
	if w.Admitted() {
		w.keepAlive()
		w.awaitTurn()
	}
	if len(gates) > 0 && w.Admitted() {
		w.passGates(gates)
	}
	w.getUp()
	return w.Decision
}

// Charge is Decide for a request that will get an error anyway, and so never waits.
func (l *Limiter) Charge(checks []store.Check) Decision {
	d := l.begin(checks)
	d.acceptDelays()
	d.ask(store.Take)
	d.keepAlive()
	return d
}

// Ask finds out whether some of a request's checks refuse it, before the rest are
// known. It charges nothing. If they do, the caller must End the decision.
func (l *Limiter) Ask(checks []store.Check) (d Decision, refused bool) {
	d = l.begin(checks)
	d.ask(store.Knock)
	if refused = d.Refused(); !refused {
		d.End()
	}
	return d, refused
}

func (l *Limiter) begin(checks []store.Check) Decision {
	l.users.Add(1)
	for i := range checks {
		check := &checks[i]
		if check.Limit.Algorithm.Leased {
			check.Cost, check.Ticket = 1, algorithms.Ticket(1+rand.Int64N(1<<52))
		}
		check.Patient = len(check.Limit.Delays) > 0 && check.Limit.Provisional && !check.Dry
	}
	return Decision{Checks: checks, limiter: l}
}
