package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/key"
)

func (p handlerParser) parseZone(l *line, h *HandlerOptions) error {
	if len(l.args) != 1 {
		return errors.New(`write "zone <name> {", with its options on the lines below`)
	}
	name := l.args[0]
	l.label = zoneLabel(name)
	if h.Zones[name] != nil {
		return errors.New("is repeated in this block: rename one, or give one zone several match lines")
	}
	h.Zones[name] = new(Zone)
	return l.parseBlock(p.zoneOptions(h.Zones[name]), "match")
}

func (p handlerParser) zoneOptions(z *Zone) options {
	return options{
		"match":        p.matchers(&z.MatchRaw),
		"key":          z.parseKeys,
		"events":       z.parseEvents,
		"window":       z.parseWindow,
		"algorithm":    z.parseAlgorithm,
		"role":         z.parseRoles,
		"cost":         p.costs(&z.Cost),
		"meter":        z.parseMeter,
		"delay":        several(&z.Delay, "<duration>...", ParseDuration),
		"count_status": several(&z.CountStatus, "<status>...", parseStatus),
		"ban":          single(&z.Ban, "<duration>", ParseDuration),
		"notify_at":    several(&z.NotifyAt, "<percent>...", parsePercent),
		"ipv4_prefix":  single(&z.IPv4Prefix, "<bits>", parseBits),
		"ipv6_prefix":  single(&z.IPv6Prefix, "<bits>", parseBits),
		"store":        single(&z.Store, Memory, parseText),
		"hide_headers": flag(&z.HideHeaders),
		"dry_run":      flag(&z.DryRun),
	}
}

func algorithmOptions(z *Zone) options {
	return options{
		"burst":    z.parseBurst,
		"max_wait": single(&z.MaxWait, "<duration>", ParseDuration),
	}
}

func windowOptions(z *Zone) options {
	return options{
		"time_zone": single(&z.TimeZone, "<IANA name>", parseText),
		"starts_on": single((*string)(&z.StartsOn), "<day or placeholder>", func(text string) (string, error) { return parseText(expandBody(text)) }),
	}
}

func (z *Zone) parseBurst(l *line) error {
	l.joinUnits()
	return single(&z.Burst, "<n>", parseLimit)(l)
}

func (z *Zone) parseEvents(l *line) (err error) {
	l.joinUnits()
	numbers := 1
	if len(l.args) > 0 && strings.Contains(l.args[0], "{") {
		z.MaxEventsFrom, numbers = expandBody(l.args[0]), 2
	}
	if err := l.expect(numbers, numbers, "[<placeholder>] <n>"); err != nil {
		return err
	}
	z.MaxEvents, err = parseLimit(l.args[numbers-1])
	return err
}

func (z *Zone) parseWindow(l *line) (err error) {
	if len(l.args) != 1 {
		return errors.New(`write "window <duration>", or "window day", "week" or "month" with any time_zone or starts_on in a block`)
	}
	if z.Window, err = parseWindow(l.args[0]); err != nil {
		return err
	}
	return l.parseBlock(windowOptions(z))
}

// expandBody writes out the one shorthand that is ours, and not Caddy's.
func expandBody(template string) string {
	return strings.ReplaceAll(template, "{body.", "{"+key.BodyFieldPrefix)
}

func (z *Zone) parseKeys(l *line) error {
	if err := l.expect(1, len(l.args), "<template> [<template>...]"); err != nil {
		return err
	}
	z.Key = expandBody(l.args[0])
	for _, template := range l.args[1:] {
		z.FallbackKeys = append(z.FallbackKeys, expandBody(template))
	}
	return nil
}

func (z *Zone) parseAlgorithm(l *line) error {
	if len(l.args) != 1 {
		return errors.New("write one of " + algorithmsThatTake("") + ", with any burst or max_wait in a block")
	}
	z.Algorithm = strings.ToLower(l.args[0])
	return l.parseBlock(algorithmOptions(z))
}

func (z *Zone) parseRoles(l *line) error {
	if len(l.args) != 1 {
		return errors.New(`write "role <placeholder> {", with a line for each role below`)
	}
	z.Role = &Roles{Placeholder: expandBody(l.args[0]), Limits: map[string]RoleLimit{}}
	for _, inner := range l.block {
		name := inner.label
		if _, repeated := z.Role.Limits[name]; repeated {
			return inner.blame(errors.New("is repeated: keep one"))
		}
		limit, err := parseRoleLimit(inner)
		if err != nil {
			return inner.blame(err)
		}
		z.Role.Limits[name] = limit
	}
	return nil
}

func parseRoleLimit(l *line) (limit RoleLimit, err error) {
	l.joinUnits()
	if err := l.expect(1, 2, "<events> [<burst>]"); err != nil {
		return limit, err
	}
	limit.Unlimited = strings.EqualFold(l.args[0], "unlimited")
	if !limit.Unlimited {
		limit.Events, err = parseLimit(l.args[0])
	}
	if err == nil && len(l.args) == 2 {
		limit.Burst, err = parseLimit(l.args[1])
	}
	return limit, err
}

func (z *Zone) parseMeter(l *line) error {
	if len(l.args) == 0 {
		return errors.New(meterUsage)
	}
	z.Meter = &Meter{Type: strings.ToLower(l.args[0])}
	switch {
	case len(l.args) == 2 && z.Meter.Unit() == Points:
		z.Meter.Header = l.args[1]
	case len(l.args) > 1:
		return errors.New(meterUsage)
	}
	return l.parseBlock(meterOptions(z.Meter), "price")
}

func meterOptions(m *Meter) options {
	return options{"reserve": single(&m.Reserve, "<n>", parseLimit), "price": m.parsePrice}
}

func (m *Meter) parsePrice(l *line) error {
	if err := l.expect(3, 4, "<model pattern> <input> <output> [<cached input>]"); err != nil {
		return err
	}
	args := append(slices.Clip(l.args), "") // the last is optional
	l.label = priceLabel(args[0])
	m.Prices = append(m.Prices, Price{args[0], Amount(args[1]), Amount(args[2]), Amount(args[3])})
	return nil
}
