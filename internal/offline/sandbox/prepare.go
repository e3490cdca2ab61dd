package sandbox

import (
	"context"
	"net"
	"net/http"
	"net/url"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/request/address"
)

// routeGroupKey is where Caddy notes which groups of routes a request has been in. It does not export it.
const routeGroupKey = caddy.CtxKey("route_group")

// A prepared is what Caddy makes for each request, kept for the next: making it takes a third of a
// replay's time. It is the request's context, and answers for the values that change.
type prepared struct {
	context.Context
	visit   *Visit
	server  *server
	request *http.Request

	replacer *caddy.Replacer
	// unused is the replacer before any handler has added to it.
	unused caddy.Replacer
	vars   map[string]any
	groups map[string]struct{}

	// These make the original request, if that is asked for.
	sentURL  url.URL
	original any
}

func newPrepared(v *Visit, s *server) *prepared {
	p := &prepared{visit: v, server: s, replacer: caddy.NewReplacer()}
	p.request = caddyhttp.PrepareRequest(v.Request, p.replacer, &v.recorder, s.Server)
	p.Context, p.unused = p.request.Context(), *p.replacer
	p.vars = p.Context.Value(caddyhttp.VarsCtxKey).(map[string]any)
	p.groups = p.Context.Value(routeGroupKey).(map[string]struct{})
	return p
}

// prepare does what caddyhttp.PrepareRequest does. Only that knows whom Caddy takes for the client behind a proxy.
func (v *Visit) prepare(s *server) *http.Request {
	peer := v.Request.RemoteAddr
	isTrustedSocket := s.TrustedProxiesUnix && peer == "@"
	isTrusted := isTrustedSocket || s.proxies.Any() && s.proxies.Include(v.Request, address.Parse(peer))
	if isTrusted && s.readsClientIP {
		return caddyhttp.PrepareRequest(v.Request, caddy.NewReplacer(), &v.recorder, s.Server)
	}
	if v.prepared == nil || v.prepared.server != s {
		v.prepared = newPrepared(v, s)
	}
	p := v.prepared
	*p.request = *v.Request.WithContext(p)
	*p.replacer = p.unused
	p.sentURL, p.original = *v.Request.URL, nil
	p.replacer.DeleteByPrefix("")
	clear(p.groups)

	started := p.vars["start_time"]
	if len(p.vars) > 3 {
		clear(p.vars) // a handler has added to the three below
	}
	ip, _, _ := net.SplitHostPort(peer) // a unix socket has none
	p.vars["start_time"] = started
	p.vars[caddyhttp.TrustedProxyVarKey] = isTrusted
	p.vars[caddyhttp.ClientIPVarKey] = ip
	return p.request
}

// Value implements context.Context.
func (p *prepared) Value(key any) any {
	switch key := key.(type) {
	case visitKey:
		return p.visit
	case caddy.CtxKey:
		switch key {
		case caddy.ReplacerCtxKey:
			return p.replacer
		case caddyhttp.VarsCtxKey:
			return p.vars
		case caddyhttp.ServerCtxKey:
			return p.server.Server
		case caddyhttp.ErrorCtxKey:
			return nil
		case caddyhttp.OriginalRequestCtxKey:
			if sent := p.visit.Request; p.original == nil {
				p.original = http.Request{Method: sent.Method, RemoteAddr: sent.RemoteAddr, RequestURI: sent.RequestURI, URL: &p.sentURL}
			}
			return p.original
		}
	}
	return p.Context.Value(key)
}
