package sluice

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/request/address"
)

const cloudflareHeader, cloudflareIPv6Header = "Cf-Connecting-Ip", "Cf-Connecting-Ipv6"

// Cloudflare publishes these at cloudflare.com/ips. The list is of 2026-10-10.
var cloudflareRanges = mustParsePrefixes(`
	173.245.48.0/20 103.21.244.0/22 103.22.200.0/22 103.31.4.0/22 141.101.64.0/18
	108.162.192.0/18 190.93.240.0/20 188.114.96.0/20 197.234.240.0/22 198.41.128.0/17
	162.158.0.0/15 104.16.0.0/13 104.24.0.0/14 172.64.0.0/13 131.0.72.0/22
	2400:cb00::/32 2606:4700::/32 2803:f800::/32 2405:b500::/32 2405:8100::/32
	2a06:98c0::/29 2c0f:f248::/32`)

// With Pseudo IPv4, Cloudflare hashes an IPv6 address into this range, and a
// client with a /64 would have any number of them.
var pseudoIPv4 = netip.MustParsePrefix("240.0.0.0/4")

func mustParsePrefixes(list string) (prefixes []netip.Prefix) {
	for text := range strings.FieldsSeq(list) {
		prefixes = append(prefixes, netip.MustParsePrefix(text))
	}
	return prefixes
}

func isCloudflare(ip netip.Addr) bool {
	return slices.ContainsFunc(cloudflareRanges, func(p netip.Prefix) bool { return p.Contains(ip) })
}

// cloudflareVisitor is the client that a trusted hop reports, if it is Cloudflare's.
func cloudflareVisitor(h http.Header, hop netip.Addr) netip.Addr {
	if visitor := lastHop(h, cloudflareHeader); visitor.IsValid() && isCloudflare(hop) {
		return visitor
	}
	return netip.Addr{}
}

func lastHop(h http.Header, header string) (hop netip.Addr) {
	if values := h[header]; len(values) > 0 {
		hop = address.Parse(values[len(values)-1])
	}
	return hop
}

// CloudflareRanges is a source of trusted proxies: Cloudflare's published
// addresses, built in, so that no start depends on a download.
type CloudflareRanges struct {
	// Further addresses or CIDR ranges to trust. "private_ranges" stands for all
	// private ones.
	Ranges []string `json:"ranges,omitempty"`

	prefixes []netip.Prefix
}

// CaddyModule returns the Caddy module information.
func (*CloudflareRanges) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.ip_sources.cloudflare_static", New: func() caddy.Module { return new(CloudflareRanges) }}
}

// Provision parses the ranges.
func (c *CloudflareRanges) Provision(caddy.Context) error {
	c.prefixes = slices.Clone(cloudflareRanges)
	for _, given := range c.Ranges {
		texts := []string{given}
		if given == "private_ranges" {
			texts = caddyhttp.PrivateRangesCIDR()
		}
		for _, text := range texts {
			prefix, err := caddyhttp.CIDRExpressionToPrefix(text)
			if err != nil {
				return fmt.Errorf("cloudflare_static: %q is no address, CIDR range or private_ranges", text)
			}
			c.prefixes = append(c.prefixes, prefix)
		}
	}
	return nil
}

// GetIPRanges implements caddyhttp.IPRangeSource.
func (c *CloudflareRanges) GetIPRanges(*http.Request) []netip.Prefix { return c.prefixes }

// UnmarshalCaddyfile reads
//
//	cloudflare_static [<range>...]
func (c *CloudflareRanges) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	c.Ranges = d.RemainingArgs()
	if d.NextBlock(d.Nesting()) {
		return d.Err("cloudflare_static takes no block: put the ranges on its line")
	}
	if err := c.Provision(caddy.Context{}); err != nil {
		return d.WrapErr(err)
	}
	return nil
}

var (
	_ caddy.Provisioner       = (*CloudflareRanges)(nil)
	_ caddyfile.Unmarshaler   = (*CloudflareRanges)(nil)
	_ caddyhttp.IPRangeSource = (*CloudflareRanges)(nil)
)
