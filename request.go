package sluice

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/bodyfield"
)

var errTooEarly = &rejection{
	status: http.StatusTooEarly, Code: "too_early", Message: "the client's address is not proven until the TLS handshake is complete",
}

// A request is what keys are read from. It works out nothing twice.
type request struct {
	*http.Request
	forMatchers *http.Request
	server      *serverInfo
	repl        *caddy.Replacer

	ip     netip.Addr
	ipRead bool
	fields map[string][]string
	single [1]string
}

func newRequest(r *http.Request, server *serverInfo) request {
	return request{Request: r, forMatchers: r, server: server, repl: replacerOf(r)}
}

func replacerOf(r *http.Request) *caddy.Replacer {
	return r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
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

// shareMethod shows our matchers "post" as POST, which some backends take it for.
func (q *request) shareMethod() {
	if upper := strings.ToUpper(q.Method); upper != q.Method {
		q.forMatchers = q.forMatchers.WithContext(q.forMatchers.Context())
		q.forMatchers.Method = upper
	}
}

// checkHandshake refuses HTTP/3 early data, whose address anyone could forge.
func (q *request) checkHandshake() error {
	if q.TLS != nil && !q.TLS.HandshakeComplete {
		return errTooEarly
	}
	return nil
}

func (q *request) bodyField(field string) ([]string, error) {
	if values, known := q.fields[field]; known {
		return values, nil
	}
	body, err := bodyfield.Read(q.Request)
	if err != nil {
		return nil, bodyRejection(err)
	}
	values, err := body.Values(field)
	if err != nil {
		return nil, bodyRejection(err)
	}
	if q.fields == nil {
		q.fields = map[string][]string{}
	}
	q.fields[field] = values
	return values, nil
}

// wholeBody stands in for Caddy's placeholder, which reads without a cap.
func (q *request) wholeBody() ([]string, error) {
	body, err := bodyfield.Read(q.Request)
	if err != nil {
		return nil, bodyRejection(err)
	}
	return q.one(string(body.Raw()))
}

func bodyRejection(err error) error {
	if cause, ok := errors.AsType[*bodyfield.Error](err); ok {
		return &rejection{status: cause.Status, Code: cause.Code, Message: cause.Message}
	}
	return err
}
