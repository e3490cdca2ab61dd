package address

import (
	"net/http"
	"net/netip"
	"net/url"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// IsTrusted asks Caddy how it would treat a connection from address: the server keeps
// its trusted ranges to itself, and a plugin may change them at any time.
func IsTrusted(server *caddyhttp.Server, address netip.Addr) bool {
	probe := &http.Request{RemoteAddr: netip.AddrPortFrom(address, 0).String(), URL: new(url.URL)}
	return PeerIsTrusted(caddyhttp.PrepareRequest(probe, caddy.NewEmptyReplacer(), nil, server))
}

// PeerIsTrusted reports whether r came straight from a trusted proxy.
func PeerIsTrusted(r *http.Request) bool {
	trusted, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool)
	return trusted
}
