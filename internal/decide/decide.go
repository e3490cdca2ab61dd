// Package decide takes a request's demand to the limiter, in the light of what earlier
// handlers have decided. The result is one Outcome, which responses and logs are made from.
package decide

import (
	"math/rand/v2"
	"net/netip"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/store"
)

// Request reserves a demand, and returns when the request may go on or has been turned
// away. The caller must End the outcome.
func Request(waiter *limiter.Waiter, demand *policy.Demand, trail *Trail) *Outcome {
	o := outcomes.Get().(*Outcome)
	o.Demand, o.Trail, o.waiter = demand, trail, waiter
	if demand.Err != nil {
		o.Err = demand.Err
		return o
	}
	if demand.AsksUsage {
		o.findUsage()
		return o
	}
	o.reserve()

	if unreadable := demand.Unreadable(); unreadable != nil && !o.Refused() {
		o.Err = unreadable
	} else if !o.Admitted() && !o.Abandoned {
		o.refusal, o.Refusal = o.findRefusal(), &o.refusal
	}
	trail.add(o)
	return o
}

// reserve asks the zones that need no body before it reads one. They are paid even if
// the body is unreadable, or a flood of bad bodies would be free.
func (o *Outcome) reserve() {
	d := o.Demand
	if o.isBanned() {
		return
	}
	if d.Unreadable() == nil {
		if d.EnforcesBody() && len(d.Checks) > 0 {
			judged := o.waiter.Judge(d.Checks)
			if judged.Refused() {
				o.Reservation = judged
				return
			}
			judged.End()
		}
		if o.awaitsBody = d.ReadBody(); o.awaitsBody {
			o.Trail.awaitingBody = append(o.Trail.awaitingBody, o)
		}
	}

	switch {
	case o.isBanned() || len(d.Checks) == 0:
	case d.Unreadable() != nil:
		o.Reservation = o.waiter.Reserve(d.Checks) // it gets an error anyway, so it need not wait
	default:
		gates := o.Trail.gatesFor(d)
		o.passedGates = len(gates) > 0
		o.waiter.Admit(o.Trail.client, client{d}, d.Checks, gates, &o.Reservation)
		if o.Banned {
			o.Reservation.End()
			o.isBanned()
		}
	}
}

// A client is a demand as a limiter sees it.
type client struct{ *policy.Demand }

func (c client) Subscriber() netip.Addr { return c.Request.Subscriber() }
func (c client) Pause() (resume func()) { return c.Request.Pause() }
func (c client) BlocksOthers() bool     { return c.Request.BlocksOthers() }

// isBanned refuses a request that an operator has banned. It is asked again once the body has given its keys.
func (o *Outcome) isBanned() bool {
	left := o.Demand.NarrowToBan()
	if left > 0 {
		o.Reservation = o.waiter.Ban(o.Demand.Checks, left)
	}
	return left > 0
}

// findRefusal runs before the outcome is on its trail.
func (o *Outcome) findRefusal() Refusal {
	blocker := o.Blocker()
	switch {
	case blocker == nil:
		return o.refusalBy(o.Failure(), algorithms.Second)
	case blocker.Verdict == algorithms.TooCostly:
		return o.refusalBy(blocker, 0)
	}
	wait := max(blocker.RetryAfter(), 1)
	// An earlier handler may have let this request spend the last of its quota.
	for _, earlier := range o.Trail.outcomes {
		wait = max(wait, earlier.NextWait())
	}
	return o.refusalBy(blocker, wait)
}

func (o *Outcome) refusalBy(result *store.Result, wait algorithms.Micros) Refusal {
	jitter := algorithms.Micros(float64(wait) * o.Demand.Policy.Options.Jitter * rand.Float64())
	return Refusal{Answer: o.answerOf(result), RetryAfter: wait + jitter, Jitter: jitter}
}
