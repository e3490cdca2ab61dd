package sluice

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// proxiedServer trusts 10.0.0.0/8 and Cloudflare.
func proxiedServer(f *testing.F) *clientIPFinder {
	ctx, err := caddy.ProvisionContext(&caddy.Config{
		Admin: &caddy.AdminConfig{Disabled: true},
		AppsRaw: caddy.ModuleMap{"http": []byte(`{"servers": {"main": {"listen": ["127.0.0.1:0"], "automatic_https": {"disable": true},
			"trusted_proxies": {"source": "cloudflare_static", "ranges": ["10.0.0.0/8"]}}}}`)},
	})
	if err != nil {
		f.Fatal(err)
	}
	app, err := ctx.App("http")
	if err != nil {
		f.Fatal(err)
	}
	return newClientIPFinder(app.(*caddyhttp.App).Servers["main"], nil)
}

// Nothing that a client sends changes the address that a proxy appends for it.
func FuzzForwardedAddress(f *testing.F) {
	server, client := proxiedServer(f), netip.MustParseAddr("203.0.113.9")
	f.Add("", "", uint8(0))
	f.Add("10.0.0.1, 172.64.0.1", "192.0.2.1", uint8(1))
	f.Add("[::1]:80,unknown,,fe80::1%eth0", "240.0.0.1", uint8(2))
	f.Add(strings.Repeat("10.0.0.1,", 100), "x", uint8(3))
	f.Fuzz(func(t *testing.T, forged, forgedVisitor string, proxies uint8) {
		appended := client.String() + strings.Repeat(", 10.0.0.2", int(proxies%8))
		for _, lines := range [][]string{{forged + ", " + appended}, {forged, appended}} {
			r := &http.Request{RemoteAddr: "10.0.0.3:1", Header: http.Header{"X-Forwarded-For": lines, cloudflareHeader: {forgedVisitor}}}
			if got := server.find(r, true); got != client {
				t.Errorf("%q gave %v", lines, got)
			}
		}
		r := &http.Request{RemoteAddr: "10.0.0.3:1", Header: http.Header{"X-Forwarded-For": {forged}, cloudflareHeader: {forgedVisitor}}}
		if got := server.find(r, true); !got.IsValid() || got.Is4In6() || got.Zone() != "" {
			t.Errorf("%q gave %v", forged, got)
		}
	})
}
