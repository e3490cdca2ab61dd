package sluice

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/internal/request/address"
)

const (
	// maxHops caps the walk.
	maxHops = 32
	// A stray forwarded header proves nothing; this many call for a warning.
	forwardedBeforeWarning = 10
)

// A clientIPFinder works out whom the requests of one server are from.
type clientIPFinder struct {
	server    *caddyhttp.Server
	log       *zap.Logger
	forwarded atomic.Int64 // requests from a proxy that is not trusted
	// proxyHeaders are those that show a proxy, in Go's canonical case.
	proxyHeaders []string
	proxies      address.Proxies
}

func newClientIPFinder(server *caddyhttp.Server, log *zap.Logger) *clientIPFinder {
	f := &clientIPFinder{server: server, log: log, proxyHeaders: []string{cloudflareHeader}, proxies: address.ProxiesOf(server)}
	for _, header := range server.ClientIPHeaders {
		f.proxyHeaders = append(f.proxyHeaders, http.CanonicalHeaderKey(header))
	}
	return f
}

// find returns the nearest address that no trusted proxy vouches for. Caddy's
// own is the farthest, which the client chooses, unless trusted_proxies_strict
// is set.
func (f *clientIPFinder) find(r *http.Request, peerTrusted bool) netip.Addr {
	client := f.nearestUntrusted(r, peerTrusted)
	if peerTrusted && pseudoIPv4.Contains(client) {
		if actual := lastHop(r.Header, cloudflareIPv6Header); actual.IsValid() {
			return actual
		}
	}
	return client
}

func (f *clientIPFinder) nearestUntrusted(r *http.Request, peerTrusted bool) netip.Addr {
	peer := address.Parse(r.RemoteAddr)
	if !peerTrusted {
		f.noteUntrustedProxy(r, peer)
		return peer
	}
	if visitor := cloudflareVisitor(r.Header, peer); visitor.IsValid() {
		return visitor
	}

	client := peer
	for _, header := range f.server.ClientIPHeaders {
		farthest, final := f.walk(r, header)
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
func (f *clientIPFinder) walk(r *http.Request, header string) (farthest netip.Addr, final bool) {
	hops := 0
	for _, line := range slices.Backward(r.Header.Values(header)) {
		for line != "" {
			comma := strings.LastIndexByte(line, ',')
			text := strings.TrimSpace(line[comma+1:])
			line = line[:max(comma, 0)]
			if text == "" {
				continue
			}
			hop := address.Parse(text)
			hops++
			// Past an entry that is no address, nobody vouches for the rest.
			if !hop.IsValid() || hops > maxHops {
				return farthest, false
			}
			if !f.proxies.Include(r, hop) {
				return hop, true
			}
			if visitor := cloudflareVisitor(r.Header, hop); visitor.IsValid() {
				return visitor, true
			}
			farthest = hop
		}
	}
	return farthest, false
}

// noteUntrustedProxy warns once if all clients seem to share a proxy's address.
func (f *clientIPFinder) noteUntrustedProxy(r *http.Request, peer netip.Addr) {
	forwards := func(header string) bool { return len(r.Header[header]) > 0 }
	hasWarned := f.forwarded.Load() >= forwardedBeforeWarning
	if hasWarned || !slices.ContainsFunc(f.proxyHeaders, forwards) {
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
	if f.forwarded.Add(1) == forwardedBeforeWarning {
		f.log.Warn("forwarded requests keep coming from a proxy that is not trusted, so all its clients share one limit",
			zap.String("proxy", r.RemoteAddr), zap.String("fix", `add "`+trust+`" and "trusted_proxies_strict" to the global servers option`))
	}
}
