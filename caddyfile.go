package sluice

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// A directiveParser reads one rate_limit or rate_limit_after_auth.
type directiveParser struct {
	helper  httpcaddyfile.Helper
	handler *Handler
}

// parseDirective reads
//
//	rate_limit [<matcher>] <zone> <events> <window>
//
//	rate_limit [<matcher>] {
//		zone <name> { ... }
//		cost [<default>] {
//			[<METHOD>] <path> <n>
//			@name <n>
//		}
//		exempt <matchers>
//		quota_headers standard|epoch|draft10|legacy|off
//		json_body
//		jitter <fraction>
//		log_key
//		disable_metrics
//	}
//
// The matcher goes inside the handler. On the route, Caddy would sort the
// directives by it, and match it against one reading of the request only.
func parseDirective(helper httpcaddyfile.Helper) ([]httpcaddyfile.ConfigValue, error) {
	helper.Next()
	set, err := helper.ExtractMatcherSet()
	if err != nil {
		return nil, err
	}
	helper.Next()
	root := readLine(helper.NextSegment())
	p := directiveParser{helper, &Handler{Zones: map[string]*Zone{}}}
	if set != nil {
		p.handler.MatchRaw = caddyhttp.RawMatcherSets{set}
	}

	err = p.parse(root)
	if err == nil {
		err = p.handler.compile()
	}
	if err == nil {
		err = cmp.Or(p.checkNames(root), p.checkCosts(root))
	}
	if err != nil {
		return nil, root.locate(err)
	}
	return helper.NewRoute(nil, p.handler), nil
}

func (p directiveParser) parse(root *line) error {
	h := p.handler
	if len(root.args) > 0 {
		return p.parseOneLine(root)
	}
	if err := p.takeForeignOptions(root); err != nil {
		return err
	}
	return root.parseBlock(options{
		"zone":            p.parseZone,
		"cost":            p.costs(&h.Cost),
		"exempt":          p.matchers(&h.ExemptRaw),
		"quota_headers":   single(&h.QuotaHeaders, "<style>", parseText),
		"json_body":       flag(&h.JSONBody),
		"jitter":          single(&h.Jitter, "<fraction>", parseFraction),
		"log_key":         flag(&h.LogKey),
		"disable_metrics": flag(&h.DisableMetrics),
	}, "zone", "exempt")
}

func (p directiveParser) parseOneLine(root *line) error {
	if err := root.expect(3, 3, "[<matcher>] <zone> <events> <window>"); err != nil {
		return fmt.Errorf("%w, or a block of zones and no other arguments", err)
	}
	events, eventsErr := parsePositive[int64](root.args[1])
	window, windowErr := parseDuration(root.args[2])
	p.handler.Zones[root.args[0]] = &Zone{Key: "{" + clientIPPlaceholder + "}", MaxEvents: events, Window: window}
	return within("zone "+root.args[0], cmp.Or(within("events", eventsErr), within("window", windowErr)))
}

// checkNames finds one name with two limits while both lines are still known.
func (p directiveParser) checkNames(root *line) error {
	type use struct {
		rules *rules
		where string
	}
	for _, zone := range p.handler.zones {
		id, token := moduleName+" "+zone.label(), root.find(zone.label()).tokens[0]
		if first, used := p.helper.State[id].(use); !used {
			p.helper.State[id] = use{zone.rules, fmt.Sprintf("at %s:%d", token.File, token.Line)}
		} else if !first.rules.equal(zone.rules) {
			return within(zone.label(), errTwoLimits(first.where))
		}
	}
	return nil
}

// checkCosts finds a cost that cannot fit while its line is still known. Imported
// costs may be meant for other routes, so they wait until the routes are known.
func (p directiveParser) checkCosts(root *line) error {
	for _, zone := range p.handler.zones {
		owner := root
		if zone.Cost != nil {
			owner = root.find(zone.label())
		}
		err := zone.costs.checkFit(zone.rules, zone.placeIn(p.handler, routecheck.Anywhere()))
		if err != nil && !owner.find("cost").imported() {
			return within(zone.label(), err)
		}
	}
	return nil
}

func parseFraction(text string) (float64, error) {
	fraction, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, fmt.Errorf("must be a fraction from 0 to 1, such as 0.1 for 10%%, not %q", text)
	}
	return fraction, nil
}

// matchers reads @name, a path, or whatever may follow a named matcher's name.
func (p directiveParser) matchers(into *caddyhttp.RawMatcherSets) func(*line) error {
	return func(l *line) error {
		set, isToken, err := p.helper.WithDispenser(l.dispenser()).MatcherToken()
		switch {
		case err != nil:
			return err
		case isToken && len(l.args)+len(l.block) > 1:
			return fmt.Errorf(`takes one @name or path: repeat the line for more, or write "%s path /a /b"`, l.label)
		case !isToken:
			set, err = caddyhttp.ParseCaddyfileNestedMatcherSet(l.dispenser())
		}
		// An empty match is harmless, while an empty exempt would lift every limit.
		if err == nil && len(set) == 0 && l.label == "exempt" {
			err = errors.New("would exempt every request: give @name, or a matcher such as path /health")
		}
		if set == nil {
			set = caddy.ModuleMap{}
		}
		*into = append(*into, set)
		return err
	}
}

func (p directiveParser) costs(into **Costs) func(*line) error {
	return func(l *line) error {
		c := new(Costs)
		*into = c
		if len(l.args) > 1 || len(l.args)+len(l.block) == 0 {
			return errors.New(`write "cost <default>", a block of lines "[<METHOD>] <path> <n>", or both`)
		}
		if len(l.args) == 1 {
			cost, err := parseNumber[int64](l.args[0])
			if err != nil {
				return err
			}
			c.Default = &cost
		}
		for i, inner := range l.block {
			inner.label = ruleLabel(i)
			rule, err := p.parseCostRule(inner)
			if err != nil {
				return inner.blame(err)
			}
			c.Rules = append(c.Rules, rule)
		}
		return nil
	}
}

func (p directiveParser) parseCostRule(l *line) (rule CostRule, err error) {
	switch named := strings.HasPrefix(l.name, "@"); {
	case len(l.block) > 0 || len(l.args) == 0 || len(l.args) > 2 || named && len(l.args) == 2:
		return rule, errors.New(`write "[<METHOD>] <path> <n>" or "@name <n>"`)
	case named:
		d := l.dispenser()
		d.Reset()
		set, _, err := p.helper.WithDispenser(d).MatcherToken()
		if err != nil {
			return rule, err
		}
		rule.MatchRaw = caddyhttp.RawMatcherSets{set}
	case len(l.args) == 2:
		rule.Method, rule.Path = strings.ToUpper(l.name), l.args[0]
	default:
		rule.Path = l.name
	}
	cost, err := parseNumber[int64](l.args[len(l.args)-1])
	rule.Cost = &cost
	return rule, err
}
