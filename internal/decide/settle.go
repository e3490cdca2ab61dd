package decide

import (
	"net/http"

	"github.com/caddysluice/caddy-sluice/internal/request/hangup"
	"github.com/caddysluice/caddy-sluice/store"
)

// StatusHungUp is Caddy's word for a client that left.
const StatusHungUp = 499

// Forward is called before an admitted request goes on. One whose reservation depends on
// its status goes on without its client, until that is known.
func (o *Outcome) Forward() {
	if unsettled := o.Unsettled(); unsettled != nil {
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

// StatusKnown settles what was pending. It is called once, just before the status goes out.
func (o *Outcome) StatusKnown(status int) {
	o.status = status
	o.settleByStatus()
	if o.grace != nil {
		o.grace.StatusKnown()
	}
}

// settleByStatus keeps the reservations of the zones that count the status.
func (o *Outcome) settleByStatus() {
	o.Settle(func(result *store.Result) bool {
		zone := o.answerOf(result).Zone
		clientLeft := o.Trail.client.Err() != nil
		gotNoAnswer := clientLeft && (o.status == StatusHungUp || o.status == http.StatusBadGateway)
		switch {
		case o.Trail.wasAbandoned():
			return false // it never reached the backend, so it has tried nothing
		case gotNoAnswer && o.grace != nil && o.grace.Denied():
			return true // its answer could not be waited for, and might have been any
		case gotNoAnswer:
			return zone.Counts(http.StatusOK) // its work may have been done, and nobody learnt of a failure
		}
		return zone.Counts(o.status)
	})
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
