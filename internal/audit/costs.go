package audit

import (
	"cmp"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/request/reading"
	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// CheckCosts finds a cost that a zone would always refuse, given the place of its handler.
// Where matchers leave it open whether the two meet, the config gets the benefit of the doubt.
func CheckCosts(zone *policy.Zone, handler *config.HandlerOptions, around routecheck.Place) error {
	costs := zone.Costs
	if zone.Fits(costs.Highest) {
		return nil
	}
	tooHigh := func(what string, cost int64) error {
		return config.Mistake("cost", "%s costs %s, which can never fit in a limit of %s: raise the limit, lower the cost, or give the zone its own cost or match",
			what, zone.Unit.Format(cost), zone.Unit.Format(zone.Limit.Capacity()))
	}
	place := placeOf(zone, handler, around)
	for i, rule := range costs.Rules {
		// Routes may well ignore the spellings that a rule covers besides its own.
		if !zone.Fits(costs.Of(rule)) && place.Sees(routecheck.ConditionOf(rule.Matchers())) {
			return tooHigh(cmp.Or(strings.TrimSpace(rule.Method+" "+rule.Path), config.RuleLabel(i)), costs.Of(rule))
		}
		place = place.Unless(routecheck.ConditionOf(reading.Widen(rule.Matchers())))
	}
	if !zone.Fits(costs.Default) && place.Sees(nil) {
		return tooHigh("a request that no rule matches", costs.Default)
	}
	return nil
}
