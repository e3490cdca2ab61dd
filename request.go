package sluice

import (
	"context"
	"maps"
	"net/http"
	"net/netip"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/request/reading"
)

// A request is what keys are read from. It works out nothing twice.
type request struct {
	*http.Request
	forMatchers *http.Request
	server      *serverInfo
	repl        *caddy.Replacer
	// prefixes returns those that may have been stripped from the path.
	prefixes func() []string

	ip           netip.Addr
	allReadings  reading.Readings
	ipRead, read bool
	body         requestBody
	single       [1]string
}

func newRequest(r *http.Request, server *serverInfo, prefixes func() []string) request {
	return request{Request: r, forMatchers: r, server: server, repl: reading.ReplacerOf(r), prefixes: prefixes}
}

// lookUp returns Caddy's value of a placeholder, or "" if it has none.
func (q *request) lookUp(name string) string {
	text, _ := q.repl.GetString(name)
	return text
}

// one makes a list of one value, which is good until the next call.
func (q *request) one(text string) ([]string, error) {
	q.single[0] = text
	return q.single[:], nil
}

func (q *request) readings() *reading.Readings {
	if !q.read {
		q.allReadings, q.read = reading.Of(q.forMatchers, q.prefixes), true
	}
	return &q.allReadings
}

func (q *request) captures(name string) []string { return q.readings().Captures(name) }

func (q *request) viaTrustedProxy() bool {
	trusted, _ := caddyhttp.GetVar(q.Context(), caddyhttp.TrustedProxyVarKey).(bool)
	return trusted
}

// clientIP is invalid for a peer on a unix socket.
func (q *request) clientIP() netip.Addr {
	if !q.ipRead {
		q.ip, q.ipRead = q.server.clientIP(q.Request, q.viaTrustedProxy()), true
	}
	return q.ip
}

// shareClientIP keeps our matchers from being fooled where our keys are not.
// They get copies: after forward_auth, a dialer may still be reading Caddy's
// variables, and a write to that map would end the process.
func (q *request) shareClientIP() {
	if !q.viaTrustedProxy() || !q.clientIP().IsValid() {
		return
	}
	ctx, ip := q.Context(), q.clientIP().String()
	if caddyhttp.GetVar(ctx, caddyhttp.ClientIPVarKey) == ip {
		return
	}
	vars := maps.Clone(ctx.Value(caddyhttp.VarsCtxKey).(map[string]any))
	vars[caddyhttp.ClientIPVarKey] = ip
	repl := caddy.NewEmptyReplacer()
	repl.Set(clientIPPlaceholder, ip)
	repl.Map(q.repl.Get)
	q.repl = repl
	q.forMatchers = q.WithContext(context.WithValue(context.WithValue(ctx, caddyhttp.VarsCtxKey, vars), caddy.ReplacerCtxKey, repl))
}
