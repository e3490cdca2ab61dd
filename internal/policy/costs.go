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

	prices []reading.Price
}

// compileCosts takes nil for a cost of 1.
func compileCosts(options *config.Costs) *Costs {
	c := &Costs{Default: options.DefaultCost(), Highest: options.DefaultCost()}
	if options != nil {
		c.Rules = options.Rules
	}
	for _, rule := range c.Rules {
		c.Highest, c.NamedMatchers = max(c.Highest, *rule.Cost), append(c.NamedMatchers, rule.MatchRaw...)
	}
	return c
}

func (c *Costs) provision(ctx caddy.Context) error {
	for i, rule := range c.Rules {
		match, err := loadMatchers(ctx, reading.Widen(rule.Matchers()))
		if err != nil {
			return config.Within("cost", config.Within(config.RuleLabel(i), err))
		}
		c.prices = append(c.prices, reading.Price{Match: match, Cost: *rule.Cost})
	}
	return nil
}

func (c *Costs) of(r *request.Request) (int64, error) {
	if len(c.prices) == 0 {
		return c.Default, nil
	}
	return r.Readings().Highest(c.prices, c.Default)
}
