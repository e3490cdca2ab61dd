package address

import (
	"net/http"
	"net/netip"
	"net/url"
	"reflect"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// Proxies are those that a server trusts. The zero value has none.
type Proxies struct {
	source caddyhttp.IPRangeSource
	// asked is set in place of source if Caddy keeps that elsewhere than it did.
	asked *caddyhttp.Server
}

// ProxiesOf reads a private field, which a test pins. Caddy empties the public one before it
// provisions any handler, and otherwise answers only by preparing a whole request.
func ProxiesOf(server *caddyhttp.Server) Proxies {
	field := reflect.ValueOf(server).Elem().FieldByName("trustedProxies")
	if !field.IsValid() || field.Type() != reflect.TypeFor[caddyhttp.IPRangeSource]() {
		return Proxies{asked: server}
	}
	return Proxies{source: *(*caddyhttp.IPRangeSource)(field.Addr().UnsafePointer())}
}

// Any reports whether the server is known to have trusted_proxies.
func (p Proxies) Any() bool { return p.source != nil }

// Include asks each time, since a plugin may change its ranges. r is the request that has the address.
func (p Proxies) Include(r *http.Request, address netip.Addr) bool {
	if p.asked != nil {
		probe := &http.Request{RemoteAddr: netip.AddrPortFrom(address, 0).String(), URL: new(url.URL)}
		return PeerIsTrusted(caddyhttp.PrepareRequest(probe, caddy.NewEmptyReplacer(), nil, p.asked))
	}
	return p.Any() && slices.ContainsFunc(p.source.GetIPRanges(r), func(proxies netip.Prefix) bool { return proxies.Contains(address) })
}

// PeerIsTrusted reports whether r came straight from a trusted proxy.
func PeerIsTrusted(r *http.Request) bool {
	trusted, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool)
	return trusted
}
