package sluice

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A keyQuery names a client as an operator knows it.
type keyQuery struct {
	Zone string `json:"zone"`
	// Values has one for each placeholder of the key.
	Values []string `json:"values"`
	Role   string   `json:"role,omitempty"`
}

// A keyReport is where one key stands. Times are seconds from now.
type keyReport struct {
	Zone       string `json:"zone"`
	Key        string `json:"key"`
	Limit      int64  `json:"limit"`
	Used       int64  `json:"used"`
	Remaining  int64  `json:"remaining"`
	Reset      int64  `json:"reset"`
	RetryAfter int64  `json:"retry_after"`
	Banned     bool   `json:"banned"`
	BanEnds    int64  `json:"ban_ends,omitempty"`
	// Hold is how long a request that passes would wait first.
	Hold   int64 `json:"hold,omitempty"`
	DryRun bool  `json:"dry_run,omitempty"`
	// RoleUnknown is set if the zone has roles and the query names none. The limit,
	// and what follows from it, is then that of a client without a role.
	RoleUnknown bool `json:"role_unknown,omitempty"`
	// Store is "memory", "redis", or "fallback" while Redis is away.
	Store string `json:"store"`
}

// candidates are the keys that a query may mean: it does not say which of a
// zone's templates the values are for.
type candidates struct {
	checks      []store.Check
	texts       []string
	roleUnknown bool
}

func (a *App) inspect(query keyQuery) (keyReport, error) {
	c, err := a.candidatesFor(query)
	if err != nil {
		return keyReport{}, err
	}
	return a.reportOn(c), nil
}

// reportOn describes the most used of the candidates.
func (a *App) reportOn(c candidates) keyReport {
	results := a.backend.store.Do(store.Peek, c.checks)
	busiest := 0
	for i, r := range results {
		if cmp.Or(cmp.Compare(r.Ban, results[busiest].Ban), cmp.Compare(r.Used, results[busiest].Used)) > 0 {
			busiest = i
		}
	}

	check, result := c.checks[busiest], results[busiest]
	report := keyReport{
		Zone: check.Zone, Key: c.texts[busiest], Limit: check.Limit.Quota(), Used: result.Used, Reset: result.Reset.Seconds(),
		Banned: result.Ban > 0, BanEnds: result.Ban.Seconds(), Store: a.storeName(check.Local), RoleUnknown: c.roleUnknown, DryRun: check.Dry,
	}
	if !report.Banned {
		report.Remaining = check.Limit.Remaining(result.Used)
	}
	if result.Verdict != algorithms.Allowed {
		report.RetryAfter = result.RetryAfter().Seconds()
	} else {
		report.Hold = max(result.Wait, check.Limit.Delay(result.Used+1)).Seconds()
	}
	if result.Local && report.Store != memoryStore {
		report.Store = "fallback"
	}
	return report
}

// reset reports what the key had used, so that a mistyped value shows as 0.
func (a *App) reset(query keyQuery) (keyReport, error) {
	c, err := a.candidatesFor(query)
	if err != nil {
		return keyReport{}, err
	}
	before := a.reportOn(c)
	for _, result := range a.backend.store.Do(store.Reset, c.checks) {
		if result.Err != nil {
			return keyReport{}, apiError(http.StatusServiceUnavailable,
				"could not reach Redis, so the key is reset on this node only, until Redis is back; try again then: %v", result.Err)
		}
	}
	processLog().Info("key reset", zap.String("zone", before.Zone), zap.Int64("used", before.Used), zap.Bool("banned", before.Banned))
	return before, nil
}

