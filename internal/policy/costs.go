package policy

import (
	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/internal/request/reading"
)

// Costs price a request.
type Costs struct {
	Default int64
	Rules   []config.CostRule
	// Highest is the most that any request costs.
	Highest int64
	// NamedMatchers are those of the rules that have more than a method and a path.
	NamedMatchers caddyhttp.RawMatcherSets

	unit   config.Unit
	prices []reading.Price
}

// compileCosts takes nil for a cost of 1.
func compileCosts(options *config.Costs, unit config.Unit) *Costs {
	c := &Costs{Default: options.DefaultCost(unit), Highest: options.DefaultCost(unit), unit: unit}
	if options != nil {
		c.Rules = options.Rules
	}
	for _, rule := range c.Rules {
		c.Highest, c.NamedMatchers = max(c.Highest, c.Of(rule)), append(c.NamedMatchers, rule.MatchRaw...)
	}
	return c
}

// Of is what a rule charges.
func (c *Costs) Of(rule config.CostRule) int64 { return c.unit.Of(rule.Cost) }

func (c *Costs) provision(ctx caddy.Context) error {
	for i, rule := range c.Rules {
		match, err := loadMatchers(ctx, reading.Widen(rule.Matchers()))
		if err != nil {
			return config.Within("cost", config.Within(config.RuleLabel(i), err))
		}
		c.prices = append(c.prices, reading.Price{Match: match, Cost: c.Of(rule)})
	}
	return nil
}

func (c *Costs) ofRequest(r *request.Request) (int64, error) {
	if len(c.prices) == 0 {
		return c.Default, nil
	}
	return r.Readings().Highest(c.prices, c.Default)
}
