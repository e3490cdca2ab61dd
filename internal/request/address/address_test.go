package address_test

import (
	"net/netip"
	"testing"

	"github.com/caddysluice/caddy-sluice/internal/request/address"
)

func TestParse(t *testing.T) {
	for want, texts := range map[string][]string{
		"192.0.2.1":   {"192.0.2.1", "192.0.2.1:80", "::ffff:192.0.2.1", "[::ffff:192.0.2.1]:80"},
		"2001:db8::1": {"2001:DB8::1", "[2001:db8::1]", "[2001:db8::1]:80", "2001:db8::1%eth0"},
		"invalid IP":  {"", "@", "unknown", "example.com:80", "192.0.2.1:x", "192.0.2.0/24"},
	} {
		for _, text := range texts {
			if got := address.Parse(text).String(); got != want {
				t.Errorf("%q gives %s, want %s", text, got, want)
			}
		}
	}
}

// The addresses in a network's own NAT64 prefix have the four layouts of RFC 6052.
func TestUnwrapFindsTheIPv4Address(t *testing.T) {
	for _, text := range []string{
		"192.0.2.33", "::ffff:192.0.2.33", "::ffff:0:192.0.2.33", "64:ff9b::192.0.2.33", "2002:c000:221::1", "2001:0:1:2:3:4:3fff:fdde",
		"64:ff9b:1:c000:2:2100::", "64:ff9b:1:3c0:0:221::", "64:ff9b:1:344:c0:2:2100:0", "64:ff9b:1:344::192.0.2.33",
	} {
		if got := address.Unwrap(netip.MustParseAddr(text)).String(); got != "192.0.2.33" {
			t.Errorf("%s gives %s", text, got)
		}
	}
}

func TestSubscriber(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.33": "192.0.2.33", "64:ff9b::192.0.2.33": "192.0.2.33",
		"2001:db8:1:2ff::1": "2001:db8:1:200::", "2001:db8:1:300::1": "2001:db8:1:300::",
	} {
		if got := address.Subscriber(netip.MustParseAddr(text)).String(); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}
