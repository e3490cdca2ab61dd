package sluice

import (
	"errors"
	"net/http"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
)

// serverInfo is what the handlers of one HTTP server know about it.
type serverInfo struct {
	*caddyhttp.Server
	log            *zap.Logger
	warnings       *warnings
	hasErrorRoutes bool
	forwarded      atomic.Int64 // requests from a proxy that is not trusted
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
	info := &serverInfo{Server: server, log: ctx.Logger(), hasErrorRoutes: tree.hasErrorRoutes}
	info.warnings = &warnings{log: info.log, given: map[[2]string]bool{}}
	for _, other := range a.servers {
		info.warnings = other.warnings // one site on two ports is two servers
	}
	a.servers[server] = info
	if hasTrustedProxies(server) && server.TrustedProxiesStrict == 0 {
		info.warnings.once("", "trusted_proxies is not strict, so outside rate_limit a client can choose its own client_ip",
			`add "trusted_proxies_strict" to the global servers option`)
	}
	return info, tree.audit(info.warnings)
}

// shapes reports whether an error route would answer a rejection of r.
func (s *serverInfo) shapes(r *http.Request, answer *rejection) bool {
	if s.Errors == nil {
		return true // the error routes are a subroute's, which only JSON can have
	}
	return reachesHandler(s.Errors.Routes, s.Errors.WithError(r, caddyhttp.Error(answer.status, answer)))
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
