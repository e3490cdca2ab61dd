package sandbox

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/request/address"
)

// Caddy compiles a server's routes as it provisions it, and looks up a named route for each request.
// So a server starts with these names alone, and gets its routes once their handlers can be provisioned.
const mainRoutes, errorRoutes = "\x00main", "\x00errors"

// A server is one of Caddy's that is never started.
type server struct {
	*caddyhttp.Server
	addresses
	// first runs before the routes.
	first  []caddyhttp.MiddlewareHandler
	routes caddyhttp.RouteList
	// needsServeHTTP is set if more than its routes matters, such as its error routes.
	needsServeHTTP bool

	// errorStatuses are those that its error routes answer with, whatever the error.
	errorStatuses []caddyhttp.WeakString

	proxies address.Proxies
	// readsClientIP is set if anything but a limit does, which finds the client by itself.
	readsClientIP bool
}

func (b *builder) build(written *caddyhttp.App) error {
	bare := caddyhttp.App{Servers: map[string]*caddyhttp.Server{}}
	for name, each := range written.Servers {
		bare.Servers[name] = b.bareServer(each)
	}
	silence := &caddy.CustomLog{BaseLog: caddy.BaseLog{WriterRaw: json.RawMessage(`{"output": "discard"}`)}}
	ctx, err := caddy.ProvisionContext(&caddy.Config{
		Logging: &caddy.Logging{Logs: map[string]*caddy.CustomLog{caddy.DefaultLoggerName: silence}},
		AppsRaw: caddy.ModuleMap{"http": caddyconfig.JSON(bare, nil)},
	})
	if err != nil {
		return err
	}
	provisioned, _ := ctx.App("http") // it has just been loaded

	for _, name := range slices.Sorted(maps.Keys(written.Servers)) {
		s := &server{Server: provisioned.(*caddyhttp.App).Servers[name], needsServeHTTP: !b.options.Logged}
		b.ctx, b.written, b.place = ctx.WithValue(caddyhttp.ServerCtxKey, s.Server), written.Servers[name], Place{server: s}
		s.proxies = address.ProxiesOf(s.Server)
		if err := b.addServer(s, written); err != nil {
			return fmt.Errorf("server %s: %w", name, err)
		}
	}
	b.resolveInputs()
	for _, s := range b.servers {
		b.compile(s)
	}
	return nil
}

func invoking(name string) caddyhttp.RouteList {
	return caddyhttp.RouteList{{HandlersRaw: []json.RawMessage{caddyconfig.JSONModuleObject(caddyhttp.Invoke{Name: name}, "handler", "invoke", nil)}}}
}

// bareServer keeps of a server what decides whom a request is from, and which headers it has.
func (b *builder) bareServer(written *caddyhttp.Server) *caddyhttp.Server {
	bare := &caddyhttp.Server{
		Routes: invoking(mainRoutes), AutoHTTPS: &caddyhttp.AutoHTTPSConfig{Disabled: true},
		ClientIPHeaders: written.ClientIPHeaders, TrustedProxiesStrict: written.TrustedProxiesStrict, TrustedProxiesUnix: written.TrustedProxiesUnix,
		ExpectedUnderscoreHeaders: written.ExpectedUnderscoreHeaders, ExpectedDotHeaders: written.ExpectedDotHeaders,
	}
	if written.Errors != nil && len(written.Errors.Routes) > 0 {
		bare.Errors = &caddyhttp.HTTPErrorConfig{Routes: invoking(errorRoutes)}
	}

	var proxies struct{ Source string }
	_ = json.Unmarshal(written.TrustedProxiesRaw, &proxies) // there may be none
	switch proxies.Source {
	case "":
	case "static", "cloudflare_static":
		bare.TrustedProxiesRaw = written.TrustedProxiesRaw
	default:
		b.note("trusted_proxies %s is not asked, since it may download its list.", proxies.Source)
	}
	if bare.TrustedProxiesRaw != nil || bare.TrustedProxiesUnix {
		for _, name := range append([]string{"X-Forwarded-For", "Cf-Connecting-Ip", "Cf-Connecting-Ipv6"}, bare.ClientIPHeaders...) {
			b.read(Input{Kind: Header, Name: http.CanonicalHeaderKey(name)})
		}
	}
	return bare
}

func (b *builder) addServer(s *server, app *caddyhttp.App) error {
	zonesBefore := len(b.Zones)
	routes, err := b.buildRoutes(b.written.Routes)
	if err != nil {
		return err
	}
	routes = append(routes, b.routeOf(b.unanswered()))
	s.routes = routes
	s.NamedRoutes = map[string]*caddyhttp.Route{}
	if s.Errors != nil {
		outsideErrors := len(b.Zones)
		onError, err := b.buildErrorRoutes(b.written.Errors)
		if err != nil {
			return err
		}
		s.NamedRoutes[errorRoutes] = new(b.routeOf(&caddyhttp.Subroute{Routes: onError.Routes}))
		s.needsServeHTTP = s.needsServeHTTP || len(b.Zones) > outsideErrors
	}
	b.servers = append(b.servers, s)
	return s.read(b.ctx, b.written, app, b.Zones[zonesBefore:])
}

// compile waits until it is known which placeholders have to be supplied.
func (b *builder) compile(s *server) {
	supplied := slices.DeleteFunc(slices.Clone(b.Reads), func(in Input) bool { return in.Kind != Placeholder })
	if len(supplied) > 0 {
		s.first = append(s.first, supply(supplied))
	}
	s.NamedRoutes[mainRoutes] = new(b.routeOf(append(slices.Clone(s.first), &caddyhttp.Subroute{Routes: s.routes})...))
}
