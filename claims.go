package sluice

import (
	"errors"
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A claim is where a store.Check came from.
type claim struct {
	zone *Zone
	tier *tier
	key  *identity // only under log_key
}

// gatherClaims finds what the request owes each zone. A zone in a dry run never
// makes it fail.
func (p *passage) gatherClaims() error {
	h := p.handler
	if h.matchers {
		p.shareClientIP()
		p.shareMethod()
	}
	if len(h.exempt) > 0 {
		if exempt, err := h.exempt.AnyMatchWithError(p.forMatchers); exempt || err != nil {
			return err
		}
	}

	for _, zone := range h.zones {
		err := p.claimIn(zone)
		if invalid, ok := errors.AsType[*rejection](err); ok {
			p.reportInvalid(zone, invalid)
		}
		if err != nil && !zone.DryRun {
			return err
		}
	}
	return nil
}

func (p *passage) claimIn(zone *Zone) error {
	if matches, err := zone.match.AnyMatchWithError(p.forMatchers); !matches {
		return err
	}
	cost, err := p.costIn(zone)
	if cost == 0 || err != nil {
		return err
	}
	t := zone.rules.base
	if zone.Role != nil {
		if t = zone.rules.tierFor(p.lookUp(zone.Role.source.name)); t == nil {
			return nil
		}
	}
	if err := zone.identify(&p.request, &p.identity); err != nil {
		return err
	}

	for n := range p.identity.keys {
		values := p.identity.combination(n, make([]value, 0, 4))
		key := p.identity.template.key(values)
		if p.previous.paid(key) {
			continue
		}
		c := claim{zone: zone, tier: t}
		if p.handler.LogKey {
			c.key = &identity{template: p.identity.template, values: slices.Clone(values)}
		}
		p.claims = append(p.claims, c)
		p.checks = append(p.checks, store.Check{
			Zone: zone.name, Key: key, Limit: &t.Limit, Claim: algorithms.Claim{Cost: cost},
			Dry: zone.rules.dry, Local: zone.rules.local,
		})
	}
	return nil
}

// costIn runs the handler's rules once, however many zones use them.
func (p *passage) costIn(zone *Zone) (cost int64, err error) {
	if zone.costs != p.pricedBy {
		if cost, err = zone.costs.of(p.forMatchers); err != nil {
			return 0, err
		}
		p.pricedBy, p.price = zone.costs, cost
	}
	return p.price, nil
}

// paid reports whether this or an earlier handler has dealt with key.
func (p *passage) paid(key store.Key) bool {
	for ; p != nil; p = p.previous {
		for i := range p.checks {
			freed := p.closed && p.checks[i].Limit.Algorithm.Leased // before an error route
			if p.checks[i].Key == key && (p.decision.Results[i].Charged || p.checks[i].Dry) && !freed {
				return true
			}
		}
	}
	return false
}
