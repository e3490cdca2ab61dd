package sandbox

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/policy"
)

// A Zone is one use of a zone, with where it stands and what it reads.
type Zone struct {
	*policy.Zone
	Place
	// Use is its index in the sandbox's Zones.
	Use     int
	Handler *config.HandlerOptions

	// Each of these has what the reasons to spare a request read, up to its own.
	handlerReads, exemptReads, zoneReads, costReads reads
	// termReads picks the limit, and meterReads the amount.
	termReads, meterReads reads
	templateReads         []reads
}

func (b *builder) buildLimit(settings json.RawMessage) (caddyhttp.MiddlewareHandler, error) {
	// Definitions are shared, and their matchers are about to be changed, so the options are decoded twice.
	var written, options config.HandlerOptions
	err := caddy.StrictUnmarshalJSON(settings, &written)
	if err == nil {
		err = written.Resolve(b.defined)
	}
	if err == nil {
		err = written.CheckSharing(b.isShared)
	}
	if err == nil {
		written.Distributed = nil
		settings, _ = json.Marshal(written) // it has just been decoded
		err = json.Unmarshal(settings, &options)
	}
	if err == nil {
		err = options.Validate()
	}
	if err != nil {
		return nil, config.Within(config.Name, err)
	}

	zones := b.readZones(&options)
	limit, err := b.options.NewLimit(b.ctx, Setup{options, b.Clock, &Witness{zones}, b.place.server.isTrusted})
	if err != nil {
		return nil, config.Within(config.Name, err)
	}
	if b.options.Logged {
		limit.Policy.QuotaStyle = config.Off // nobody would read them
	}
	for i, zone := range zones {
		zone.Zone, zone.Use, zone.Handler = limit.Policy.Zones[i], len(b.Zones), &written
		b.readKeysAndTerms(zone)
		b.Zones = append(b.Zones, zone)
		for _, route := range zone.Routes {
			route.zones = append(route.zones, zone)
		}
	}
	b.Engine = limit.Engine
	b.Handlers++
	return limit.Handler, nil
}

// readZones reads all matchers, and so must come before they are provisioned.
func (b *builder) readZones(options *config.HandlerOptions) (zones []*Zone) {
	var handlerReads reads
	for _, route := range b.place.Routes {
		handlerReads = append(handlerReads, route.reads...)
	}
	handlerReads = append(handlerReads, b.readMatchers(options.MatchRaw)...)
	exemptReads := slices.Concat(handlerReads, b.readMatchers(options.UsageRaw), b.readMatchers(options.ExemptRaw))
	handlerCosts := b.readCosts(options.Cost)

	for _, name := range options.ZoneNames() {
		z := &Zone{Place: b.place, handlerReads: handlerReads, exemptReads: exemptReads}
		z.zoneReads = b.readMatchers(options.Zones[name].MatchRaw)
		if z.costReads = handlerCosts; options.Zones[name].Cost != nil {
			z.costReads = b.readCosts(options.Zones[name].Cost)
		}
		zones = append(zones, z)
	}
	return zones
}

func (b *builder) readCosts(costs *config.Costs) (found reads) {
	for i := 0; costs != nil && i < len(costs.Rules); i++ {
		found = append(found, b.readMatchers(costs.Rules[i].MatchRaw)...)
	}
	return found
}

func (b *builder) readKeysAndTerms(z *Zone) {
	for _, source := range []*key.Placeholder{z.RoleSource, z.EventsSource, z.DaySource} {
		if source != nil {
			z.termReads = append(z.termReads, b.readPlaceholder(source.Name))
		}
	}
	for _, template := range z.Keys.Reachable() {
		var found reads
		for _, p := range template.Placeholders {
			found = append(found, b.readPlaceholder(p.Name))
		}
		z.templateReads = append(z.templateReads, found)
	}
	switch {
	case z.Limit.Reserves == algorithms.Slot || z.Unit == config.Milliseconds:
		z.meterReads = reads{b.read(Input{Kind: Duration})}
	case z.Unit == config.Bytes:
		z.meterReads = reads{b.read(Input{Kind: Size})}
	case z.Unit == config.Points:
		z.meterReads = reads{b.read(Input{Kind: ResponseHeader, Name: z.Meter.Header})}
	case z.Unit.IsLLM():
		z.meterReads = reads{b.read(Input{Kind: Tokens})}
	}
}

func (z *Zone) resolve(resolve func(reads) reads) {
	for _, each := range []*reads{&z.handlerReads, &z.exemptReads, &z.zoneReads, &z.costReads, &z.termReads} {
		*each = resolve(*each)
	}
	for i := range z.templateReads {
		z.templateReads[i] = resolve(z.templateReads[i])
	}
}

// Summary writes one of its limits, as in "20/1m".
func (z *Zone) Summary(l *algorithms.Limit) string {
	events, window := z.Unit.Format(l.Events), config.FormatDuration(l.Window.Duration(), 24*time.Hour)
	if z.Unit == config.Points || z.Unit == config.Tokens {
		events += " " + string(z.Unit)
	}
	switch {
	case l.Reserves == algorithms.Slot:
		return events + " at once"
	case l.Calendar != nil:
		return events + "/" + string(l.Calendar.Unit)
	case l.Burst != 0 && l.Burst != l.Events:
		return events + "/" + window + ", burst " + z.Unit.Format(l.Burst)
	}
	return events + "/" + window
}
