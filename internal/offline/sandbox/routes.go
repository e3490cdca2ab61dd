package sandbox

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/config"
)

// A builder makes a sandbox's routes from those that are written.
type builder struct {
	*Sandbox
	options     Options
	isShared    bool
	definitions config.Definitions
	sources     sources
	hasPlugins  bool
	// routes are those that have matchers.
	routes []*Route

	// These say where the building has got to.
	ctx     caddy.Context
	written *caddyhttp.Server
	place   Place
	// invoking keeps a named route from being entered inside itself.
	invoking []string
}

// A Place is where in a config a handler stands.
type Place struct {
	// Routes are those around it that have matchers, the outermost first.
	Routes []*Route
	// A response route acts on an answer that is not known, so no request gets to it here.
	InErrorRoute, InResponseRoute bool
	AfterForwardAuth              bool

	server *server
}

// A Route is one with matchers.
type Route struct {
	Matchers caddyhttp.RawMatcherSets

	reads reads
	zones []*Zone
}

func (b *builder) defined() config.Definitions { return b.definitions }

func (b *builder) note(format string, values ...any) {
	if text := fmt.Sprintf(format, values...); !slices.Contains(b.Notes, text) {
		b.Notes = append(b.Notes, text)
	}
}

// noteClientIP looks for a use of the client IP in the JSON of a matcher, or of a handler other than a limit.
func (b *builder) noteClientIP(settings []byte) {
	if bytes.Contains(settings, []byte(caddyhttp.ClientIPVarKey)) {
		b.place.server.readsClientIP = true
	}
}

// routeOf takes handlers that are provisioned.
func (b *builder) routeOf(handlers ...caddyhttp.MiddlewareHandler) caddyhttp.Route {
	route := caddyhttp.Route{Handlers: handlers}
	_ = route.ProvisionHandlers(b.ctx, nil) // it has none to load, and only chains them
	return route
}

func (b *builder) buildErrorRoutes(written *caddyhttp.HTTPErrorConfig) (*caddyhttp.HTTPErrorConfig, error) {
	if written == nil {
		return nil, nil
	}
	defer func(wasInside bool) { b.place.InErrorRoute = wasInside }(b.place.InErrorRoute)
	b.place.InErrorRoute = true
	routes, err := b.buildRoutes(written.Routes)
	return &caddyhttp.HTTPErrorConfig{Routes: routes}, err
}

func (b *builder) buildRoutes(written caddyhttp.RouteList) (routes caddyhttp.RouteList, err error) {
	for i, each := range written {
		built, err := b.buildRoute(each)
		if err != nil {
			return nil, fmt.Errorf("route %d: %w", i, err)
		}
		routes = append(routes, built...)
	}
	return routes, nil
}

// buildRoute may put a route of its own before the written one.
func (b *builder) buildRoute(written caddyhttp.Route) (routes caddyhttp.RouteList, err error) {
	var handlers []caddyhttp.MiddlewareHandler
	matchers := slices.Clone(written.MatcherSetsRaw)
	if len(matchers) > 0 {
		r := &Route{Matchers: written.MatcherSetsRaw, reads: b.readMatchers(matchers)}
		b.noteClientIP(caddyconfig.JSON(matchers, nil))
		if len(r.reads) > 0 {
			routes = append(routes, b.routeOf(r.guard()))
		}
		if !b.options.Logged {
			handlers = append(handlers, r.entrance())
		}
		defer func(outer []*Route) { b.place.Routes = outer }(b.place.Routes)
		b.routes = append(b.routes, r)
		b.place.Routes = append(slices.Clone(b.place.Routes), r)
		if written.Terminal && len(b.place.Routes) == 1 {
			b.place.AfterForwardAuth = false // another site begins
		}
	}

	for _, raw := range written.HandlersRaw {
		handler, err := b.buildHandler(raw)
		if err != nil {
			return nil, err
		} else if handler != nil {
			handlers = append(handlers, unwrap(handler)...)
		}
	}
	endsUnanswered := written.Terminal && !b.place.InErrorRoute && !slices.ContainsFunc(handlers, responds)
	if endsUnanswered {
		handlers = append(handlers, b.unanswered())
	}
	hasEffect := len(handlers) > 0 || len(matchers) > 0 || written.Group != "" || written.Terminal
	if !hasEffect {
		return nil, nil
	}
	route := b.routeOf(handlers...)
	route.Group, route.Terminal, route.MatcherSetsRaw = written.Group, written.Terminal, matchers
	err = route.ProvisionMatchers(b.ctx)
	return append(routes, route), err
}

func responds(handler caddyhttp.MiddlewareHandler) bool {
	_, ok := handler.(responder)
	return ok
}

// buildInvoked builds a named route at each use, since the routes around it differ.
func (b *builder) buildInvoked(name string) (caddyhttp.MiddlewareHandler, error) {
	named := b.written.NamedRoutes[name]
	if named == nil || slices.Contains(b.invoking, name) {
		return nil, fmt.Errorf("invoke: %q is inside itself, or is none of the named routes %v", name, slices.Sorted(maps.Keys(b.written.NamedRoutes)))
	}
	b.invoking = append(b.invoking, name)
	routes, err := b.buildRoute(*named)
	b.invoking = b.invoking[:len(b.invoking)-1]
	return &caddyhttp.Subroute{Routes: routes}, err
}
