package sandbox

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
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

	// These are read to see whether it applies. handlerReads has its routes' too, and exemptReads all of those.
	handlerReads, exemptReads, zoneReads, costReads reads
	// termReads picks the limit, and meterReads the amount.
	termReads, meterReads reads
	templateReads         []reads
}

// decodeLimit returns the options twice: as they are written, and as a copy whose matchers may be changed.
func (b *builder) decodeLimit(settings json.RawMessage) (written, options config.HandlerOptions, err error) {
	if err := caddy.StrictUnmarshalJSON(settings, &written); err != nil {
		return written, options, err
	}
	if err := cmp.Or(written.Resolve(b.defined), written.CheckSharing(b.isShared), written.Validate()); err != nil {
		return written, options, err
	}
	err = json.Unmarshal(caddyconfig.JSON(written, nil), &options)
	options.Distributed = nil // it would ask for the Redis that is left out
	return written, options, err
}

func (b *builder) buildLimit(settings json.RawMessage) (caddyhttp.MiddlewareHandler, error) {
	written, options, err := b.decodeLimit(settings)
	if err != nil {
		return nil, config.Within(config.Name, err)
	}
	zones := b.readZones(&options)
	limit, err := b.options.NewLimit(b.ctx, Setup{options, b.Clock, &Witness{zones}})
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
		z := &Zone{Place: b.place, handlerReads: handlerReads, exemptReads: exemptReads, costReads: handlerCosts}
		z.zoneReads = b.readMatchers(options.Zones[name].MatchRaw)
		if own := options.Zones[name].Cost; own != nil {
			z.costReads = b.readCosts(own)
		}
		zones = append(zones, z)
	}
	return zones
}

func (b *builder) readCosts(costs *config.Costs) (found reads) {
	if costs == nil {
		return nil
	}
	for _, rule := range costs.Rules {
		found = append(found, b.readMatchers(rule.MatchRaw)...)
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
