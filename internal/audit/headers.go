package audit

import (
	"maps"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

const allowOriginHeader = "Access-Control-Allow-Origin"

// namesSetBy takes nil for a handler that leaves the response alone.
func namesSetBy(ops *headers.RespHeaderOps) (names []string) {
	if ops == nil || ops.HeaderOps == nil {
		return nil
	}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(ops.Set)), maps.Keys(ops.Add)) {
		names = append(names, http.CanonicalHeaderKey(name))
	}
	return names
}

func (t *Tree) addResponseHeaders(ops *headers.RespHeaderOps) {
	for _, name := range namesSetBy(ops) {
		if isDeferred := ops.Deferred || ops.Require != nil; isDeferred && !slices.Contains(t.DeferredHeaders, name) {
			t.DeferredHeaders = append(t.DeferredHeaders, name)
		}
		if t.inErrorRoutes && !slices.Contains(t.ErrorHeaders, name) {
			t.ErrorHeaders = append(t.ErrorHeaders, name)
		}
	}
}

func allowsOrigin(h *headers.Handler) bool {
	return h != nil && slices.Contains(namesSetBy(h.Response), allowOriginHeader)
}

// checkCORS looks for an origin that is allowed only once a request has passed the limit.
func (a auditor) checkCORS() {
	allows := func(s routecheck.Step) bool { return s.AllowsOrigin }
	inErrorRoute := slices.Contains(a.ErrorHeaders, allowOriginHeader) && a.limit.options.JSONBody == config.NoJSON
	if !a.zone.DryRun && !inErrorRoute && a.place.ComesTooEarly(allows, allows) {
		a.warn(allowOriginHeader+" is set only after the limit, so a browser hides a refusal from the page that asked",
			"set it with a header directive in the same block as the limit, or further out")
	}
}
