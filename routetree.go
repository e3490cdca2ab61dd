package sluice

import (
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/caddyauth"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/intercept"
	maphandler "github.com/caddyserver/caddy/v2/modules/caddyhttp/map"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"

	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// earlyHints is the one static response after which a request goes on.
const earlyHints = "103"

// A routeTree is a server's handlers, flattened into the order in which they
// may run. Caddy is halfway through provisioning them, so some are modules
// already and the rest are still JSON.
type routeTree struct {
	server   *caddyhttp.Server
	limiters []placedLimiter
	defined  []string // the placeholders of map and vars handlers

	hasErrorRoutes, hasAuthentication, hasPlugins bool
	deferredCaching                               []string

	chain                   *routecheck.Chain // the one being read
	inErrorRoutes, after401 bool
	invoking                []string // keeps a named route from being entered inside itself
}

type placedLimiter struct {
	*Handler
	chain                  *routecheck.Chain
	index                  int
	inErrorRoute, after401 bool
}

func readRouteTree(server *caddyhttp.Server) *routeTree {
	t := &routeTree{server: server, chain: new(routecheck.Chain)}
	t.addRoutes(server.Routes, routecheck.Step{})
	t.addErrorRoutes(server.Errors)
	return t
}

func (t *routeTree) addRoutes(routes caddyhttp.RouteList, outer routecheck.Step) {
	groups := map[string][]*routecheck.Route{}
	for _, route := range routes {
		entered := &routecheck.Route{When: routecheck.ConditionOf(route.MatcherSetsRaw), Rivals: groups[route.Group], Terminal: route.Terminal}
		if len(route.MatcherSets) > 0 {
			entered.When = conditionOf(route.MatcherSets)
		}
		if route.Group != "" {
			groups[route.Group] = append(groups[route.Group], entered)
		}
		inner := outer
		inner.Routes = append(slices.Clone(outer.Routes), entered)
		for _, handler := range handlersOf(route) {
			t.addHandler(handler, inner)
		}
	}
}

func (t *routeTree) addErrorRoutes(errors *caddyhttp.HTTPErrorConfig) {
	if errors == nil || len(errors.Routes) == 0 {
		return
	}
	wasInside := t.inErrorRoutes
	t.hasErrorRoutes, t.inErrorRoutes = true, true
	t.addLateRoutes(errors.Routes)
	t.inErrorRoutes = wasInside
}

// Routes that act on an error or a response may follow any handler, so they get a
// chain of their own that starts with everything supplied.
func (t *routeTree) addLateRoutes(routes caddyhttp.RouteList) {
	outer := t.chain
	t.chain = &routecheck.Chain{{Authenticates: true, Plugin: t.hasPlugins, Defines: t.defined, Overwrites: []string{"*"}}}
	t.addRoutes(routes, routecheck.Step{})
	t.chain = outer
}

func (t *routeTree) addHandler(handler caddyhttp.MiddlewareHandler, step routecheck.Step) {
	switch h := handler.(type) {
	case *Handler:
		t.limiters = append(t.limiters, placedLimiter{h, t.chain, len(*t.chain), t.inErrorRoutes, t.after401})
		step.Zones = slices.Collect(maps.Keys(h.Zones))
	case *caddyhttp.Subroute:
		t.addRoutes(h.Routes, step)
		t.addErrorRoutes(h.Errors)
	case *caddyhttp.Invoke:
		if named := t.server.NamedRoutes[h.Name]; named != nil && !slices.Contains(t.invoking, h.Name) {
			t.invoking = append(t.invoking, h.Name)
			t.addRoutes(caddyhttp.RouteList{*named}, step)
			t.invoking = t.invoking[:len(t.invoking)-1]
		}
	case *reverseproxy.Handler:
		// forward_auth is a proxy whose response routes go on to the next handler.
		onResponse := step
		onResponse.ForwardAuth = true
		for _, response := range h.HandleResponse {
			t.onResponse(response, func() { t.addRoutes(response.Routes, onResponse) })
		}
		step.Responds = len(h.HandleResponse) == 0
		if step.TurnsAway = slices.ContainsFunc(h.HandleResponse, isForwardAuth); !step.TurnsAway {
			step.Backend = routecheck.ProxyTo + string(caddyconfig.JSON(h.Upstreams, nil))
		}
	case *intercept.Intercept:
		for _, response := range h.HandleResponse {
			t.onResponse(response, func() { t.addLateRoutes(response.Routes) })
		}
	default:
		t.describe(handler, &step)
	}
	// Response routes depend on an answer, so none of them is sure to end a request.
	step.Responds = step.Responds && !step.ForwardAuth
	t.defined = append(t.defined, step.Defines...)
	*t.chain = append(*t.chain, step)
}

func (t *routeTree) onResponse(response caddyhttp.ResponseHandler, addRoutes func()) {
	outer := t.after401
	t.after401 = outer || response.Match != nil && slices.Contains(response.Match.StatusCode, http.StatusUnauthorized)
	addRoutes()
	t.after401 = outer
}

// forward_auth goes on to the next handler after a 2xx.
func isForwardAuth(response caddyhttp.ResponseHandler) bool {
	return response.Match != nil && slices.Contains(response.Match.StatusCode, 2)
}

// describe takes a handler that has no routes inside it.
func (t *routeTree) describe(handler caddyhttp.MiddlewareHandler, step *routecheck.Step) {
	switch h := handler.(type) {
	case *caddyauth.Authentication:
		step.Authenticates, step.TurnsAway, t.hasAuthentication = true, true, true
	case *headers.Handler:
		if h.Request != nil {
			step.Overwrites = slices.AppendSeq(slices.Clone(h.Request.Delete), maps.Keys(h.Request.Set))
		}
		if r := h.Response; r != nil && r.HeaderOps != nil && (r.Deferred || r.Require != nil) {
			for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(r.Set)), maps.Keys(r.Add)) {
				if name = http.CanonicalHeaderKey(name); controlsCaching(name) && !slices.Contains(t.deferredCaching, name) {
					t.deferredCaching = append(t.deferredCaching, name)
				}
			}
		}
	case *maphandler.Handler:
		for _, destination := range h.Destinations {
			step.Defines = append(step.Defines, strings.Trim(destination, "{}"))
		}
	case *caddyhttp.VarsMiddleware:
		for name := range *h {
			step.Defines = append(step.Defines, varsPrefix+name)
		}
	case *rewrite.Rewrite:
		step.Rewrites, step.Strips = true, h.StripPathPrefix
	case *caddyhttp.StaticResponse:
		step.Responds, step.Redirects = h.StatusCode != earlyHints, h.Headers.Get("Location") != ""
	case *caddyhttp.StaticError:
		step.Responds = true
	case *fileserver.FileServer:
		step.Responds, step.Backend = !h.PassThru, "files in "+h.Root
	default:
		home := reflect.Indirect(reflect.ValueOf(handler)).Type().PkgPath()
		step.Plugin = !strings.HasPrefix(home, caddy.ImportPath+"/")
		t.hasPlugins = t.hasPlugins || step.Plugin
	}
}

// handlersOf decodes without provisioning. What it cannot read, Caddy will report.
func handlersOf(route caddyhttp.Route) []caddyhttp.MiddlewareHandler {
	handlers := slices.Clone(route.Handlers)
	for _, raw := range route.HandlersRaw {
		var named struct{ Handler string }
		_ = json.Unmarshal(raw, &named)
		info, err := caddy.GetModule("http.handlers." + named.Handler)
		if err != nil {
			continue
		}
		if handler, ok := info.New().(caddyhttp.MiddlewareHandler); ok && json.Unmarshal(raw, handler) == nil {
			handlers = append(handlers, handler)
		}
	}
	return handlers
}

func conditionOf(sets caddyhttp.MatcherSets) (condition routecheck.Condition) {
	for _, matchers := range sets {
		set := routecheck.Set{}
		for _, matcher := range matchers {
			if not, ok := matcher.(*caddyhttp.MatchNot); ok {
				set["not"] = caddyconfig.JSON(conditionOf(not.MatcherSets), nil)
			} else {
				set[caddy.GetModuleName(matcher)] = caddyconfig.JSON(matcher, nil)
			}
		}
		condition = append(condition, set)
	}
	return condition
}
