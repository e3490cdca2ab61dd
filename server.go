package sluice

import (
	"errors"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/audit"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
	"github.com/caddysluice/caddy-sluice/internal/request/cutoff"
	"github.com/caddysluice/caddy-sluice/internal/respond"
)

// A server is what the handlers of one HTTP server share.
type server struct {
	*caddyhttp.Server
	clientIPs *clientIPFinder
	responder *respond.Responder
	// provisionedTree has the handlers themselves, not their JSON. It is for requests only.
	provisionedTree func() *audit.Tree
	// expectMeters lets its requests be cut off on exit.
	expectMeters func()
}

// serverOf audits a server when its first handler is provisioned, which is before
// Caddy drops the JSON of the others.
func (a *App) serverOf(ctx caddy.Context) (*server, error) {
	httpServer, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !ok {
		return nil, errors.New("the handler is outside an HTTP server")
	}
	if known := a.servers[httpServer]; known != nil {
		return known, nil
	}
	if a.warnings == nil {
		a.warnings = audit.NewWarnings(ctx.Logger())
	}
	if module, err := ctx.AppIfConfigured("http"); err == nil {
		a.shutdownDelay = module.(*caddyhttp.App).ShutdownDelay
	}

	tree := audit.ReadTree(httpServer)
	responder := &respond.Responder{
		Server: httpServer, Metered: &a.metered,
		HasErrorRoutes: tree.HasErrorRoutes, DeferredHeaders: tree.DeferredHeaders, ErrorHeaders: tree.ErrorHeaders,
	}
	a.servers[httpServer] = &server{
		Server:          httpServer,
		clientIPs:       newClientIPFinder(httpServer, ctx.Logger()),
		responder:       responder,
		expectMeters:    sync.OnceFunc(func() { httpServer.RegisterConnContext(cutoff.WithConn) }),
		provisionedTree: sync.OnceValue(func() *audit.Tree { return audit.ReadTree(httpServer) }),
	}
	return a.servers[httpServer], tree.Check(a.warnings, a.definitionsIn(ctx))
}

// definitionsIn reads all servers the first time that it is asked, since a zone may be used
// before the handler that defines it has been provisioned.
func (a *App) definitionsIn(ctx caddy.Context) func() config.Definitions {
	return func() config.Definitions {
		if a.definitions != nil {
			return a.definitions
		}
		a.definitions = config.Definitions{}
		if module, err := ctx.AppIfConfigured("http"); err == nil {
			for _, httpServer := range module.(*caddyhttp.App).Servers {
				audit.ReadTree(httpServer).AddDefinitions(a.definitions)
			}
		}
		return a.definitions
	}
}

// routeTo returns the way to the handler with these options.
func (s *server) routeTo(options *config.HandlerOptions, bodies *buffer.Pool) *request.Route {
	return &request.Route{
		Server: s.Server, ClientIP: s.clientIPs.find, Bodies: bodies,
		StrippedPrefixes: sync.OnceValue(func() []string { return s.provisionedTree().StrippedPrefixes(options) }),
	}
}
