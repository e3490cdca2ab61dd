package key

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/request"
)

// These begin the names of the families of placeholders.
const (
	HeaderPrefix    = requestPrefix + "header."
	CookiePrefix    = requestPrefix + "cookie."
	QueryPrefix     = requestPrefix + "uri.query."
	BodyFieldPrefix = "http.rate_limit.body."
	VarsPrefix      = "http.vars."
	requestPrefix   = "http.request."
	capturePrefix   = "http.regexp."
)

var (
	// Other plain words, such as {real_ip}, may be a map's: the audit knows those.
	guessAtClientIP = regexp.MustCompile(`^(http\.|http\.request\.|request\.)(remote|client|real)[_.]?(ip|addr|address)$|^remote_ip$`)
	certificateName = regexp.MustCompile(`(\.san\.\w+)\.\d+$`)

	// Caddy expands these only in a Caddyfile, and only before a plain word.
	shorthandPrefixes = map[string]string{
		"body": BodyFieldPrefix, "header": HeaderPrefix, "cookie": CookiePrefix, "query": QueryPrefix, "vars": VarsPrefix, "re": capturePrefix,
	}

	shorthands = sync.OnceValue(httpcaddyfile.NewShorthandReplacer)

	// Handlers and matchers fill these in as a request passes.
	handlerPrefixes = []string{
		"http.auth.", capturePrefix, "http.matchers.", "http.reverse_proxy.", "http.intercept.",
		"http.error", "http.response.", BodyFieldPrefix, "file.",
	}
)

// checkName is there because a placeholder that does not exist has no value, and its
// zone would quietly count by client IP.
func checkName(name string) error {
	written := "{" + name + "}"
	long := LongForm(name)
	switch {
	case strings.TrimSpace(name) == "" || strings.HasSuffix(name, "."):
		return fmt.Errorf("%s lacks a name", written)
	case long != written:
		return fmt.Errorf("%s is a shorthand that Caddy does not expand here: write %s", written, long)
	case guessAtClientIP.MatchString(strings.ToLower(name)):
		return fmt.Errorf("%s is not a placeholder of Caddy: write {client_ip} ({%s} in JSON)", written, request.ClientIPPlaceholder)
	case strings.HasPrefix(name, requestPrefix) && !CaddyKnows(name):
		return fmt.Errorf("%s is not a placeholder of Caddy: check its spelling at caddyserver.com/docs/json/apps/http", written)
	case strings.HasPrefix(name, "http.rate_limit.") && !strings.HasPrefix(name, BodyFieldPrefix):
		return fmt.Errorf("%s cannot be read here: for a field of the body, write {%s<field>}", written, BodyFieldPrefix)
	}
	return nil
}

// LongForm expands a shorthand in any letter case, and returns anything else as it is.
func LongForm(name string) string {
	root, rest, _ := strings.Cut(strings.TrimSpace(name), ".")
	if prefix, ok := shorthandPrefixes[strings.ToLower(root)]; ok && rest != "" {
		return "{" + prefix + rest + "}"
	}
	lower := "{" + strings.ToLower(strings.TrimSpace(name)) + "}"
	tokens := caddyfile.Segment{{Text: lower}}
	shorthands().ApplyToSegment(&tokens)
	if tokens[0].Text != lower {
		return tokens[0].Text
	}
	return "{" + name + "}"
}

// ShortForm writes the usual placeholders of a text as a Caddyfile has them.
func ShortForm(text string) string {
	for root, prefix := range shorthandPrefixes {
		text = strings.ReplaceAll(strings.ReplaceAll(text, ByClientIP, "{client_ip}"), "{"+prefix, "{"+root+".")
	}
	return text
}

// CaddyKnows reports whether a name is one of Caddy's placeholders. It asks Caddy itself,
// about a request that has everything.
func CaddyKnows(name string) bool {
	if slices.ContainsFunc(handlerPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
		return true
	}
	r := &http.Request{
		URL: &url.URL{Path: "/"}, RemoteAddr: "192.0.2.1:1",
		TLS: &tls.ConnectionState{HandshakeComplete: true, PeerCertificates: []*x509.Certificate{{SerialNumber: new(big.Int)}}},
	}
	repl := caddy.NewReplacer()
	caddyhttp.PrepareRequest(r.WithContext(context.WithValue(context.Background(), http.LocalAddrContextKey, new(net.TCPAddr))), repl, nil, new(caddyhttp.Server))
	_, known := repl.Get(certificateName.ReplaceAllString(name, "$1"))
	return known
}
