package config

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
)

// Costs says how many units a request spends or, with a meter, reserves. One that costs 0
// is not limited. A zone's own are written like its max_events.
type Costs struct {
	// The cost of a request that no rule matches, from 0 to 10^13. Default: 1.
	Default Amount `json:"default,omitempty"`

	// The first rule that matches wins. A request that can be read in several ways
	// costs the most that any of them does.
	Rules []CostRule `json:"rules,omitempty"`
}

// CostRule prices the requests that match its method and path, or its matchers.
type CostRule struct {
	// The method, with a path. GET covers HEAD. Default: any method.
	Method string `json:"method,omitempty"`

	// A Caddy path pattern, which also matches with a trailing slash.
	Path string `json:"path,omitempty"`

	// Any matchers, in place of method and path.
	MatchRaw caddyhttp.RawMatcherSets `json:"match,omitempty" caddy:"namespace=http.matchers"`

	// The units that a matching request spends, from 0 to 10^13. Required.
	Cost Amount `json:"cost"`
}

// DefaultCost is that of a request that no rule matches. c may be nil.
func (c *Costs) DefaultCost(unit Unit) int64 {
	if c == nil || c.Default == "" {
		return 1
	}
	return unit.Of(c.Default)
}

// RuleLabel is what errors call the rule of an index.
func RuleLabel(i int) string { return fmt.Sprint("rule ", i+1) }

func (c *Costs) validate(unit Unit) error {
	if c == nil {
		return nil
	}
	if err := unit.check("cost", cmp.Or(c.Default, "1"), 0); err != nil {
		return err
	}
	seen := map[string]bool{}
	for i, rule := range c.Rules {
		if err := rule.validate(unit); err != nil {
			return Within("cost", Within(RuleLabel(i), err))
		}
		matchers := string(caddyconfig.JSON(reading.Widen(rule.Matchers()), nil))
		if seen[matchers] {
			return Within("cost", Mistake(RuleLabel(i), "repeats an earlier one, which wins: remove one"))
		}
		seen[matchers] = true
	}
	return nil
}

var methodWord = regexp.MustCompile(`^[A-Za-z_-]*$`)

func (r *CostRule) validate(unit Unit) error {
	hasPath, hasMatchers := r.Path != "", len(r.MatchRaw) > 0
	switch {
	case r.Cost == "":
		return Mistake("cost", "is required, and must be from 0 to %d", algorithms.MaxEvents)
	case hasPath == hasMatchers || r.Method != "" && !hasPath:
		return Mistake("path", "give a path, with or without a method, or else a matcher")
	case hasPath && r.Path[0] != '/' && r.Path[0] != '*':
		return Mistake("path", "must start with / or *, not %q", r.Path)
	case !methodWord.MatchString(r.Method):
		return Mistake("method", "must be one word such as POST, not %q", r.Method)
	}
	_, err := unit.ParseFrom(0, r.Cost)
	return err
}

// Matchers are the rule's as written, whichever way it gives them.
func (r *CostRule) Matchers() caddyhttp.RawMatcherSets {
	if r.Path == "" {
		return r.MatchRaw
	}
	set := caddy.ModuleMap{"path": caddyconfig.JSON([]string{r.Path}, nil)}
	if r.Method != "" {
		set["method"] = caddyconfig.JSON([]string{strings.ToUpper(r.Method)}, nil)
	}
	return caddyhttp.RawMatcherSets{set}
}
