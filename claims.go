package sluice

import (
	"cmp"
	"errors"
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/rejection"
	"github.com/caddysluice/caddy-sluice/internal/request/earlydata"
	"github.com/caddysluice/caddy-sluice/store"
)

// A claim is where a store.Check came from.
type claim struct {
	zone *Zone
	tier *tier
	cost int64
	key  *identity // only under log_key
}

// decide finds what the request owes each zone, and charges it. The zones that
// need no body are asked before one is read, and are paid even if it is unreadable.
func (p *passage) decide() error {
	if err := p.gatherClaims(); err != nil {
		return err
	}
	counts := p.handler.app.backend.limiter
	if len(p.bodyClaims) > 0 && p.unreadable == nil {
		enforced := slices.ContainsFunc(p.bodyClaims, func(c claim) bool { return !c.zone.DryRun })
		if enforced && len(p.checks) > 0 {
			if decision, refused := counts.Ask(p.checks); refused {
				p.record(decision)
				return nil
			}
		}
		if p.loadBody(!enforced) {
			p.gatherBodyClaims()
		} else {
			p.body.buffer.Keep()
		}
	}
	p.forgetBody()

	switch {
	case len(p.checks) == 0:
	case p.unreadable != nil:
		p.record(counts.Charge(p.checks))
	default:
		p.record(counts.Decide(p.trail.client, p, p.checks, p.gates()))
	}
	return nil
}

// decideLate judges the dry runs whose body was slow, now that it has passed.
func (p *passage) decideLate(status int) {
	late := p.handler.newPassage(p.ResponseWriter, &p.request, p.trail)
	late.previous, late.bodyClaims = p.previous, p.bodyClaims
	if !late.takeWholeBody() {
		return
	}
	if late.gatherBodyClaims(); len(late.checks) > 0 {
		late.decision = p.handler.app.backend.limiter.Charge(late.checks)
		late.count()
		late.settle(status)
		late.decision.End()
	}
}

// gatherClaims sets aside the zones that need the body. A zone in a dry run never
// makes it fail.
func (p *passage) gatherClaims() error {
	for _, zone := range p.handler.zones {
		c, err := p.claimIn(zone)
		if err != nil && !zone.DryRun {
			return err
		}
		if c.tier != nil && errors.Is(p.addChecks(c), errBodyNotRead) {
			p.bodyClaims = append(p.bodyClaims, c)
		}
	}
	return nil
}

func (p *passage) gatherBodyClaims() {
	for _, c := range p.bodyClaims {
		_ = p.addChecks(c) // the body is known now
	}
	p.bodyClaims = nil
}

// claimIn returns a claim without a tier if the request owes the zone nothing.
func (p *passage) claimIn(zone *Zone) (claim, error) {
	if len(zone.match) > 0 {
		if matches, err := p.readings().Any(zone.match); !matches {
			return claim{}, err
		}
	}
	cost, err := p.costIn(zone)
	if cost == 0 || err != nil {
		return claim{}, err
	}
	if err := earlydata.Await(p.ResponseWriter, p.Request); err != nil {
		return claim{}, err
	}
	c := claim{zone: zone, tier: zone.rules.base, cost: cost}
	if zone.Role != nil {
		c.tier = zone.rules.tierFor(p.lookUp(zone.Role.source.name))
	}
	return c, nil
}

// addChecks adds one for each key that the request has in the claim's zone, or
// notes why it has none.
func (p *passage) addChecks(c claim) error {
	zone := c.zone
	if err := zone.identify(&p.request, &p.identity); err != nil {
		if invalid, ok := errors.AsType[*rejection.Error](err); ok {
			if p.reportInvalid(zone, invalid); !zone.DryRun {
				p.unreadable = cmp.Or(p.unreadable, invalid)
			}
		}
		return err
	}

	for n := range p.identity.keys {
		values := p.identity.combination(n, make([]value, 0, 4))
		key := p.identity.template.key(values)
		owed := c.cost - p.previous.paid(key)
		if owed <= 0 || owed < c.cost && c.tier.Algorithm.Leased {
			continue
		}
		if p.handler.LogKey {
			c.key = &identity{template: p.identity.template, values: forLog(values)}
		}
		p.claims = append(p.claims, c)
		p.checks = append(p.checks, store.Check{
			Zone: zone.name, Key: key, Limit: &c.tier.Limit, Claim: algorithms.Claim{Cost: owed},
			Dry: zone.rules.dry, Local: zone.rules.local,
		})
	}
	return nil
}

// costIn runs the handler's rules once, however many zones use them.
func (p *passage) costIn(zone *Zone) (cost int64, err error) {
	if zone.costs != p.pricedBy {
		if cost, err = zone.costs.of(&p.request); err != nil {
			return 0, err
		}
		p.pricedBy, p.price = zone.costs, cost
	}
	return p.price, nil
}

// paid is what this and earlier handlers have charged to key.
func (p *passage) paid(key store.Key) (cost int64) {
	for ; p != nil; p = p.previous {
		for i := range p.checks {
			freed := p.closed && p.checks[i].Limit.Algorithm.Leased // before an error route
			if p.checks[i].Key == key && (p.decision.Results[i].Charged || p.checks[i].Dry) && !freed {
				cost += p.checks[i].Cost
			}
		}
	}
	return cost
}

// gates returns one for each of the request's leaky buckets, here or earlier, if
// another hold could spoil their spacing.
func (p *passage) gates() (gates []store.Check) {
	if p.handler.holders == 0 {
		return nil
	}
	var buckets []store.Check
	stage, own := 0, 0
	for at := p; at != nil && !at.closed; at = at.previous {
		for _, check := range at.checks {
			if check.Limit.Algorithm.Queues && !check.Dry {
				buckets = append(buckets, check)
			}
		}
		if at == p {
			own = len(buckets)
		} else if at.gated {
			stage++
		}
	}
	if p.handler.holders == 1 && len(buckets) == own && own <= 1 {
		return nil
	}
	for _, bucket := range buckets {
		gate := limiter.Gate(bucket, stage)
		if !slices.ContainsFunc(gates, func(other store.Check) bool { return other.Key == gate.Key }) {
			gates = append(gates, gate)
		}
	}
	p.gated = len(gates) > 0
	return gates
}
