package audit

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/caddyauth"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/intercept"
	maphandler "github.com/caddyserver/caddy/v2/modules/caddyhttp/map"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// A Tree is a server's handlers, flattened into the order in which they may run.
type Tree struct {
	// HasErrorRoutes is set if the server has any, also inside a subroute.
	HasErrorRoutes bool
	// DeferredHeaders are those that a header directive sets as the response goes out.
	DeferredHeaders []string
	// ErrorHeaders are those that one sets in an error route.
	ErrorHeaders []string

	server                        *caddyhttp.Server
	limits                        []placedLimit
	defined                       []string // the placeholders of map and vars handlers
	hasAuthentication, hasPlugins bool

	// These say where the reading has got to.
	chain                   *routecheck.Chain
	inErrorRoutes, after401 bool
	invoking                []string // keeps a named route from being entered inside itself
}

// A limitHandler is the rate_limit module, which imports this package.
type limitHandler interface{ Options() *config.HandlerOptions }

// A placedLimit is one rate_limit handler in a tree.
type placedLimit struct {
	options                *config.HandlerOptions
	chain                  *routecheck.Chain
	index                  int
	inErrorRoute, after401 bool
}

func (l placedLimit) place() routecheck.Place { return l.chain.At(l.index) }

// routes are those around the handler, the outermost first.
func (l placedLimit) routes() []*routecheck.Route { return (*l.chain)[l.index].Routes }

// ReadTree also works while Caddy is halfway through provisioning a server, when some
// handlers are modules already and the rest are still JSON.
func ReadTree(server *caddyhttp.Server) *Tree {
	t := &Tree{server: server, chain: new(routecheck.Chain)}
	t.addRoutes(server.Routes, routecheck.Step{})
	t.addErrorRoutes(server.Errors)
	return t
}

// AddDefinitions adds the zones that the tree's handlers define.
func (t *Tree) AddDefinitions(to config.Definitions) {
	for _, limit := range t.limits {
		to.Add(limit.options)
	}
}

// StrippedPrefixes lists what handle_path and its like may strip on the way to the
// handler with these options. The tree must have been read after provisioning.
func (t *Tree) StrippedPrefixes(options *config.HandlerOptions) (prefixes []string) {
	for _, limit := range t.limits {
		if limit.options == options {
			prefixes = append(prefixes, limit.place().StrippedPrefixes()...)
		}
	}
	return prefixes
}

func (t *Tree) addRoutes(routes caddyhttp.RouteList, outer routecheck.Step) {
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
		for _, handler := range HandlersOf(route) {
			t.addHandler(handler, inner)
		}
	}
}

func (t *Tree) addErrorRoutes(errors *caddyhttp.HTTPErrorConfig) {
	if errors == nil || len(errors.Routes) == 0 {
		return
	}
	wasInside := t.inErrorRoutes
	t.HasErrorRoutes, t.inErrorRoutes = true, true
	t.addLateRoutes(errors.Routes)
	t.inErrorRoutes = wasInside
}

// Routes that act on an error or a response may follow any handler, so they get a
// chain of their own that starts with everything supplied.
func (t *Tree) addLateRoutes(routes caddyhttp.RouteList) {
	outer := t.chain
	t.chain = &routecheck.Chain{{Authenticates: true, Plugin: t.hasPlugins, Defines: t.defined, Overwrites: []string{"*"}}}
	t.addRoutes(routes, routecheck.Step{})
	t.chain = outer
}

func (t *Tree) addHandler(handler caddyhttp.MiddlewareHandler, step routecheck.Step) {
	switch h := handler.(type) {
	case limitHandler:
		t.limits = append(t.limits, placedLimit{h.Options(), t.chain, len(*t.chain), t.inErrorRoutes, t.after401})
		step.Zones = h.Options().ZoneNames()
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
		onResponse := step
		onResponse.InResponseRoute = true
		for _, response := range h.HandleResponse {
			t.onResponse(response, func() { t.addRoutes(response.Routes, onResponse) })
		}
		step.Responds, step.AllowsOrigin = responds(h), allowsOrigin(h.Headers)
		_, step.TurnsAway = ForwardAuthRoutes(h)
		if !step.TurnsAway {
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
	step.Responds = step.Responds && !step.InResponseRoute
	t.defined = append(t.defined, step.Defines...)
	*t.chain = append(*t.chain, step)
}

func (t *Tree) onResponse(response caddyhttp.ResponseHandler, addRoutes func()) {
	outer := t.after401
	t.after401 = outer || response.Match != nil && slices.Contains(response.Match.StatusCode, http.StatusUnauthorized)
	addRoutes()
	t.after401 = outer
}

// describe takes a handler that has no routes inside it.
func (t *Tree) describe(handler caddyhttp.MiddlewareHandler, step *routecheck.Step) {
	step.Responds = responds(handler)
	switch h := handler.(type) {
	case *caddyauth.Authentication:
		step.Authenticates, step.TurnsAway, t.hasAuthentication = true, true, true
	case *headers.Handler:
		if h.Request != nil {
			step.Overwrites = slices.AppendSeq(slices.Clone(h.Request.Delete), maps.Keys(h.Request.Set))
		}
		t.addResponseHeaders(h.Response)
		step.AllowsOrigin = allowsOrigin(h)
	case *maphandler.Handler:
		for _, destination := range h.Destinations {
			step.Defines = append(step.Defines, strings.Trim(destination, "{}"))
		}
	case *caddyhttp.VarsMiddleware:
		for name := range *h {
			step.Defines = append(step.Defines, key.VarsPrefix+name)
		}
	case *rewrite.Rewrite:
		step.Rewrites, step.Strips = true, h.StripPathPrefix
	case *caddyhttp.StaticResponse:
		step.Redirects = h.Headers.Get("Location") != ""
	case *fileserver.FileServer:
		step.Backend = "files in " + h.Root
	default:
		step.Plugin = IsPlugin(handler)
		t.hasPlugins = t.hasPlugins || step.Plugin
	}
}
