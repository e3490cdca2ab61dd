package policy

import (
	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/request/reading"
)

// A Zone is one use of a budget: which requests pay into it, how much, and under which keys.
type Zone struct {
	*Budget
	// Index is its place among its policy's zones.
	Index   int
	Options *config.Zone
	Keys    *key.Scheme
	// Costs are the zone's own, or else the handler's.
	Costs *Costs
	// These are nil unless a placeholder gives the role, the limit, or a window's first day.
	RoleSource, EventsSource, DaySource *key.Placeholder

	match     caddyhttp.MatcherSets
	calendars []algorithms.Calendar // by DaySource's day
	entries   *entry.Count
}

func compileZone(name string, options *config.Zone, handlerCosts *Costs) (z *Zone, err error) {
	z = &Zone{Options: options, Costs: handlerCosts}
	if options.Cost != nil {
		z.Costs = compileCosts(options.Cost, options.Meter.Unit())
	}
	z.Budget, err = compileBudget(name, options)
	if err != nil {
		return nil, err
	}
	if options.Role != nil {
		z.RoleSource, err = options.Role.Source()
		if err != nil {
			return nil, config.Within("role", err)
		}
	}
	// The options have been validated.
	z.EventsSource, _ = options.EventsSource()
	if z.DaySource, _ = options.DaySource(); z.DaySource != nil {
		z.calendars = calendarsLike(z.Limit.Calendar)
	}
	templates := append([]string{options.Key}, options.FallbackKeys...)
	z.Keys, err = key.NewScheme(name, z.Limit, string(z.Unit), templates, key.Masks{IPv4: options.IPv4Prefix, IPv6: options.IPv6Prefix})
	return z, config.Within("key", err)
}

// Fits reports whether any client could pay cost.
func (z *Zone) Fits(cost int64) bool { return z.EventsSource != nil || z.Budget.Fits(cost) }

func (z *Zone) provision(ctx caddy.Context, entries *entry.List) (err error) {
	z.entries = entries.InZone(z.Name)
	z.match, err = loadMatchers(ctx, reading.Widen(z.Options.MatchRaw))
	if err != nil {
		return config.Within("match", err)
	}
	if z.Options.Cost == nil {
		return nil
	}
	return z.Costs.provision(ctx)
}
