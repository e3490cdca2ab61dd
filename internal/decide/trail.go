package decide

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/store"
)

// trailName is how one handler finds those before it. No template can name this
// placeholder, for its brace.
const trailName = "}rate_limit"

// A Trail is the outcomes of all handlers that have asked a store about one request, in order.
type Trail struct {
	outcomes []*Outcome
	// awaitingBody has the outcomes that have left dry runs for later, outermost first.
	awaitingBody []*Outcome
	// stoppedBy names the dry runs that would not have let the request go on.
	stoppedBy []string
	// client ends when the client leaves, which the request's own context may not.
	client         context.Context
	outlivesClient bool
	// disguised is the status of a rejection that goes out as a 200.
	disguised int

	// past and paid are what is left of the outcomes that have been recycled.
	past summary
	paid []payment

	// These spare the usual request two allocations.
	fewOutcomes [1]*Outcome
	fewPayments [1]payment
}

// TrailOf returns the request's trail. The first call starts it, and gives the request
// its placeholders.
func TrailOf(r *request.Request) *Trail {
	repl := r.Replacer()
	if found, ok := repl.Get(trailName); ok {
		return found.(*Trail)
	}
	t := &Trail{client: r.Context()}
	t.outcomes, t.paid = t.fewOutcomes[:0], t.fewPayments[:0]
	repl.Map(t.placeholder)
	return t
}

// add keeps an outcome only if it has asked a store.
func (t *Trail) add(o *Outcome) {
	for _, invalid := range o.Demand.Invalid {
		if invalid.Zone.DryRun {
			t.stoppedBy = append(t.stoppedBy, invalid.Zone.Name)
		}
	}
	for i := range o.Demand.Bans {
		if zone := o.Demand.Bans[i].Zone; zone.DryRun {
			t.stoppedBy = append(t.stoppedBy, zone.Name)
		}
	}
	for i := range o.Results {
		if result := &o.Results[i]; result.Zone.DryRun && (result.Verdict != algorithms.Allowed || result.Err != nil) {
			t.stoppedBy = append(t.stoppedBy, result.Zone.Name)
		}
	}
	if len(o.Results) > 0 {
		o.outermost = len(t.running()) == 0
		t.outcomes = append(t.outcomes, o)
	}
}

// running returns the outcomes since the last handler that has returned.
func (t *Trail) running() []*Outcome {
	first := len(t.outcomes)
	for first > 0 && !t.outcomes[first-1].returned {
		first--
	}
	return t.outcomes[first:]
}

func (t *Trail) wasAbandoned() bool {
	return slices.ContainsFunc(t.outcomes, func(o *Outcome) bool { return o.Abandoned })
}

// heldUntil is when the latest handler let the request go on, or turned it away.
func (t *Trail) heldUntil() time.Time {
	if len(t.outcomes) == 0 {
		return time.Time{}
	}
	latest := t.outcomes[len(t.outcomes)-1]
	return latest.At.Add(latest.Waited)
}

// Held is how long all handlers have made the request wait.
func (t *Trail) Held() (held time.Duration) {
	for _, o := range t.outcomes {
		held += o.Held
	}
	return held
}

// Disguise notes that a rejection with this status goes out as a 200, as gRPC wants it.
func (t *Trail) Disguise(status int) { t.disguised = status }

// RealStatus is the one that zones go by, so that a client's protocol does not change what it pays.
func (t *Trail) RealStatus(sent int) int { return cmp.Or(t.disguised, sent) }

// HangUpCause is why the client's connection has ended, or nil.
func (t *Trail) HangUpCause() error { return t.client.Err() }

// WouldHaveStopped implements policy.Payments.
func (t *Trail) WouldHaveStopped(zone string) bool { return slices.Contains(t.stoppedBy, zone) }

// Paid implements policy.Payments.
func (t *Trail) Paid(key store.Key) (cost int64) {
	for _, paid := range t.paid {
		if paid.key == key {
			cost += paid.cost
		}
	}
	for _, o := range t.outcomes {
		for i := range o.Results {
			result := &o.Results[i]
			freed := o.ended && result.Limit.Reserves == algorithms.Slot
			if result.Key == key && result.Reserved && !freed {
				cost += result.Cost
			}
		}
	}
	return cost
}

// gatesFor returns a gate for each of the request's leaky buckets, in the demand or on
// the trail, if another delay could spoil their spacing.
func (t *Trail) gatesFor(d *policy.Demand) (gates []store.Check) {
	if d.Policy.DelayingZones == 0 {
		return nil
	}
	buckets := appendBuckets(nil, d.Checks)
	own, stage := len(buckets), 0
	for _, earlier := range slices.Backward(t.running()) {
		buckets = appendBuckets(buckets, earlier.Demand.Checks)
		if earlier.passedGates {
			stage++
		}
	}
	if hasOneDelay := d.Policy.DelayingZones == 1 && len(buckets) == own && own <= 1; hasOneDelay {
		return nil
	}
	for _, bucket := range buckets {
		gate := limiter.Gate(bucket, stage)
		if !slices.ContainsFunc(gates, func(other store.Check) bool { return other.Key == gate.Key }) {
			gates = append(gates, gate)
		}
	}
	return gates
}

func appendBuckets(buckets, checks []store.Check) []store.Check {
	for _, check := range checks {
		if limiter.TakesTurn(check) {
			buckets = append(buckets, check)
		}
	}
	return buckets
}
