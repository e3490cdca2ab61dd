package sandbox

import (
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// Caddy matches the host of each site, and chains a route's handlers, anew for each request. What is
// the same for all requests to one host is done here once.

// unwrap takes out of a subroute the first handlers that it would only run in order.
func unwrap(handler caddyhttp.MiddlewareHandler) (handlers []caddyhttp.MiddlewareHandler) {
	subroute, ok := handler.(*caddyhttp.Subroute)
	if !ok || subroute.Errors != nil {
		return append(handlers, handler)
	}
	for i, route := range subroute.Routes {
		if len(route.MatcherSets) > 0 || route.Group != "" || route.Terminal {
			return append(handlers, &caddyhttp.Subroute{Routes: subroute.Routes[i:]})
		}
		handlers = append(handlers, route.Handlers...)
	}
	return handlers
}

// routesFor chains the handlers for one host, which is all that the probe has.
func (s *server) routesFor(probe *http.Request) caddyhttp.Handler {
	routes, handlers := s.routes, slices.Clone(s.first)
	for len(routes) > 0 && routes[0].Group == "" {
		// A handler might change the host.
		route, isHostKnown := routes[0], len(handlers) == len(s.first)
		if len(route.MatcherSets) > 0 && (!isHostKnown || !readsOnlyHost(route.MatcherSets)) {
			break
		}
		routes = routes[1:]
		if matches, _ := route.MatcherSets.AnyMatchWithError(probe); !matches {
			continue
		}
		handlers = append(handlers, route.Handlers...)
		if route.Terminal {
			routes = nil
		}
	}
	// The last handler is always one that responds.
	chain := routes.Compile(nil)
	for _, handler := range slices.Backward(handlers) {
		next := chain
		chain = caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error { return handler.ServeHTTP(w, r, next) })
	}
	return chain
}

func readsOnlyHost(sets caddyhttp.MatcherSets) bool {
	return !slices.ContainsFunc(slices.Concat(sets...), func(matcher any) bool {
		hosts, ok := matcher.(*caddyhttp.MatchHost)
		return !ok || strings.Contains(strings.Join(*hosts, ""), "{")
	})
}
