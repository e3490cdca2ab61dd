package decide

import (
	"net/http"

	"github.com/caddysluice/caddy-sluice/internal/meter"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/request/hangup"
	"github.com/caddysluice/caddy-sluice/store"
)

// Forward is called before an admitted request goes on, and starts its meters. One whose
// cost shows with its status goes on without its client, until that is known.
func (o *Outcome) Forward() {
	if o.Demand.Policy.HasMeters {
		o.Meters = meter.Start(meter.Exchange{
			Demand: o.Demand, Reservation: &o.Reservation, Client: o.Trail.client, Now: o.waiter.Now, HeldUntil: o.Trail.heldUntil,
		})
	}
	if unsettled := o.awaitingStatus(); unsettled != nil {
		r, queue := o.Demand.Request, o.waiter.Queue
		key, subscriber := unsettled.Key, r.Subscriber()
		o.grace = hangup.Begin(r.Request, func() func() { return queue.Enter(key, subscriber) }, queue.Closed())
		o.Trail.outlivesClient = true
	}
	if !o.Trail.outlivesClient {
		return
	}
	// It is we who keep such a request going, so its client's slots do not pay for that.
	for _, each := range o.Trail.outcomes {
		if !each.returned {
			each.FreeSlotsAfter(o.Trail.client)
		}
	}
}

// awaitingStatus returns an enforced result that the status will settle, or nil.
func (o *Outcome) awaitingStatus() *store.Result {
	for i := 0; i < len(o.Results) && o.MayBeUnsettled(); i++ {
		if zone := o.Demand.Origins[i].Zone; o.IsUnsettled(i) && !zone.DryRun && zone.SettlesAtStatus() {
			return &o.Results[i]
		}
	}
	return nil
}

// StatusKnown settles what was pending, unless its meter goes on. It is called once, just
// before the status goes out.
func (o *Outcome) StatusKnown(status int) {
	o.status = status
	o.Settle(o.amountOf)
	if o.grace != nil {
		o.grace.StatusKnown()
	}
}

func (o *Outcome) amountOf(i int) (amount int64, known bool) {
	switch zone, reserved := o.Demand.Origins[i].Zone, o.Results[i].Cost; {
	case !o.countsIn(zone):
		return 0, true
	case zone.Limit.Metered:
		return o.Meters.Amount(zone, reserved)
	default:
		return reserved, true
	}
}

func (o *Outcome) countsIn(zone *policy.Zone) bool {
	switch gotNoAnswer := hangup.GotNoAnswer(o.Trail.client, o.status); {
	case o.Trail.wasAbandoned():
		return false // it never reached the backend, so it has tried nothing
	case gotNoAnswer && o.grace != nil && o.grace.Denied():
		return true // its answer could not be waited for, and might have been any
	case gotNoAnswer:
		return zone.Counts(http.StatusOK) // its work may have been done, and nobody learnt of a failure
	}
	return zone.Counts(o.status)
}

// Returned notes that the handler is done with the response. After an error, an error route may follow.
func (o *Outcome) Returned(err error) { o.returned, o.answered = true, err == nil }

// End runs last, also after a panic. It frees the request's slots, and keeps what is still
// pending for want of a status. Nothing of the outcome may be used after it.
func (o *Outcome) End() {
	o.ended = true
	if o.late != nil {
		o.endLate()
	}
	if o.grace != nil {
		o.grace.End()
	}
	o.Reservation.End()
	o.Demand.Request.Release()
	if o.outermost {
		o.Trail.recycle()
	}
}
