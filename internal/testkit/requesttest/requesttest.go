// Package requesttest makes requests as a handler sees them, without a server.
package requesttest

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/internal/request/address"
	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
)

// New returns a request from 192.0.2.1. It is a POST if it has a body. Each header is
// given as "Name: value".
func New(target, body string, headers ...string) *request.Request {
	r := httptest.NewRequest(http.MethodGet, target, strings.NewReader(body))
	if body != "" {
		r.Method = http.MethodPost
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	w, server := httptest.NewRecorder(), new(caddyhttp.Server)
	return request.New(w, caddyhttp.PrepareRequest(r, caddy.NewReplacer(), w, server), &request.Route{
		Server: server, Bodies: buffer.NewPool(),
		ClientIP:         func(r *http.Request, _ bool) netip.Addr { return address.Parse(r.RemoteAddr) },
		StrippedPrefixes: func() []string { return nil },
	})
}
