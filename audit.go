package sluice

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

const moveAfterAuth = "put the zone in " + afterAuthDirective +
	", in the same block as the authentication; where a route block, an order line or JSON sets the order, put it later there"

// An auditor checks one zone against the routes around it: above all, that it
// reads nothing before it can be trusted.
type auditor struct {
	*routeTree
	limiter placedLimiter
	zone    *Zone
	// around is the place of the handler, and place that of the zone.
	around, place routecheck.Place
	warnings      *warnings
}

// audit fails on what must be a mistake, and warns of what may be one.
func (t *routeTree) audit(w *warnings) error {
	possible := map[string]bool{}
	for _, limiter := range t.limiters {
		if limiter.compile() != nil {
			continue // its own Provision will say why
		}
		place := limiter.chain.At(limiter.index)
		for _, zone := range limiter.zones {
			a := auditor{routeTree: t, limiter: limiter, zone: zone, around: place, place: zone.placeIn(limiter.Handler, place), warnings: w}
			if err := a.checkZone(); err != nil {
				return within(strings.TrimSuffix(zone.label()+" on "+place.Host(), " on "), err)
			}
			possible[zone.name] = possible[zone.name] || !a.isImpossible()
		}
	}
	// A snippet may well be imported where some of its zones have nothing to do.
	for _, name := range slices.Sorted(maps.Keys(possible)) {
		if !possible[name] {
			w.once(name, "no request can meet both the zone's matchers and those around it", "widen one of them; inside handle, paths are still whole")
		}
	}
	return nil
}

func (a auditor) warn(message, fix string) { a.warnings.once(a.zone.name, message, fix) }

func (a auditor) checkZone() error {
	if err := a.checkReach(); err != nil {
		return err
	}
	if err := a.checkKeys(); err != nil {
		return within("key", err)
	}
	if err := a.checkMatchers(); err != nil {
		return within("matcher", err)
	}
	if err := a.checkRole(); err != nil {
		return within("role", err)
	}
	return a.zone.costs.checkFit(a.zone.rules, a.place)
}

func (a auditor) checkKeys() error {
	for i, t := range a.zone.templates {
		if t.partial {
			continue // its placeholders are those of the others
		}
		if i < len(a.zone.FallbackKeys) && t.alwaysHasValue() {
			a.warn("the key "+t.text+" always has a value, so the templates after it are never used",
				"to combine placeholders in one key, put them in one pair of quotes")
		}
		if len(t.placeholders) == 0 && namesAddress(longForm(t.text)) {
			a.warn("the key "+t.text+" is plain text, so all clients share one count", "write {client_ip}, with its braces")
		}
		for _, p := range t.placeholders {
			if err := a.checkSupplied(p.name); err != nil {
				return err
			}
			if header, ok := strings.CutPrefix(p.name, headerPrefix); ok {
				a.checkKeyHeader(http.CanonicalHeaderKey(header))
			}
		}
	}
	return nil
}

func namesAddress(placeholder string) bool {
	return strings.Contains(placeholder, "client_ip") || strings.Contains(placeholder, ".remote.")
}

func (a auditor) checkKeyHeader(header string) {
	if a.checkHeader(header); listsProxies(header) {
		a.warn("a client can write what it likes at the start of the header "+header+", and get a new key each time",
			"use {client_ip}, and list your proxies in trusted_proxies")
	}
}

func (a auditor) checkMatchers() error {
	matchers := routecheck.ConditionOf(slices.Concat(a.zone.MatchRaw, a.limiter.ExemptRaw))
	all := slices.Concat(matchers, routecheck.ConditionOf(a.limiter.MatchRaw), routecheck.ConditionOf(a.zone.costs.matchers()))
	if all.Mentions("{body.") || all.Mentions(bodyFieldPrefix) {
		return errors.New("a body field can only be a key, and has no value in a matcher: match on the path or a header")
	}
	for _, pattern := range all.Paths() {
		if _, query, _ := strings.Cut(pattern, "?"); !strings.ContainsAny(pattern[:min(1, len(pattern))], "/*{[") || strings.Contains(query, "=") {
			a.warn(fmt.Sprintf("the path %q matches no request", pattern), "start it with / or *, and give a query to the query matcher")
		}
	}
	for _, header := range all.Headers() {
		a.checkHeader(http.CanonicalHeaderKey(header))
	}
	routes := (*a.limiter.chain)[a.limiter.index].Routes
	if ofHandler := slices.Concat(routes[len(routes)-1].When, routecheck.ConditionOf(a.limiter.MatchRaw)); matchers.Mentions(authUserPrefix) || ofHandler.Mentions(authUserPrefix) {
		return a.checkUser(authUserPrefix + "*")
	}
	return nil
}

