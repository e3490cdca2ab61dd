// Package sluice is a rate limiter for Caddy. Any number of nodes enforce one
// exact limit through Redis, and each limits on its own while Redis is away.
package sluice

import (
	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
)

// The app, the global option, the handler and its directive share one name.
const (
	moduleName         = "rate_limit"
	afterAuthDirective = "rate_limit_after_auth"
)

func init() {
	caddy.RegisterModule(new(App))
	caddy.RegisterModule(new(Handler))
	caddy.RegisterModule(new(CloudflareRanges))
	caddy.RegisterModule(adminAPI{})
	caddycmd.RegisterCommand(command)

	httpcaddyfile.RegisterGlobalOption(moduleName, parseGlobalOption)
	httpcaddyfile.RegisterDirective(moduleName, parseDirective)
	httpcaddyfile.RegisterDirective(afterAuthDirective, parseDirective)
	httpcaddyfile.RegisterDirectiveOrder(moduleName, httpcaddyfile.Before, "basicauth")
	httpcaddyfile.RegisterDirectiveOrder(afterAuthDirective, httpcaddyfile.After, "forward_auth")
}
