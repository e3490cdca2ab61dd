package sluice

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

func keysOf(t *testing.T, z *Zone, a, b string) (texts []string, id identity) {
	r := httptest.NewRequest(http.MethodGet, "/?"+url.Values{"a": {a}, "b": {b}}.Encode(), nil)
	r = caddyhttp.PrepareRequest(r, caddy.NewReplacer(), nil, new(caddyhttp.Server))
	q := newRequest(r, &serverInfo{Server: new(caddyhttp.Server)}, nil)
	if err := z.identify(&q, &id); err != nil || id.keys != 1 {
		t.Fatalf("%d keys, %v", id.keys, err)
	}
	for _, v := range id.values {
		texts = append(texts, v.text+"\x00"+v.address.String())
	}
	return texts, id
}

// Two requests share a key exactly when their template and values are the same.
func FuzzKeyTemplates(f *testing.F) {
	f.Add("", "xy", "z", "x", "yz")
	f.Add(" ", "a b", "c", "a", "b c")
	f.Add(`\{`, "::1", "", "::2", "")
	f.Add("}", "192.0.2.1", "{http.request.uri.query.a}", "::ffff:192.0.2.1", "\x00")
	f.Fuzz(func(t *testing.T, between, a1, b1, a2, b2 string) {
		z := &Zone{
			Key:          "{http.request.uri.query.a}" + strings.ReplaceAll(between, "file.", "") + "{http.request.uri.query.b}",
			FallbackKeys: []string{"{http.request.uri.query.a}"}, MaxEvents: 1, Window: caddy.Duration(time.Second),
		}
		if z.compile("zone", new(Handler)) != nil || len(z.templates[0].placeholders) != 2 {
			return
		}
		values1, id1 := keysOf(t, z, a1, b1)
		values2, id2 := keysOf(t, z, a2, b2)
		same := id1.template == id2.template && len(values1) == len(values2) && values1[0] == values2[0] && values1[len(values1)-1] == values2[len(values2)-1]
		if (id1.template.key(id1.values) == id2.template.key(id2.values)) != same {
			t.Errorf("%q and %q", z.describe(id1.template, id1.values), z.describe(id2.template, id2.values))
		}
	})
}

// proxiedServer trusts 10.0.0.0/8 and Cloudflare.
func proxiedServer(f *testing.F) *serverInfo {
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
	return &serverInfo{Server: app.(*caddyhttp.App).Servers["main"]}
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
			if got := server.clientIP(r, true); got != client {
				t.Errorf("%q gave %v", lines, got)
			}
		}
		r := &http.Request{RemoteAddr: "10.0.0.3:1", Header: http.Header{"X-Forwarded-For": {forged}, cloudflareHeader: {forgedVisitor}}}
		if got := server.clientIP(r, true); !got.IsValid() || got.Is4In6() || got.Zone() != "" {
			t.Errorf("%q gave %v", forged, got)
		}
	})
}
