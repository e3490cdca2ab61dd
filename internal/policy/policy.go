// Package policy is a handler's options, compiled: a request goes in, and the checks
// that it owes come out.
package policy

import (
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/internal/request/reading"
	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// A Policy is the zones of one handler. It does not change once its matchers are loaded.
type Policy struct {
	Options *config.HandlerOptions
	// Zones are in the order of their names.
	Zones []*Zone
	// AddressZone stands for the bans of addresses. Its Index follows the others'.
	AddressZone *Zone
	QuotaStyle  config.QuotaStyle
	// SettlesLater is set if any zone has count_status or a meter, and HasMeters for the latter.
	SettlesLater, HasMeters bool
	// DelayingZones is how many of them can make an admitted request wait.
	DelayingZones int
	// Witness is nil on a server.
	Witness Witness

	running              func() *Registry
	costs                *Costs
	entries              *entry.List
	match, exempt, usage caddyhttp.MatcherSets
	readsAddress         bool
}

// Compile validates the options, and does all that needs no running Caddy. It leaves
// the options as they are, and leaves out the zones that are still references.
func Compile(options *config.HandlerOptions) (*Policy, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	p := &Policy{Options: options, QuotaStyle: options.QuotaStyle(), costs: compileCosts(options.Cost, config.Requests)}
	for _, name := range options.ZoneNames() {
		if options.Zones[name].IsReference() {
			continue
		}
		zone, err := compileZone(name, options.Zones[name], p.costs)
		if err != nil {
			return nil, config.InZone(name, err)
		}
		zone.Index, p.Zones = len(p.Zones), append(p.Zones, zone)
		if !zone.DryRun && zone.Limit.MayDelay() {
			p.DelayingZones++
		}
		p.HasMeters = p.HasMeters || zone.Limit.Metered
		p.SettlesLater = p.SettlesLater || p.HasMeters || zone.Limit.Reserves == algorithms.Pending
	}
	p.AddressZone = newAddressZone(len(p.Zones))
	return p, nil
}

// Provision loads the matchers, after which the policy can take requests. running returns
// the zones of the latest config, which a request that waits may outlast.
func (p *Policy) Provision(ctx caddy.Context, entries *entry.List, running func() *Registry) (err error) {
	p.entries, p.running, p.readsAddress = entries, running, p.mayReadAddress()
	p.match, err = loadMatchers(ctx, reading.Widen(p.Options.MatchRaw))
	if err != nil {
		return config.Within("match", err)
	}
	p.exempt, err = loadMatchers(ctx, p.Options.ExemptRaw)
	if err != nil {
		return config.Within("exempt", err)
	}
	p.usage, err = loadMatchers(ctx, p.Options.UsageRaw)
	if err != nil {
		return config.Within("usage", err)
	}
	if err := p.costs.provision(ctx); err != nil {
		return err
	}
	for _, zone := range p.Zones {
		if err := zone.provision(ctx, entries); err != nil {
			return config.InZone(zone.Name, err)
		}
	}
	return nil
}

// mayReadAddress reports whether a matcher or a placeholder may ask Caddy for the client's address.
func (p *Policy) mayReadAddress() bool {
	sets := slices.Concat(p.Options.MatchRaw, p.Options.ExemptRaw, p.Options.UsageRaw, p.costs.NamedMatchers)
	for _, zone := range p.Zones {
		if zone.RoleSource != nil || zone.EventsSource != nil || zone.DaySource != nil {
			return true
		}
		sets = append(sets, zone.Options.MatchRaw...)
		if zone.Costs != p.costs {
			sets = append(sets, zone.Costs.NamedMatchers...)
		}
	}
	return routecheck.ConditionOf(sets).MayReadAddress()
}

// appliesTo runs the handler's own matchers and exemptions.
func (p *Policy) appliesTo(r *request.Request) (applies, asksUsage bool, err error) {
	if p.readsAddress {
		if err := r.ProveAddress(); err != nil {
			return false, false, err
		}
		r.ShareClientIP()
	}
	if matches, err := matches(r, p.match); !matches {
		p.spare(r, HandlerDoesNotMatch, p.Zones...)
		return false, false, err
	}
	if asksUsage, err = p.asksUsage(r); asksUsage || err != nil || len(p.exempt) == 0 {
		return true, asksUsage, err
	}
	exempt, err := r.Readings().Every(p.exempt)
	if exempt {
		p.spare(r, Exempt, p.Zones...)
	}
	return !exempt, false, err
}

// matches spares a request the work of its readings if there is no matcher.
func matches(r *request.Request, sets caddyhttp.MatcherSets) (bool, error) {
	if len(sets) == 0 {
		return true, nil
	}
	return r.Readings().Any(sets)
}

// loadMatchers gives Caddy a field of its own to load from, since it empties that field.
func loadMatchers(ctx caddy.Context, raw caddyhttp.RawMatcherSets) (sets caddyhttp.MatcherSets, err error) {
	loaded, err := ctx.LoadModule(&struct {
		Raw caddyhttp.RawMatcherSets `caddy:"namespace=http.matchers"`
	}{raw}, "Raw")
	if err != nil {
		return nil, err
	}
	err = sets.FromInterface(loaded)
	return sets, err
}
