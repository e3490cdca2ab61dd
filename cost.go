package sluice

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/request/reading"
	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// Costs says how many units a request spends. One that costs 0 is not limited.
type Costs struct {
	// The cost of a request that no rule matches. Default: 1.
	Default *int64 `json:"default,omitempty"`

	// The first rule that matches wins. A request that can be read in several ways
	// costs the most that any of them does.
	Rules []CostRule `json:"rules,omitempty"`

	dearest int64
	prices  []reading.Price
}

// CostRule prices the requests that match its method and path, or its matchers.
type CostRule struct {
	// GET covers HEAD. Default: any method.
	Method string `json:"method,omitempty"`

	// A Caddy path pattern, which also matches with a trailing slash.
	Path string `json:"path,omitempty"`

	// In place of Method and Path.
	MatchRaw caddyhttp.RawMatcherSets `json:"match,omitempty" caddy:"namespace=http.matchers"`

	// From 0 to 10^9. Required.
	Cost *int64 `json:"cost"`
}

var methodWord = regexp.MustCompile(`^[A-Za-z_-]*$`)

func (c *Costs) fallback() int64 {
	if c == nil || c.Default == nil {
		return 1
	}
	return *c.Default
}

func (c *Costs) check() error {
	if err := checkCount("cost", c.fallback(), 0); err != nil || c == nil {
		return err
	}
	seen := map[string]bool{}
	for i, rule := range c.Rules {
		matchers := string(caddyconfig.JSON(rule.matchers(), nil))
		if err := rule.check(); err != nil {
			return within("cost", within(ruleLabel(i), err))
		} else if seen[matchers] {
			return within("cost", mistake(ruleLabel(i), "repeats an earlier one, which wins: remove one"))
		}
		seen[matchers] = true
		c.dearest = max(c.dearest, *rule.Cost)
	}
	return nil
}

func ruleLabel(i int) string { return fmt.Sprint("rule ", i+1) }

func (r *CostRule) check() error {
	switch {
	case r.Cost == nil:
		return mistake("cost", "is required, and must be from 0 to %d", algorithms.MaxEvents)
	case (r.Path == "") == (len(r.MatchRaw) == 0) || r.Method != "" && r.Path == "":
		return mistake("path", "give a path, with or without a method, or else a matcher")
	case r.Path != "" && r.Path[0] != '/' && r.Path[0] != '*':
		return mistake("path", "must start with / or *, not %q", r.Path)
	case !methodWord.MatchString(r.Method):
		return mistake("method", "must be one word such as POST, not %q", r.Method)
	}
	return checkCount("cost", *r.Cost, 0)
}

// written is the rule's own matchers, without the spellings that routes may well ignore.
func (r *CostRule) written() caddyhttp.RawMatcherSets {
	if r.Path == "" {
		return r.MatchRaw
	}
	set := caddy.ModuleMap{"path": caddyconfig.JSON([]string{r.Path}, nil)}
	if r.Method != "" {
		set["method"] = caddyconfig.JSON([]string{strings.ToUpper(r.Method)}, nil)
	}
	return caddyhttp.RawMatcherSets{set}
}

func (r *CostRule) matchers() caddyhttp.RawMatcherSets { return reading.Widen(r.written()) }

// checkFit finds a cost that a zone would always refuse. Where matchers leave it
// open whether the two meet, the config gets the benefit of the doubt.
func (c *Costs) checkFit(zone *rules, place routecheck.Place) error {
	if c == nil || zone.fits(max(c.dearest, c.fallback())) {
		return nil
	}
	tooHigh := func(what string, cost int64) error {
		return mistake("cost", "%s costs %d, which can never fit in a limit of %d: raise the limit, lower the cost, or give the zone its own cost or match",
			what, cost, zone.base.Capacity())
	}
	for i, rule := range c.Rules {
		if !zone.fits(*rule.Cost) && place.Sees(routecheck.ConditionOf(rule.written())) {
			return tooHigh(cmp.Or(strings.TrimSpace(rule.Method+" "+rule.Path), ruleLabel(i)), *rule.Cost)
		}
		place = place.Unless(routecheck.ConditionOf(rule.matchers()))
	}
	if !zone.fits(c.fallback()) && place.Sees(nil) {
		return tooHigh("a request that no rule matches", c.fallback())
	}
	return nil
}

func (c *Costs) provision(ctx caddy.Context) error {
	if c == nil {
		return nil
	}
	for i := range c.Rules {
		rule := &c.Rules[i]
		rule.MatchRaw = rule.matchers()
		match, err := loadMatchers(ctx, rule, "MatchRaw")
		if err != nil {
			return within("cost", within(ruleLabel(i), err))
		}
		c.prices = append(c.prices, reading.Price{Match: match, Cost: *rule.Cost})
	}
	return nil
}

// matchers lists those of all rules that have any besides a method and a path.
func (c *Costs) matchers() (sets caddyhttp.RawMatcherSets) {
	if c != nil {
		for _, rule := range c.Rules {
			sets = append(sets, rule.MatchRaw...)
		}
	}
	return sets
}

func (c *Costs) of(q *request) (int64, error) {
	if c == nil || len(c.prices) == 0 {
		return c.fallback(), nil
	}
	return q.readings().Highest(c.prices, c.fallback())
}
