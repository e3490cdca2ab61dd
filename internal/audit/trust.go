package audit

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/request/address"
)

// checkTrust warns of trusted_proxies that let a client choose its address.
func checkTrust(server *caddyhttp.Server, w *Warnings) {
	proxies, probe := address.ProxiesOf(server), &http.Request{URL: new(url.URL), Header: http.Header{}}
	// No one network has two addresses that are this far apart.
	trustsBoth := func(a, b string) bool {
		return proxies.Include(probe, netip.MustParseAddr(a)) && proxies.Include(probe, netip.MustParseAddr(b))
	}
	// Strict changes which address of a list counts, and other headers have only one.
	readsList := slices.ContainsFunc(server.ClientIPHeaders, func(header string) bool {
		return strings.Contains(strings.ToLower(header), "forwarded")
	})
	switch {
	case trustsBoth("11.1.2.3", "123.1.2.3") || trustsBoth("129.1.2.3", "222.1.2.3") || trustsBoth("2001:db8::1", "2a0f::1"):
		w.Warn("", "trusted_proxies trusts the whole internet, so any client can evade a limit by making up its address",
			"list only the addresses that your own proxies connect from")
	case proxies.Any() && server.TrustedProxiesStrict == 0 && readsList:
		w.Warn("", "trusted_proxies is not strict, so outside rate_limit a client can choose its own client_ip",
			`add "trusted_proxies_strict" to the global servers option`)
	}
}
