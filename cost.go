package sluice

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// Costs says how many units a request spends. One that costs 0 is not limited.
type Costs struct {
	// The cost of a request that no rule matches. Default: 1.
	Default *int64 `json:"default,omitempty"`

	// The first rule that matches wins.
	Rules []CostRule `json:"rules,omitempty"`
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

	match caddyhttp.MatcherSets
}

var methodWord = regexp.MustCompile(`^[A-Za-z_-]*$`)

func (c *Costs) hasRules() bool { return c != nil && len(c.Rules) > 0 }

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
	for i, rule := range c.Rules {
		same := func(other CostRule) bool { return sameMatchers(other.matchers(), rule.matchers()) }
		if err := rule.check(); err != nil {
			return within("cost", within(ruleLabel(i), err))
		} else if slices.ContainsFunc(c.Rules[:i], same) {
			return within("cost", mistake(ruleLabel(i), "repeats an earlier one, which wins: remove one"))
		}
	}
	return nil
}

func sameMatchers(a, b caddyhttp.RawMatcherSets) bool {
	return string(caddyconfig.JSON(a, nil)) == string(caddyconfig.JSON(b, nil))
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

// matchers adds the spellings that backends route alike.
func (r *CostRule) matchers() caddyhttp.RawMatcherSets {
	if r.Path == "" {
		return r.MatchRaw
	}
	paths := []string{r.Path}
	if bare := strings.TrimSuffix(r.Path, "/"); bare != "" && !strings.HasSuffix(r.Path, "*") {
		paths = []string{bare, bare + "/"}
	}
	if strings.EqualFold(r.Method, http.MethodGet) {
		return r.matching(paths, http.MethodHead)
	}
	return r.matching(paths)
}

func (r *CostRule) matching(paths []string, otherMethods ...string) caddyhttp.RawMatcherSets {
	set := map[string]json.RawMessage{"path": caddyconfig.JSON(paths, nil)}
	if r.Method != "" {
		set["method"] = caddyconfig.JSON(append([]string{strings.ToUpper(r.Method)}, otherMethods...), nil)
	}
	return caddyhttp.RawMatcherSets{set}
}

// asWritten leaves out the other spellings, which the routes may well ignore.
func (r *CostRule) asWritten() routecheck.Condition {
	if r.Path == "" {
		return routecheck.ConditionOf(r.MatchRaw)
	}
	return routecheck.ConditionOf(r.matching([]string{r.Path}))
}

// checkFit finds a cost that a zone would always refuse. Where matchers leave it
// open whether the two meet, the config gets the benefit of the doubt.
func (c *Costs) checkFit(zone *rules, place routecheck.Place) error {
	if c == nil {
		return nil
	}
	tooHigh := func(what string, cost int64) error {
		return mistake("cost", "%s costs %d, which can never fit in a limit of %d: raise the limit, lower the cost, or give the zone its own cost or match",
			what, cost, zone.base.Capacity())
	}
	for i, rule := range c.Rules {
		if !zone.fits(*rule.Cost) && place.Sees(rule.asWritten()) {
			return tooHigh(cmp.Or(strings.TrimSpace(rule.Method+" "+rule.Path), ruleLabel(i)), *rule.Cost)
		}
		place = place.Unless(routecheck.ConditionOf(rule.matchers()))
	}
	if !zone.fits(c.fallback()) && place.Sees(nil) {
		return tooHigh("a request that no rule matches", c.fallback())
	}
	return nil
}

func (c *Costs) provision(ctx caddy.Context) (err error) {
	if c == nil {
		return nil
	}
	for i := range c.Rules {
		rule := &c.Rules[i]
		rule.MatchRaw = rule.matchers()
		if rule.match, err = loadMatchers(ctx, rule, "MatchRaw"); err != nil {
			return within("cost", within(ruleLabel(i), err))
		}
	}
	return nil
}

func (c *Costs) of(r *http.Request) (int64, error) {
	if c != nil {
		for i := range c.Rules {
			if matches, err := c.Rules[i].match.AnyMatchWithError(r); matches || err != nil {
				return *c.Rules[i].Cost, err
			}
		}
	}
	return c.fallback(), nil
}
