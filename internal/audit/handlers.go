package audit

import (
	"reflect"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// EarlyHints is the one static response after which a request goes on.
const EarlyHints = "103"

// IsPlugin reports whether a module is not Caddy's own.
func IsPlugin(module any) bool {
	home := reflect.Indirect(reflect.ValueOf(module)).Type().PkgPath()
	return !strings.HasPrefix(home, caddy.ImportPath+"/")
}

// ForwardAuthRoutes reports whether a proxy is a forward_auth, and returns its routes for a 2xx. Caddy has no
// such handler: the directive writes a proxy whose routes for a 2xx do not answer, so that the request goes on.
// Its rewrite proves nothing, since a backend may have one too, and a proxy that is written out may not.
func ForwardAuthRoutes(proxy *reverseproxy.Handler) (routes caddyhttp.RouteList, isForwardAuth bool) {
	for _, response := range proxy.HandleResponse {
		if response.Match != nil && slices.Contains(response.Match.StatusCode, 2) {
			// With a status of its own, the handler sends the upstream's response and runs no route.
			return response.Routes, response.StatusCode == "" && !alwaysRespond(response.Routes)
		}
	}
	return nil, false
}

func alwaysRespond(routes caddyhttp.RouteList) bool {
	return slices.ContainsFunc(routes, func(route caddyhttp.Route) bool {
		hasMatchers := len(route.MatcherSetsRaw)+len(route.MatcherSets) > 0
		return !hasMatchers && slices.ContainsFunc(HandlersOf(route), responds)
	})
}

// responds reports whether it is certain that a handler never calls the next.
func responds(handler caddyhttp.MiddlewareHandler) bool {
	switch h := handler.(type) {
	case *caddyhttp.StaticError, *reverseproxy.CopyResponseHandler:
		return true
	case *caddyhttp.StaticResponse:
		return h.StatusCode != EarlyHints
	case *fileserver.FileServer:
		return !h.PassThru
	case *reverseproxy.Handler:
		return len(h.HandleResponse) == 0
	case *caddyhttp.Subroute:
		return alwaysRespond(h.Routes)
	}
	return false
}