func (a *App) candidatesFor(query keyQuery) (c candidates, err error) {
	uses, err := a.findZone(strings.TrimSpace(query.Zone))
	if err != nil {
		return c, err
	}
	rules := uses[0].rules
	if _, listed := rules.roles[roleName(query.Role)]; query.Role != "" && !listed {
		return c, apiError(http.StatusBadRequest, "the zone has no role %.64q; its roles are: %s",
			query.Role, shortList(slices.Sorted(maps.Keys(rules.roles)), ", "))
	}
	t := rules.tierFor(query.Role)
	if t == nil {
		return c, apiError(http.StatusBadRequest, "the role %q is unlimited, so the zone does not count it", query.Role)
	}

	c.roleUnknown = query.Role == "" && len(rules.roles) > 0
	var forms []string
	for _, zone := range uses {
		for _, template := range zone.templates {
			forms = append(forms, template.text)
			id, err := zone.typedIdentity(template, query.Values)
			if err != nil {
				return c, err
			}
			for n := range id.keys {
				values := id.combination(n, nil)
				c.texts = append(c.texts, zone.describe(template, values))
				c.checks = append(c.checks, store.Check{
					Zone: zone.name, Key: template.key(values), Limit: &t.Limit, Claim: algorithms.Claim{Cost: 1}, Local: rules.local, Dry: rules.dry,
				})
			}
		}
	}
	if len(c.checks) == 0 {
		return c, apiError(http.StatusBadRequest, "the values fit no key of the zone: give one for each placeholder of %s",
			shortList(slices.Compact(slices.Sorted(slices.Values(forms))), " or "))
	}
	return c, nil
}

// findZone forgives letter case.
func (a *App) findZone(name string) ([]*Zone, error) {
	if uses := a.zones[name]; uses != nil {
		return uses, nil
	}
	for _, known := range a.zoneNames() {
		if strings.EqualFold(known, name) {
			return a.zones[known], nil
		}
	}
	return nil, apiError(http.StatusNotFound, "unknown zone %.64q; the zones are: %s", name, shortList(a.zoneNames(), ", "))
}

// shortList keeps an error short, however many names a config has.
func shortList(names []string, separator string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], separator), len(names)-most)
	}
	return cmp.Or(strings.Join(names, separator), "none")
}

// typedIdentity cleans what a person typed as a request's values would be cleaned.
// It has no keys if the values do not fit the template.
func (z *Zone) typedIdentity(t *template, typed []string) (identity, error) {
	id := identity{template: t, keys: 1}
	switch {
	case len(t.placeholders) == 0 && strings.Join(typed, " ") == t.text:
		return id, nil
	case len(t.placeholders) > 1 && len(typed) == 1:
		typed = strings.Fields(typed[0])
	}
	if len(typed) != len(t.placeholders) {
		return identity{}, nil
	}
	for i, p := range t.placeholders {
		values, err := z.typedValues(p, strings.TrimSpace(typed[i]), t.partial)
		if err != nil {
			return identity{}, err
		}
		first := len(id.values)
		for _, v := range values {
			_ = id.add(first, p.mostValues, v) // a request could have no more
		}
		id.counts = append(id.counts, len(id.values)-first)
		if id.keys *= id.counts[i]; id.keys > maxKeysPerZone*maxKeysPerZone {
			return identity{}, nil
		}
	}
	return id, nil
}

func (z *Zone) typedValues(p *placeholder, text string, mayBeAbsent bool) (values []value, err error) {
	// Logs show an address as a prefix, or with its port.
	network, notNetwork := netip.ParsePrefix(text)
	switch {
	case mayBeAbsent && text == absentText:
		return []value{absent}, nil
	case notNetwork == nil && !strings.Contains(p.name, "/"):
		if bits := z.prefixBits(network.Addr()); network.Bits() < bits {
			return nil, apiError(http.StatusBadRequest, "%s is a range of many keys, since the zone counts each /%d by itself: give one address", text, bits)
		}
		return []value{z.mask(network.Addr())}, nil
	case p.isAddress && parseHop(text).IsValid():
		return []value{z.mask(parseHop(text))}, nil
	case p.isAddress && text != noAddress:
		return nil, nil
	}
	for _, reading := range p.typed(text) {
		values = append(values, z.valueOf(p.clean(reading)))
	}
	return values, nil
}
