// Package policy is a handler's options, compiled: a request goes in, and the checks
// that it owes come out.
package policy

import (
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/internal/request/reading"
	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// A Policy is the zones of one handler. It does not change once its matchers are loaded.
type Policy struct {
	Options *config.HandlerOptions
	// Zones are in the order of their names.
	Zones      []*Zone
	QuotaStyle config.QuotaStyle
	// DelayingZones is how many of them can make an admitted request wait.
	DelayingZones int

	costs         *Costs
	match, exempt caddyhttp.MatcherSets
	readsAddress  bool
}

// Compile validates the options, and does all that needs no running Caddy. It leaves
// the options as they are.
func Compile(options *config.HandlerOptions) (*Policy, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	p := &Policy{Options: options, QuotaStyle: options.QuotaStyle(), costs: compileCosts(options.Cost)}
	for _, name := range options.ZoneNames() {
		zone, err := compileZone(name, options.Zones[name], p.costs)
		if err != nil {
			return nil, config.InZone(name, err)
		}
		zone.Index, p.Zones = len(p.Zones), append(p.Zones, zone)
		if !zone.DryRun && zone.Limit.MayDelay() {
			p.DelayingZones++
		}
	}
	return p, nil
}

// Provision loads the matchers, after which the policy can take requests.
func (p *Policy) Provision(ctx caddy.Context) (err error) {
	p.readsAddress = p.mayReadAddress()
	p.match, err = loadMatchers(ctx, reading.Widen(p.Options.MatchRaw))
	if err != nil {
		return config.Within("match", err)
	}
	p.exempt, err = loadMatchers(ctx, p.Options.ExemptRaw)
	if err != nil {
		return config.Within("exempt", err)
	}
	if err := p.costs.provision(ctx); err != nil {
		return err
	}
	for _, zone := range p.Zones {
		if err := zone.provision(ctx); err != nil {
			return config.InZone(zone.Name, err)
		}
	}
	return nil
}

// mayReadAddress reports whether a matcher or a role may ask Caddy for the client's address.
func (p *Policy) mayReadAddress() bool {
	sets := slices.Concat(p.Options.MatchRaw, p.Options.ExemptRaw, p.costs.NamedMatchers)
	for _, zone := range p.Zones {
		if zone.RoleSource != nil {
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
func (p *Policy) appliesTo(r *request.Request) (bool, error) {
	if p.readsAddress {
		if err := r.ProveAddress(); err != nil {
			return false, err
		}
		r.ShareClientIP()
	}
	if matches, err := matches(r, p.match); !matches {
		return false, err
	}
	if len(p.exempt) == 0 {
		return true, nil
	}
	exempt, err := r.Readings().Every(p.exempt)
	return !exempt, err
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
