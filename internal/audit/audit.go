// Package audit checks limits against the routes around them. It fails on what must be
// a mistake, and warns of what may be one.
package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// An auditor checks one zone.
type auditor struct {
	*Tree
	limit placedLimit
	zone  *policy.Zone
	// around is the place of the handler, and place that of the zone.
	around, place routecheck.Place
	warnings      *Warnings
}

// Check audits the server and every zone in it.
func (t *Tree) Check(w *Warnings, definitions func() config.Definitions) error {
	checkTrust(t.server, w)
	possible := map[string]bool{}
	for _, limit := range t.limits {
		_ = limit.options.Resolve(definitions) // like the next error, its own Provision will report it
		compiled, err := policy.Compile(limit.options)
		if err != nil {
			continue
		}
		around := limit.place()
		checkUsageMatchers(limit.options, around, w)
		for _, zone := range compiled.Zones {
			a := auditor{Tree: t, limit: limit, zone: zone, around: around, place: placeOf(zone, limit.options, around), warnings: w}
			if err := a.checkZone(); err != nil {
				return config.InZone(strings.TrimSuffix(zone.Name+" on "+around.Host(), " on "), err)
			}
			possible[zone.Name] = possible[zone.Name] || !a.isImpossible()
		}
	}
	// A snippet may well be imported where some of its zones have nothing to do.
	for _, name := range slices.Sorted(maps.Keys(possible)) {
		if !possible[name] {
			w.Warn(name, "no request can meet both the zone's matchers and those around it", "widen one of them; inside handle, paths are still whole")
		}
	}
	return nil
}

// placeOf narrows the place of a zone's handler to what the zone applies to.
func placeOf(zone *policy.Zone, handler *config.HandlerOptions, around routecheck.Place) routecheck.Place {
	return around.When(routecheck.ConditionOf(handler.MatchRaw)).When(routecheck.ConditionOf(zone.Options.MatchRaw)).
		Unless(routecheck.ConditionOf(handler.ExemptRaw))
}

func (a auditor) warn(message, fix string) { a.warnings.Warn(a.zone.Name, message, fix) }

func (a auditor) checkZone() error {
	if err := a.checkReach(); err != nil {
		return err
	}
	if err := a.checkKeys(); err != nil {
		return config.Within("key", err)
	}
	if err := a.checkMatchers(); err != nil {
		return config.Within("matcher", err)
	}
	if err := cmp.Or(
		config.Within("role", a.checkTrusted("role", a.zone.RoleSource)),
		config.Within("events", a.checkTrusted("limit", a.zone.EventsSource)),
		config.Within("starts_on", a.checkTrusted("billing day", a.zone.DaySource)),
		config.Within("usage", a.checkUsage()),
	); err != nil {
		return err
	}
	return CheckCosts(a.zone, a.limit.options, a.around)
}
