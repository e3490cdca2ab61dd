package sluice

import (
	"errors"
	"regexp"
	"strings"
)

var bodyShorthand = regexp.MustCompile(`\{body\.`)

// parseZone reads
//
//	zone <name> {
//		match <matchers>
//		key <template> [<template>...]
//		events <n>
//		window <duration>
//		algorithm <name> {
//			burst <n>
//			max_wait <duration>
//		}
//		role <placeholder> {
//			<role> <events> [<burst>]
//			<role> unlimited
//		}
//		cost ...
//		delay <duration>...
//		count_status <status>...
//		ban <duration>
//		ipv4_prefix <bits>
//		ipv6_prefix <bits>
//		store memory
//		hide_headers
//		dry_run
//	}
func (p directiveParser) parseZone(l *line) error {
	if len(l.args) != 1 {
		return errors.New(`write "zone <name> {", with its options on the lines below`)
	}
	z := &Zone{name: l.args[0]}
	l.label = z.label()
	if p.handler.Zones[z.name] != nil {
		return errors.New("is repeated in this block: rename one, or give one zone several match lines")
	}
	p.handler.Zones[z.name] = z

	var keys []string
	err := l.parseBlock(options{
		"match":        p.matchers(&z.MatchRaw),
		"key":          several(&keys, "<template> [<template>...]", parseTemplateText),
		"events":       single(&z.MaxEvents, "<n>", parsePositive),
		"window":       single(&z.Window, "<duration>", parseDuration),
		"algorithm":    z.parseAlgorithm,
		"role":         z.parseRoles,
		"cost":         p.costs(&z.Cost),
		"delay":        several(&z.Delay, "<duration>...", parseDuration),
		"count_status": several(&z.CountStatus, "<status>...", parseStatus),
		"ban":          single(&z.Ban, "<duration>", parseDuration),
		"ipv4_prefix":  single(&z.IPv4Prefix, "<bits>", parseBits),
		"ipv6_prefix":  single(&z.IPv6Prefix, "<bits>", parseBits),
		"store":        single(&z.Store, memoryStore, parseText),
		"hide_headers": flag(&z.HideHeaders),
		"dry_run":      flag(&z.DryRun),
	}, "match")
	if len(keys) > 0 {
		z.Key, z.FallbackKeys = keys[0], keys[1:]
	}
	return err
}

func parseTemplateText(text string) (string, error) {
	return bodyShorthand.ReplaceAllLiteralString(text, "{"+bodyFieldPrefix), nil
}

func parseBits(text string) (int, error) { return parseNumber[int](strings.TrimPrefix(text, "/")) }

func (z *Zone) parseAlgorithm(l *line) error {
	if len(l.args) != 1 {
		return errors.New("write one of " + algorithmsThatTake("") + ", with any burst or max_wait in a block")
	}
	z.Algorithm = strings.ToLower(l.args[0])
	return l.parseBlock(options{
		"burst":    single(&z.Burst, "<n>", parsePositive),
		"max_wait": single(&z.MaxWait, "<duration>", parseDuration),
	})
}

func (z *Zone) parseRoles(l *line) error {
	if len(l.args) != 1 {
		return errors.New(`write "role <placeholder> {", with a line for each role below`)
	}
	placeholder, _ := parseTemplateText(l.args[0])
	z.Role = &Roles{Placeholder: placeholder, Limits: map[string]RoleLimit{}}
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
	if err := l.expect(1, 2, "<events> [<burst>]"); err != nil {
		return limit, err
	}
	if limit.Unlimited = strings.EqualFold(l.args[0], "unlimited"); !limit.Unlimited {
		limit.Events, err = parsePositive[int64](l.args[0])
	}
	if err == nil && len(l.args) == 2 {
		limit.Burst, err = parsePositive[int64](l.args[1])
	}
	return limit, err
}
