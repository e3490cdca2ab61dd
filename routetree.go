package sluice

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/caddyauth"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	maphandler "github.com/caddyserver/caddy/v2/modules/caddyhttp/map"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// A routeTree is a server's handlers, flattened into the order in which they
// may run. Caddy is halfway through provisioning them, so some are modules
// already and the rest are still JSON.
type routeTree struct {
	server         *caddyhttp.Server
	chain          routecheck.Chain
	limiters       map[int]*Handler // by place in the chain
	mapped         []string         // the placeholders that map handlers define
	hasErrorRoutes bool
	invoking       []string // keeps a named route from being entered inside itself
}

func readRouteTree(server *caddyhttp.Server) *routeTree {
	t := &routeTree{server: server, limiters: map[int]*Handler{}}
	t.addRoutes(server.Routes, routecheck.Step{})
	t.noteErrorRoutes(server.Errors)
	return t
}

func (t *routeTree) addRoutes(routes caddyhttp.RouteList, outer routecheck.Step) {
	for _, route := range routes {
		when := routecheck.ConditionOf(route.MatcherSetsRaw)
		if len(route.MatcherSets) > 0 {
			when = conditionOf(route.MatcherSets)
		}
		inner := outer
		inner.Routes = append(slices.Clone(outer.Routes), &routecheck.Route{When: when, Group: route.Group, Terminal: route.Terminal})
		for _, handler := range handlersOf(route) {
			t.addHandler(handler, inner)
		}
	}
}

// Error routes may follow any handler, so nothing is certain about their order.
func (t *routeTree) noteErrorRoutes(errors *caddyhttp.HTTPErrorConfig) {
	t.hasErrorRoutes = t.hasErrorRoutes || errors != nil && len(errors.Routes) > 0
}

func (t *routeTree) addHandler(handler caddyhttp.MiddlewareHandler, step routecheck.Step) {
	switch h := handler.(type) {
	case *caddyhttp.Subroute:
		t.addRoutes(h.Routes, step)
		t.noteErrorRoutes(h.Errors)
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
			t.addRoutes(response.Routes, onResponse)
		}
		step.Responds = len(h.HandleResponse) == 0
	case *caddyauth.Authentication:
		step.Authenticates = true
	case *headers.Handler:
		if h.Request != nil {
			step.Overwrites = slices.AppendSeq(slices.Clone(h.Request.Delete), maps.Keys(h.Request.Set))
		}
	case *maphandler.Handler:
		for _, destination := range h.Destinations {
			t.mapped = append(t.mapped, strings.Trim(destination, "{}"))
		}
	case *caddyhttp.StaticResponse, *caddyhttp.StaticError:
		step.Responds = !step.ForwardAuth
	case *fileserver.FileServer:
		step.Responds = !h.PassThru && !step.ForwardAuth
	case *Handler:
		t.limiters[len(t.chain)] = h
	}
	t.chain = append(t.chain, step)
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
