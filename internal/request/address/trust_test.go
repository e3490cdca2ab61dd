package address

import (
	"net/netip"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// If this fails after an upgrade of Caddy, the private field has moved.
func TestCaddyKeepsTrustedProxiesWhereWeLook(t *testing.T) {
	ctx, err := caddy.ProvisionContext(&caddy.Config{
		Admin: &caddy.AdminConfig{Disabled: true},
		AppsRaw: caddy.ModuleMap{"http": []byte(`{"servers": {
			"direct": {"listen": ["127.0.0.1:1"], "automatic_https": {"disable": true}},
			"proxied": {"listen": ["127.0.0.1:2"], "automatic_https": {"disable": true},
				"trusted_proxies": {"source": "static", "ranges": ["203.0.113.5"]}}}}`)},
	})
	if err != nil {
		t.Fatal(err)
	}
	app, err := ctx.App("http")
	if err != nil {
		t.Fatal(err)
	}
	servers := app.(*caddyhttp.App).Servers
	if ProxiesOf(servers["direct"]).Any() || !ProxiesOf(servers["proxied"]).Any() {
		t.Error("the two servers cannot be told apart")
	}
	for name, server := range servers {
		for _, text := range []string{"203.0.113.5", "203.0.113.6"} {
			address, want := netip.MustParseAddr(text), name == "proxied" && text == "203.0.113.5"
			if read, asked := ProxiesOf(server).Include(nil, address), (Proxies{asked: server}).Include(nil, address); read != want || asked != want {
				t.Errorf("%s trusts %s: %v by its field, and %v by its answer", name, text, read, asked)
			}
		}
	}
	if servers["proxied"].TrustedProxiesRaw != nil {
		t.Error("Caddy now keeps TrustedProxiesRaw: read that instead")
	}
}
