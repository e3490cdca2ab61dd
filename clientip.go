package sluice

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
)

const (
	// maxHops caps the walk, each step of which asks the server.
	maxHops = 32
	// A stray forwarded header proves nothing; this many call for a warning.
	forwardedBeforeWarning = 10
)

// clientIP finds the nearest address that no trusted proxy vouches for. Caddy's
// own is the farthest, which the client chooses, unless trusted_proxies_strict
// is set.
func (s *serverInfo) clientIP(r *http.Request, peerTrusted bool) netip.Addr {
	client := s.nearestUntrusted(r, peerTrusted)
	if peerTrusted && pseudoIPv4.Contains(client) {
		if actual := lastHop(r.Header, cloudflareIPv6Header); actual.IsValid() {
			return actual
		}
	}
	return client
}

func (s *serverInfo) nearestUntrusted(r *http.Request, peerTrusted bool) netip.Addr {
	peer := parseHop(r.RemoteAddr)
	if !peerTrusted {
		s.noteUntrustedProxy(r, peer)
		return peer
	}
	if visitor := cloudflareVisitor(r.Header, peer); visitor.IsValid() {
		return visitor
	}

	client := peer
	for _, header := range s.ClientIPHeaders {
		farthest, final := s.walk(r.Header, header)
		if final {
			return farthest
		}
		if client == peer && farthest.IsValid() {
			client = farthest
		}
	}
	return client
}

// walk follows one header from the right. Its answer is final unless every
// address that it could read was trusted.
func (s *serverInfo) walk(h http.Header, header string) (farthest netip.Addr, final bool) {
	hops := 0
	for _, line := range slices.Backward(h.Values(header)) {
		for line != "" {
			comma := strings.LastIndexByte(line, ',')
			text := strings.TrimSpace(line[comma+1:])
			if line = line[:max(comma, 0)]; text == "" {
				continue
			}
			hop := parseHop(text)
			// Past an entry that is no address, nobody vouches for the rest.
			if hops++; !hop.IsValid() || hops > maxHops {
				return farthest, false
			}
			if !s.trusts(hop) {
				return hop, true
			}
			if visitor := cloudflareVisitor(h, hop); visitor.IsValid() {
				return visitor, true
			}
			farthest = hop
		}
	}
	return farthest, false
}

// parseHop returns an invalid address for anything but an IP, with or without a port.
func parseHop(text string) netip.Addr {
	if strings.Count(text, ":") == 1 || strings.Contains(text, "]:") {
		withPort, _ := netip.ParseAddrPort(text)
		return withPort.Addr().Unmap().WithZone("")
	}
	address, _ := netip.ParseAddr(strings.Trim(text, "[]"))
	return address.Unmap().WithZone("")
}

// trusts asks Caddy how it would treat a connection from address: the server
// keeps its trusted ranges to itself, and a plugin may change them at any time.
func (s *serverInfo) trusts(address netip.Addr) bool {
	probe := &http.Request{RemoteAddr: netip.AddrPortFrom(address, 0).String(), URL: new(url.URL)}
	probe = caddyhttp.PrepareRequest(probe, caddy.NewEmptyReplacer(), nil, s.Server)
	trusted, _ := caddyhttp.GetVar(probe.Context(), caddyhttp.TrustedProxyVarKey).(bool)
	return trusted
}

// noteUntrustedProxy warns once if all clients seem to share a proxy's address.
func (s *serverInfo) noteUntrustedProxy(r *http.Request, peer netip.Addr) {
	forwards := func(header string) bool { return len(r.Header.Values(header)) > 0 }
	if s.forwarded.Load() >= forwardedBeforeWarning || !slices.ContainsFunc(s.ClientIPHeaders, forwards) && !forwards(cloudflareHeader) {
		return
	}
	var trust string
	switch {
	case isCloudflare(peer):
		trust = "trusted_proxies cloudflare_static"
	case peer.IsPrivate() || peer.IsLoopback():
		trust = "trusted_proxies static " + peer.String()
	case !peer.IsValid():
		trust = "trusted_proxies_unix"
	default:
		return
	}
	if s.forwarded.Add(1) == forwardedBeforeWarning {
		s.log.Warn("forwarded requests keep coming from a proxy that is not trusted, so all its clients share one limit",
			zap.String("proxy", r.RemoteAddr), zap.String("fix", `add "`+trust+`" and "trusted_proxies_strict" to the global servers option`))
	}
}
