package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/key"
)

// A handlerParser reads the options of one directive, which may name the site's matchers.
type handlerParser struct{ helper httpcaddyfile.Helper }

// ParseHandler reads a rate_limit or rate_limit_after_auth directive into h.
//
// Its matcher goes inside the options. On the route, Caddy would sort the directives
// by it, and match it against one reading of the request only.
func ParseHandler(helper httpcaddyfile.Helper, h *HandlerOptions) (Source, error) {
	helper.Next()
	set, err := helper.ExtractMatcherSet()
	if err != nil {
		return Source{}, err
	}
	if set != nil {
		h.MatchRaw = caddyhttp.RawMatcherSets{set}
	}
	helper.Next()
	source := Source{readLine(helper.NextSegment())}
	h.Zones = map[string]*Zone{}
	if len(source.root.args) > 0 {
		return source, source.Locate(parseOneLine(source.root, h))
	}

	rest := line{block: h.takeForeignOptions(source.root.block)}
	err = h.CheckSharing(helper.Option(Name) != nil)
	if err == nil {
		err = rest.parseBlock(handlerParser{helper}.handlerOptions(h), "zone", "exempt", "usage")
	}
	return source, source.Locate(err)
}

func (p handlerParser) handlerOptions(h *HandlerOptions) options {
	return options{
		"zone":            func(l *line) error { return p.parseZone(l, h) },
		"cost":            p.costs(&h.Cost),
		"exempt":          p.matchers(&h.ExemptRaw),
		"usage":           p.matchers(&h.UsageRaw),
		"quota_headers":   single(&h.QuotaHeaders, "<style>", parseText),
		"json_body":       h.JSONBody.parse,
		"jitter":          single(&h.Jitter, "<fraction>", parseFraction),
		"log_key":         flag(&h.LogKey),
		"disable_metrics": flag(&h.DisableMetrics),
	}
}

func parseOneLine(l *line, h *HandlerOptions) error {
	if err := l.expect(3, 3, "[<matcher>] <zone> <events> <window>"); err != nil {
		return fmt.Errorf("%w, or a block of zones and no other arguments", err)
	}
	name := l.args[0]
	events := Amount(l.args[1])
	_, eventsErr := parsePositive[int64](l.args[1])
	window, windowErr := parseWindow(l.args[2])
	h.Zones[name] = &Zone{Key: key.ByClientIP, MaxEvents: events, Window: window}
	return InZone(name, cmp.Or(Within("events", eventsErr), Within("window", windowErr)))
}

// matchers reads @name, a path, or whatever may follow a named matcher's name.
func (p handlerParser) matchers(into *caddyhttp.RawMatcherSets) func(*line) error {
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
		if err == nil && len(set) == 0 && l.label == "usage" {
			err = errors.New("would answer every request: give @name, or a matcher such as path /usage")
		}
		if set == nil {
			set = caddy.ModuleMap{}
		}
		*into = append(*into, set)
		return err
	}
}

func (p handlerParser) costs(into **Costs) func(*line) error {
	return func(l *line) error {
		c := new(Costs)
		*into = c
		l.joinUnits()
		if len(l.args) > 1 || len(l.args)+len(l.block) == 0 {
			return errors.New(`write "cost <default>", a block of lines "[<METHOD>] <path> <n>", or both`)
		}
		if len(l.args) == 1 {
			c.Default = Amount(cmp.Or(l.args[0], `""`)) // an empty one would count as not given
		}
		for i, inner := range l.block {
			inner.label = RuleLabel(i)
			rule, err := p.parseCostRule(inner)
			if err != nil {
				return inner.blame(err)
			}
			c.Rules = append(c.Rules, rule)
		}
		return nil
	}
}

func (p handlerParser) parseCostRule(l *line) (rule CostRule, err error) {
	l.joinUnits()
	named := strings.HasPrefix(l.name, "@")
	fitsGrammar := len(l.block) == 0 && (len(l.args) == 1 || len(l.args) == 2 && !named)
	switch {
	case !fitsGrammar:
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
	rule.Cost = Amount(l.args[len(l.args)-1])
	return rule, nil
}
