package sluice

import (
	"errors"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/internal/rejection"
)

// serverInfo is what the handlers of one HTTP server know about it.
type serverInfo struct {
	*caddyhttp.Server
	log            *zap.Logger
	warnings       *warnings
	hasErrorRoutes bool
	// deferredCaching names the headers about caching that are set after our answer.
	deferredCaching []string
	// provisioned is the route tree once it has the handlers themselves, not their JSON.
	provisioned func() *routeTree
	forwarded   atomic.Int64 // requests from a proxy that is not trusted
}

// serverOf checks a server when its first handler is provisioned, which is
// before Caddy drops the JSON of the others.
func (a *App) serverOf(ctx caddy.Context) (*serverInfo, error) {
	server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !ok {
		return nil, errors.New("the handler is outside an HTTP server")
	}
	if known := a.servers[server]; known != nil {
		return known, nil
	}

	tree := readRouteTree(server)
	info := &serverInfo{Server: server, log: ctx.Logger(), hasErrorRoutes: tree.hasErrorRoutes, deferredCaching: tree.deferredCaching}
	info.provisioned = sync.OnceValue(func() *routeTree { return readRouteTree(server) })
	info.warnings = &warnings{log: info.log, given: map[[2]string]bool{}}
	for _, other := range a.servers {
		info.warnings = other.warnings // one site on two ports is two servers
	}
	a.servers[server] = info
	info.checkTrust()
	return info, tree.audit(info.warnings)
}

// prefixesBefore lists what handle_path and its like may strip on the way to h.
func (s *serverInfo) prefixesBefore(h *Handler) (prefixes []string) {
	for _, limiter := range s.provisioned().limiters {
		if limiter.Handler == h {
			prefixes = append(prefixes, limiter.chain.At(limiter.index).StrippedPrefixes()...)
		}
	}
	return prefixes
}

// checkTrust warns of trusted_proxies that let a client choose its address.
func (s *serverInfo) checkTrust() {
	// No one network has two addresses that are this far apart.
	trustsBoth := func(a, b string) bool { return s.trusts(netip.MustParseAddr(a)) && s.trusts(netip.MustParseAddr(b)) }
	// Strict changes which address of a list counts, and other headers have only one.
	listed := slices.ContainsFunc(s.ClientIPHeaders, func(header string) bool {
		return strings.Contains(strings.ToLower(header), "forwarded")
	})
	switch {
	case trustsBoth("11.1.2.3", "123.1.2.3") || trustsBoth("129.1.2.3", "222.1.2.3") || trustsBoth("2001:db8::1", "2a0f::1"):
		s.warnings.once("", "trusted_proxies trusts the whole internet, so any client can evade a limit by making up its address",
			"list only the addresses that your own proxies connect from")
	case hasTrustedProxies(s.Server) && s.TrustedProxiesStrict == 0 && listed:
		s.warnings.once("", "trusted_proxies is not strict, so outside rate_limit a client can choose its own client_ip",
			`add "trusted_proxies_strict" to the global servers option`)
	}
}

// shapes reports whether an error route would answer a rejection of r.
func (s *serverInfo) shapes(r *http.Request, answer *rejection.Error) bool {
	if s.Errors == nil {
		return true // the error routes are a subroute's, which only JSON can have
	}
	return reachesHandler(s.Errors.Routes, s.Errors.WithError(r, caddyhttp.Error(answer.Status, answer)))
}

func reachesHandler(routes caddyhttp.RouteList, r *http.Request) bool {
	return slices.ContainsFunc(routes, func(route caddyhttp.Route) bool {
		matches, _ := route.MatcherSets.AnyMatchWithError(r)
		return matches && slices.ContainsFunc(route.Handlers, func(handler caddyhttp.MiddlewareHandler) bool {
			inner, nested := handler.(*caddyhttp.Subroute)
			return !nested || reachesHandler(inner.Routes, r)
		})
	})
}

// warnings are those of one config.
type warnings struct {
	log   *zap.Logger
	given map[[2]string]bool
}

func (w *warnings) once(zone, message, fix string) {
	id := [2]string{zone, message}
	if w.given[id] {
		return
	}
	w.given[id] = true
	zoneName := zap.Skip()
	if zone != "" {
		zoneName = zap.String("zone", zone)
	}
	w.log.Warn(message, zoneName, zap.String("fix", fix))
}

// By now Caddy has moved the setting to a private field. Only a warning depends
// on its name.
func hasTrustedProxies(server *caddyhttp.Server) bool {
	field := reflect.ValueOf(server).Elem().FieldByName("trustedProxies")
	return field.IsValid() && !field.IsZero()
}
