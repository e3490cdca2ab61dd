package sandbox

import (
	"slices"

	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/store"
)

// A Witness tells each request's trial what one handler makes of it.
type Witness struct {
	zones []*Zone // by Index
}

// A Claim is what a zone asks of one key.
type Claim struct {
	Zone *Zone
	store.Check
	// Name is good only during the call that gets it.
	Name key.Name
	// Role is the listed one that has picked the limit, if any. HasOwnLimit is set if a placeholder has given it.
	Role        string
	HasOwnLimit bool
}

// Spared implements policy.Witness. A reason holds only if the request has what was read to find it.
func (w *Witness) Spared(r *request.Request, spared *policy.Zone, reason policy.Reason) {
	v, zone := visitOf(r.Request), w.zones[spared.Index]
	var read reads
	switch reason {
	case policy.HandlerDoesNotMatch:
		read = zone.handlerReads
	case policy.AsksUsage, policy.Exempt:
		read = zone.exemptReads
	case policy.ZoneDoesNotMatch:
		read = zone.zoneReads
	case policy.CostsNothing:
		read = zone.costReads
	}
	if lack, lacks := v.firstLack(read); lacks {
		v.trial.NotJudged(zone, lack)
	} else {
		v.trial.Spared(zone, reason)
	}
}

// Knows implements policy.Witness.
func (w *Witness) Knows(r *request.Request, applying *policy.Zone) bool {
	v, zone := visitOf(r.Request), w.zones[applying.Index]
	lack, lacks := v.firstLack(zone.exemptReads, zone.zoneReads, zone.costReads, zone.meterReads)
	if !lacks {
		lack, lacks = v.firstLackOfKey(r, zone)
	}
	if !lacks {
		lack, lacks = v.firstLack(zone.termReads)
	}
	if lacks {
		v.trial.NotJudged(zone, lack)
	}
	return !lacks
}

// firstLackOfKey stops at the first template that has all its values, since those after it do not matter.
func (v *Visit) firstLackOfKey(r *request.Request, zone *Zone) (_ Lack, lacks bool) {
	isEmpty := func(p *key.Placeholder) bool { return r.Placeholder(p.Name) == "" }
	for i, inputs := range zone.templateReads {
		if lack, lacks := v.firstLack(inputs); lacks {
			return lack, true
		}
		isLast := i == len(zone.templateReads)-1
		if isLast || !slices.ContainsFunc(zone.Keys.Templates[i].Placeholders, isEmpty) {
			break
		}
	}
	return Lack{}, false
}

// Asks implements policy.Witness.
func (w *Witness) Asks(r *request.Request, origin policy.Origin, check store.Check) bool {
	zone := w.zones[origin.Zone.Index]
	claim := Claim{Zone: zone, Check: check, Name: origin.Name}
	if zone.RoleSource != nil {
		claim.Role, _ = zone.RoleAmong(r.Placeholder(zone.RoleSource.Name))
	}
	if zone.EventsSource != nil {
		if text := r.Placeholder(zone.EventsSource.Name); text != "" {
			_, claim.HasOwnLimit = zone.EventsIn(text)
		}
	}
	return visitOf(r.Request).trial.Asks(claim)
}

// Report is called once for each outcome, as a server's observer is.
func (w *Witness) Report(o *decide.Outcome) {
	v := visitOf(o.Demand.Request.Request)
	for _, invalid := range o.Demand.Invalid {
		v.trial.Unreadable(w.zones[invalid.Zone.Index], invalid.Cause)
	}
	for answer, effect := range o.Effects {
		v.trial.Decided(w.zones[answer.Zone.Index], answer, effect)
	}
	v.Held += o.Held
	v.IsStopped = v.IsStopped || o.Refusal != nil || o.Err != nil
	if o.Refusal != nil && v.RefusedBy == nil {
		v.RefusedBy = w.zones[o.Refusal.Zone.Index]
	}
}

// ReportSettled has nothing to add.
func (*Witness) ReportSettled(*decide.Outcome) {}

var _ policy.Witness = (*Witness)(nil)
