// Package request is an HTTP request as one handler sees it: its client's address, its
// readings and its body. It works out nothing twice, and nothing that is not asked for.
package request

import (
	"context"
	"maps"
	"net/http"
	"net/netip"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/request/address"
	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
	"github.com/caddysluice/caddy-sluice/internal/request/earlydata"
	"github.com/caddysluice/caddy-sluice/internal/request/reading"
)

const (
	// ClientIPPlaceholder is the name behind the Caddyfile's {client_ip}.
	ClientIPPlaceholder = "http.vars." + caddyhttp.ClientIPVarKey
	// NoAddress is written for the address of a peer on a unix socket.
	NoAddress = "local"
)

// A Route is what all requests to one handler have in common.
type Route struct {
	Server *caddyhttp.Server
	// ClientIP finds whom a request is from, behind the server's trusted proxies.
	ClientIP func(r *http.Request, peerTrusted bool) netip.Addr
	// StrippedPrefixes returns those that may have been taken off the path on the way here.
	StrippedPrefixes func() []string
	Bodies           *buffer.Pool
}

// A Request whose body has been read must be released.
type Request struct {
	*http.Request
	// Writer is the one that the handler was given.
	Writer http.ResponseWriter

	route           *Route
	forMatchers     *http.Request
	repl, caddyRepl *caddy.Replacer
	hasWaited       bool
	body            body

	clientIP                 netip.Addr
	readings                 reading.Readings
	hasClientIP, hasReadings bool
}

// New takes a request that Caddy has prepared.
func New(w http.ResponseWriter, r *http.Request, route *Route) *Request {
	req := requests.Get().(*Request)
	req.Request, req.Writer, req.route, req.forMatchers, req.repl = r, w, route, r, reading.ReplacerOf(r)
	req.caddyRepl = req.repl
	return req
}

var requests = sync.Pool{New: func() any { return new(Request) }}

// IsSelfContained reports whether nothing has been started that might outlive the
// handler: the request has not waited, and its body has not been touched.
func (r *Request) IsSelfContained() bool { return r.body.buffer == nil && !r.hasWaited }

// Recycle lets another request have the memory of one that is self-contained.
func (r *Request) Recycle() {
	*r = Request{}
	requests.Put(r)
}

// Replacer is the one that all of Caddy's handlers share.
func (r *Request) Replacer() *caddy.Replacer { return r.caddyRepl }

// HasAccessLog reports whether the server logs any request.
func (r *Request) HasAccessLog() bool { return r.route.Server.Logs != nil }

// Placeholder returns Caddy's value for a name, or "" if it has none.
func (r *Request) Placeholder(name string) string {
	text, _ := r.repl.GetString(name)
	return text
}

// Readings are what matchers are run on.
func (r *Request) Readings() *reading.Readings {
	if !r.hasReadings {
		r.readings, r.hasReadings = reading.Of(r.forMatchers, r.route.StrippedPrefixes), true
	}
	return &r.readings
}

// ProveAddress waits until the peer has shown that its address is its own, which an
// HTTP/3 client may not have yet.
func (r *Request) ProveAddress() error { return earlydata.Await(r.Writer, r.Request) }

// ClientIP is invalid for a peer on a unix socket.
func (r *Request) ClientIP() netip.Addr {
	if !r.hasClientIP {
		r.clientIP, r.hasClientIP = r.route.ClientIP(r.Request, address.PeerIsTrusted(r.Request)), true
	}
	return r.clientIP
}

// ClientIPText is for logs and events.
func (r *Request) ClientIPText() string {
	if ip := r.ClientIP(); ip.IsValid() {
		return ip.String()
	}
	return NoAddress
}

// ShareClientIP gives ClientIP to matchers and placeholders in place of Caddy's, so that
// they are not fooled where keys are not. It must come before Readings.
//
// They get copies: after forward_auth, a dialer may still be reading Caddy's variables,
// and a write to that map would end the process.
func (r *Request) ShareClientIP() {
	if !address.PeerIsTrusted(r.Request) || !r.ClientIP().IsValid() {
		return
	}
	ctx, ip := r.Context(), r.ClientIP().String()
	if caddyhttp.GetVar(ctx, caddyhttp.ClientIPVarKey) == ip {
		return
	}
	vars := maps.Clone(ctx.Value(caddyhttp.VarsCtxKey).(map[string]any))
	vars[caddyhttp.ClientIPVarKey] = ip
	repl := caddy.NewEmptyReplacer()
	repl.Set(ClientIPPlaceholder, ip)
	repl.Map(r.repl.Get)
	r.repl = repl
	r.forMatchers = r.WithContext(context.WithValue(context.WithValue(ctx, caddyhttp.VarsCtxKey, vars), caddy.ReplacerCtxKey, repl))
}