func (a auditor) checkRole() error {
	if a.zone.Role == nil {
		return nil
	}
	name := a.zone.Role.source.name
	header, isHeader := strings.CutPrefix(name, headerPrefix)
	switch {
	case isHeader && a.beforeForwardAuth(header):
		return fmt.Errorf("the header %s is read before forward_auth sets it, so a client could pick its role: %s", header, moveAfterAuth)
	case isHeader && a.place.AlwaysAfter(sets(header)):
	case isHeader && a.place.MayBeAfter(sets(header)):
		a.warn("the role header "+header+" is overwritten on only some of the zone's requests, so on the others a client can pick its role",
			"give the zone the matcher of the forward_auth that sets it, or let that match every request")
	case isHeader:
		a.warn("nothing overwrites the role header "+header+" before the zone reads it, so a client can pick its role",
			`add "copy_headers `+header+`" to a forward_auth, and put the zone in `+afterAuthDirective)
	case strings.HasPrefix(name, queryPrefix) || strings.HasPrefix(name, cookiePrefix):
		a.warn("the role {"+name+"} is the client's own text", "take it from a header that forward_auth sets, or from {http.auth.user.*}")
	}
	return a.checkSupplied(name)
}

// checkSupplied looks for what gives a placeholder its value.
func (a auditor) checkSupplied(name string) error {
	defines := func(s routecheck.Step) bool { return slices.Contains(s.Defines, name) }
	variable, isVariable := strings.CutPrefix(name, varsPrefix)
	switch {
	case name == clientIPPlaceholder || name == varsPrefix+caddyhttp.TrustedProxyVarKey:
	case slices.Contains(a.defined, name):
		if a.place.ComesTooEarly(defines, defines) {
			a.warn("{"+name+"} is read before the map or vars that sets it",
				"put that in the same block as the limit, and remove any order line that moves the limit before it")
		}
	case strings.HasPrefix(name, authUserPrefix):
		return a.checkUser(name)
	case isVariable && !a.hasPlugins:
		a.warn("{"+name+"} is never set", `add "vars `+variable+` <value>", or check its spelling`)
	case caddyKnows(name):
	case !strings.Contains(name, ".") && !a.hasPlugins:
		return fmt.Errorf("{%s} is not a placeholder of Caddy, and no map defines it: write one such as {client_ip} or {header.X-User}", name)
	case !a.place.MayBeAfter(func(s routecheck.Step) bool { return s.Plugin }):
		a.warn("{"+name+"} is not a placeholder of Caddy, and no plugin's handler runs before the zone to set it",
			"check its spelling, and the order of the directives")
	}
	return nil
}

func (a auditor) checkUser(name string) error {
	authenticates := func(s routecheck.Step) bool { return s.Authenticates }
	if a.place.ComesTooEarly(authenticates, authenticates) {
		return fmt.Errorf("{%s} is read before the authentication that supplies it: %s", name, moveAfterAuth)
	}
	if !a.hasAuthentication && !a.hasPlugins {
		a.warn("{"+name+"} is never set: basic_auth would set it, but forward_auth does not",
			"with forward_auth, read a header that its copy_headers names, such as {header.X-User}")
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
	switch {
	case a.beforeForwardAuth(header):
		a.warn("the header "+header+" is read before forward_auth sets it, so it is the client's own text", moveAfterAuth)
	case strings.Contains(header, "_") && len(a.server.ExpectedUnderscoreHeaders) == 0 && !a.place.MayBeAfter(sets(header)):
		a.warn("Caddy drops the header "+header+" from requests, for its underscore",
			`use a header with hyphens, or add "expected_underscore_headers `+header+`" to the global servers option`)
	}
}
