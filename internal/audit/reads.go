package audit

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

const (
	authUserPrefix = "http.auth.user."
	moveAfterAuth  = "put the zone in " + config.AfterAuthDirective +
		", in the same block as the authentication; where a route block, an order line or JSON sets the order, put it later there"
)

// checkKeys, checkMatchers and checkTrusted make sure that a zone reads nothing before it
// can be trusted, and nothing that is never there.
func (a auditor) checkKeys() error {
	for i, t := range a.zone.Keys.Templates {
		if t.Partial {
			continue // its placeholders are those of the others
		}
		if i < len(a.zone.Options.FallbackKeys) && t.AlwaysHasValue() {
			a.warn("the key "+t.Text+" always has a value, so the templates after it are never used",
				"to combine placeholders in one key, put them in one pair of quotes")
		}
		if len(t.Placeholders) == 0 && namesAddress(key.LongForm(t.Text)) {
			a.warn("the key "+t.Text+" is plain text, so all clients share one count", "write {client_ip}, with its braces")
		}
		for _, p := range t.Placeholders {
			if err := a.checkSupplied(p.Name); err != nil {
				return err
			}
			if header, ok := strings.CutPrefix(p.Name, key.HeaderPrefix); ok {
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
	a.checkHeader(header)
	if key.ListsProxies(header) {
		a.warn("a client can write what it likes at the start of the header "+header+", and get a new key each time",
			"use {client_ip}, and list your proxies in trusted_proxies")
	}
}

func (a auditor) checkMatchers() error {
	matchers := routecheck.ConditionOf(slices.Concat(a.zone.Options.MatchRaw, a.limit.options.ExemptRaw))
	all := slices.Concat(matchers, routecheck.ConditionOf(a.limit.options.MatchRaw), routecheck.ConditionOf(a.zone.Costs.NamedMatchers))
	if all.Mentions("{body.") || all.Mentions(key.BodyFieldPrefix) {
		return errors.New("a body field can only be a key, and has no value in a matcher: match on the path or a header")
	}
	for _, pattern := range all.Paths() {
		_, query, _ := strings.Cut(pattern, "?")
		canStartAPath := strings.ContainsAny(pattern[:min(1, len(pattern))], "/*{[")
		if !canStartAPath || strings.Contains(query, "=") {
			a.warn(fmt.Sprintf("the path %q matches no request", pattern), "start it with / or *, and give a query to the query matcher")
		}
	}
	for _, header := range all.Headers() {
		a.checkHeader(http.CanonicalHeaderKey(header))
	}
	routes := a.limit.routes()
	ofHandler := slices.Concat(routes[len(routes)-1].When, routecheck.ConditionOf(a.limit.options.MatchRaw))
	if matchers.Mentions(authUserPrefix) || ofHandler.Mentions(authUserPrefix) {
		return a.checkUser(authUserPrefix + "*")
	}
	return nil
}

// checkTrusted takes a placeholder that says what a client may do, or nil.
func (a auditor) checkTrusted(what string, source *key.Placeholder) error {
	if source == nil {
		return nil
	}
	name := source.Name
	header, isHeader := strings.CutPrefix(name, key.HeaderPrefix)
	switch {
	case isHeader && a.beforeForwardAuth(header):
		return fmt.Errorf("the header %s is read before forward_auth sets it, so a client could pick its %s: %s", header, what, moveAfterAuth)
	case isHeader && a.place.AlwaysAfter(sets(header)):
	case isHeader && a.place.MayBeAfter(sets(header)):
		a.warn("the "+what+" header "+header+" is overwritten on only some of the zone's requests, so on the others a client can pick its "+what,
			"give the zone the matcher of the forward_auth that sets it, or let that match every request")
	case isHeader:
		a.warn("nothing overwrites the "+what+" header "+header+" before the zone reads it, so a client can pick its "+what,
			`add "copy_headers `+header+`" to a forward_auth, and put the zone in `+config.AfterAuthDirective)
	case strings.HasPrefix(name, key.QueryPrefix) || strings.HasPrefix(name, key.CookiePrefix):
		a.warn("the "+what+" {"+name+"} is the client's own text", "take it from a header that forward_auth sets, or from {http.auth.user.*}")
	}
	return a.checkSupplied(name)
}

// checkSupplied looks for what gives a placeholder its value.
func (a auditor) checkSupplied(name string) error {
	defines := func(s routecheck.Step) bool { return slices.Contains(s.Defines, name) }
	variable, isVariable := strings.CutPrefix(name, key.VarsPrefix)
	switch {
	case name == request.ClientIPPlaceholder || name == key.VarsPrefix+caddyhttp.TrustedProxyVarKey:
	case slices.Contains(a.defined, name):
		if a.place.ComesTooEarly(defines, defines) {
			a.warn("{"+name+"} is read before the map or vars that sets it",
				"put that in the same block as the limit, and remove any order line that moves the limit before it")
		}
	case strings.HasPrefix(name, authUserPrefix):
		return a.checkUser(name)
	case isVariable && !a.hasPlugins:
		a.warn("{"+name+"} is never set", `add "vars `+variable+` <value>", or check its spelling`)
	case key.CaddyKnows(name):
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
	return a.place.ComesTooEarly(func(s routecheck.Step) bool { return s.InResponseRoute && s.Sets(header) }, sets(header))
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
