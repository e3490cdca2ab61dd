package sluice

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

const moveAfterAuth = "move the zone to " + afterAuthDirective +
	", in the same block as the authentication (in a route block or in JSON: put the handler after it)"

// An auditor checks that one zone reads nothing before it can be trusted.
type auditor struct {
	*routeTree
	zone  *Zone
	place routecheck.Place
	warn  func(message, fix string)
}

// audit fails on what must be a mistake, and warns once of what may be one.
func (t *routeTree) audit(log *zap.Logger) error {
	warned := map[[2]string]bool{}
	for _, index := range slices.Sorted(maps.Keys(t.limiters)) {
		h := t.limiters[index]
		if h.compile() != nil {
			continue // its own Provision will say why
		}
		for _, zone := range h.zones {
			a := auditor{routeTree: t, zone: zone, place: t.chain.At(index, routecheck.ConditionOf(zone.MatchRaw))}
			a.warn = func(message, fix string) {
				if id := [2]string{zone.name, message}; !warned[id] {
					warned[id] = true
					log.Warn(message, zap.String("zone", zone.name), zap.String("fix", fix))
				}
			}
			if err := a.checkZone(routecheck.ConditionOf(slices.Concat(zone.MatchRaw, h.ExemptRaw))); err != nil {
				return within(zone.label(), err)
			}
		}
	}
	return nil
}

func (a auditor) checkZone(matchers routecheck.Condition) error {
	for i, t := range a.zone.templates {
		if i < len(a.zone.FallbackKeys) && t.alwaysHasValue() {
			a.warn("the key "+t.text+" always has a value, so the templates after it are never used",
				"to combine placeholders in one key, put them in one pair of quotes")
		}
		for _, p := range t.placeholders {
			if err := a.checkSupplied(p.name); err != nil {
				return within("key", err)
			}
			if header, ok := strings.CutPrefix(p.name, headerPrefix); ok {
				a.checkHeader(header)
			}
		}
	}
	if matchers.Mentions(authUserPrefix) {
		if err := a.checkSupplied(authUserPrefix + "*"); err != nil {
			return within("match or exempt", err)
		}
	}
	for _, header := range matchers.Headers() {
		a.checkHeader(header)
	}
	if a.zone.Role == nil {
		return nil
	}
	return within("role", a.checkRole(a.zone.Role.source.name))
}

func (a auditor) checkSupplied(name string) error {
	authenticates := func(s routecheck.Step) bool { return s.Authenticates }
	switch {
	case strings.HasPrefix(name, authUserPrefix) && a.place.ComesTooEarly(authenticates, authenticates):
		return fmt.Errorf("{%s} is read before the authentication that supplies it: %s", name, moveAfterAuth)
	case slices.Contains(a.mapped, name) || caddyKnows(name):
	case !strings.Contains(name, "."):
		return fmt.Errorf("{%s} is not a placeholder of Caddy, and no map defines it: write one such as {client_ip} or {header.X-User}", name)
	default:
		a.warn(fmt.Sprintf("{%s} is not a placeholder of Caddy, and has no value unless a plugin sets it", name), "check its spelling")
	}
	return nil
}

func sets(header string) func(routecheck.Step) bool {
	return func(s routecheck.Step) bool { return s.Sets(header) }
}

func (a auditor) beforeForwardAuth(header string) bool {
	return a.place.ComesTooEarly(func(s routecheck.Step) bool { return s.ForwardAuth && s.Sets(header) }, sets(header))
}

func (a auditor) checkHeader(header string) {
	if a.beforeForwardAuth(header) {
		a.warn("the header "+header+" is read before forward_auth sets it, so it is the client's own text", moveAfterAuth)
	}
	if strings.Contains(header, "_") && len(a.server.ExpectedUnderscoreHeaders) == 0 && !a.place.AlwaysAfter(sets(header)) {
		a.warn("Caddy drops the header "+header+" from requests, for its underscore",
			`write it with hyphens, or add "expected_underscore_headers `+header+`" to the global servers option`)
	}
}

func (a auditor) checkRole(name string) error {
	header, isHeader := strings.CutPrefix(name, headerPrefix)
	switch {
	case isHeader && a.beforeForwardAuth(header):
		return fmt.Errorf("the header %s is read before forward_auth sets it, so a client could pick its role: %s", header, moveAfterAuth)
	case isHeader && !a.place.AlwaysAfter(sets(header)):
		a.warn("the role header "+header+" is not overwritten on every request that reaches the zone, so a client may pick its role",
			`add "copy_headers `+header+`" to a forward_auth that matches all these requests, and use `+afterAuthDirective)
	case strings.HasPrefix(name, queryPrefix) || strings.HasPrefix(name, cookiePrefix):
		a.warn("the role {"+name+"} is the client's own text", "take it from a header that forward_auth sets, or from {http.auth.user.*}")
	}
	return a.checkSupplied(name)
}
