// Package sluice is a rate limiter for Caddy. Any number of nodes enforce one
// exact limit through Redis, and each limits on its own while Redis is away.
//
// This package is what Caddy registers. docs/architecture.md shows the rest.
package sluice

import (
	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"

	"github.com/caddysluice/caddy-sluice/internal/admin"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/offline"
)

func init() {
	caddy.RegisterModule(new(App))
	caddy.RegisterModule(new(Handler))
	caddy.RegisterModule(new(CloudflareRanges))
	caddy.RegisterModule(adminAPI{})
	caddycmd.RegisterCommand(admin.Command(offline.Commands(newOfflineLimit)))

	httpcaddyfile.RegisterGlobalOption(config.Name, parseGlobalOption)
	httpcaddyfile.RegisterDirective(config.Name, parseDirective)
	httpcaddyfile.RegisterDirective(config.AfterAuthDirective, parseDirective)
	orderBefore(config.Name, "basicauth", "basic_auth")
	httpcaddyfile.RegisterDirectiveOrder(config.AfterAuthDirective, httpcaddyfile.After, "forward_auth")
}

// orderBefore puts a directive just before a deprecated one or, once Caddy has dropped
// that, before its successor. Caddy tells which it has only by a panic. Any other anchor
// would change our order among the plugins that use this one.
func orderBefore(directive, deprecated, successor string) {
	defer func() {
		if recover() != nil {
			httpcaddyfile.RegisterDirectiveOrder(directive, httpcaddyfile.Before, successor)
		}
	}()
	httpcaddyfile.RegisterDirectiveOrder(directive, httpcaddyfile.Before, deprecated)
}

// adminAPI shows rate limits, and bans, overrides or resets a client, at these endpoints:
//
//	GET  /rate_limit/status
//	POST /rate_limit/inspect  {"zone": "...", "values": ["..."], "role": "..."}
//	POST /rate_limit/reset    {"zone": "...", "values": ["..."], "role": "..."}
//	GET  /rate_limit/top?zone=...&n=20&reveal=true
//	POST /rate_limit/ban      {"zone": "...", "values": ["..."], "for": "1h", "reason": "..."}
//	POST /rate_limit/override {"zone": "...", "values": ["..."], "times": 5, "for": "7d"}
//	POST /rate_limit/load     [{"zone": "...", "values": ["..."], "events": 5000}]
//	GET  /rate_limit/list
//	POST /rate_limit/lift     {"id": "..."}
type adminAPI struct{}

// CaddyModule returns the Caddy module information.
func (adminAPI) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.rate_limit", New: func() caddy.Module { return new(adminAPI) }}
}

// Routes implements caddy.AdminRouter.
func (adminAPI) Routes() []caddy.AdminRoute {
	return admin.Routes(func() (*admin.Node, error) {
		app, err := runningApp()
		if err != nil {
			return nil, err
		}
		return &admin.Node{Zones: app.zones, Engine: app.engine, Backend: app.backend.Backend, Counters: app.counters, Log: currentLog()}, nil
	})
}

var _ caddy.AdminRouter = adminAPI{}
