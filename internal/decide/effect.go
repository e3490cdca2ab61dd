package decide

import (
	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/store"
)

// An Effect is what one zone did to one request. Metrics call it the outcome.
type Effect int

// The effects go from the mildest to the one that matters most.
const (
	Allowed Effect = iota
	Delayed
	DryRunDelayed
	DryRunRefused
	Invalid
	Unavailable
	Refused
	EffectCount
)

func (e Effect) String() string {
	return [EffectCount]string{"allowed", "delayed", "dry_run_delayed", "dry_run_refused", "invalid", "unavailable", "refused"}[e]
}

// EffectOfInvalid is that of a zone in which a request has no readable key.
func EffectOfInvalid(zone *policy.Zone) Effect {
	if zone.DryRun {
		return DryRunRefused
	}
	return Invalid
}

// Effects yields each zone once, with the gravest of its answers. It leaves out a zone
// that would have let through what another one refused.
func (o *Outcome) Effects(yield func(Answer, Effect) bool) {
	wasAdmitted, origins := o.Admitted() || o.Abandoned, o.Demand.Origins
	for i := 0; i < len(o.Results); {
		gravest, effect := i, effectOf(&o.Results[i])
		for i++; i < len(o.Results) && origins[i].Zone == origins[gravest].Zone; i++ {
			if other := effectOf(&o.Results[i]); other > effect {
				gravest, effect = i, other
			}
		}
		answer := Answer{&origins[gravest], &o.Results[gravest]}
		if effect == Allowed && o.Queued && answer.Result.Limit.QueuesForSlots() {
			effect = Delayed
		}
		if (wasAdmitted || effect >= DryRunRefused) && !yield(answer, effect) {
			return
		}
	}
}

// Gravest returns the zone that has done most to the request, the first of equals, or nil if none applied.
func (o *Outcome) Gravest() (zone *policy.Zone, gravest Effect) {
	if o.Refusal != nil {
		return o.Refusal.Zone, effectOf(o.Refusal.Result)
	}
	consider := func(z *policy.Zone, effect Effect) {
		if zone == nil || effect > gravest {
			zone, gravest = z, effect
		}
	}
	for _, invalid := range o.Demand.Invalid {
		consider(invalid.Zone, EffectOfInvalid(invalid.Zone))
	}
	for i := range o.Demand.Bans {
		if banned := o.Demand.Bans[i].Zone; banned.DryRun {
			consider(banned, DryRunRefused)
		}
	}
	for answer, effect := range o.Effects {
		consider(answer.Zone, effect)
	}
	return zone, gravest
}

func effectOf(result *store.Result) Effect {
	switch dry := result.Zone.DryRun; {
	case result.Err != nil:
		return Unavailable
	case result.Verdict == algorithms.Allowed && result.Delay() == 0:
		return Allowed
	case result.Verdict == algorithms.Allowed && !dry:
		return Delayed
	case !dry:
		return Refused
	case result.Verdict == algorithms.Allowed || result.Verdict == algorithms.Busy || result.Ban == 0 && result.Limit.QueuesForSlots():
		return DryRunDelayed // it would have waited for the pending reservations, or for a slot
	}
	return DryRunRefused
}
