package sluice

import (
	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/quota"
)

// standing is where check i leaves the client.
func (p *passage) standing(i int) quota.Standing {
	check, result, waited := &p.checks[i], &p.decision.Results[i], algorithms.MicrosOf(p.decision.Waited)
	s := quota.Standing{
		Policy: p.claims[i].tier.policy, Style: p.handler.style,
		Remaining: check.Limit.Remaining(result.Used), Cost: check.Cost,
		Reset: max(0, result.Reset-waited), From: p.decision.At.Add(p.decision.Waited),
		Fired: p.refusal != nil && p.refusal.check == i,
	}
	switch algorithm := check.Limit.Algorithm; {
	case s.Fired && p.refusal.wait > 0:
		s.Reset = p.refusal.wait
	case result.Verdict == algorithms.Refused:
		s.Reset = result.Wait
	case algorithm.Leased:
		s.Reset = algorithms.Second
	case algorithm == algorithms.SlidingCounter:
		s.Reset = min(s.Reset, check.Limit.Window) // its tail is longer than the w that clients are told
	}
	if result.Ban > 0 {
		s.Remaining = 0
	}
	return s
}

// standings lists those of this handler and all before it: the ones that
// clients may see, or all that are enforced.
func (p *passage) standings(list []quota.Standing, hiddenToo bool) []quota.Standing {
	for ; p != nil; p = p.previous {
		for i, c := range p.claims {
			shown := p.handler.style != quota.Off && !c.zone.HideHeaders
			if (shown || hiddenToo) && !c.zone.DryRun && p.decision.Results[i].Err == nil {
				list = append(list, p.standing(i))
			}
		}
	}
	return list
}
