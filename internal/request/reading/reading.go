// Package reading lists the ways in which one request can be read: as it was sent,
// as Caddy cleans it, and as it was rewritten. Caddy's matchers see only one, and
// the backend may route by another.
//
// One rule covers all matchers. A limit applies if any reading matches, an
// exemption only if every one does, and the highest cost of them is paid.
package reading

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

// Readings are those of one request.
type Readings struct {
	plain  *http.Request
	others []*http.Request
	// unstripped are those of the path that was asked for, if a prefix has since
	// been taken off it. Matchers inside handle_path are written for the stripped
	// path, so these can add to a limit but take no exemption away.
	unstripped []*http.Request
}

// Of works out the readings of r. prefixes returns those that may have been stripped
// from its path so far, in order.
func Of(r *http.Request, prefixes func() []string) Readings {
	// Some backends take "post" for POST, and all a host with a final dot for the host.
	method, host := strings.ToUpper(r.Method), strings.TrimSuffix(strings.Replace(r.Host, ".:", ":", 1), ".")
	if method != r.Method || host != r.Host {
		r = r.WithContext(r.Context())
		r.Method, r.Host = method, host
	}
	readings := Readings{plain: r, others: respellings(r)}

	sent, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	sameMethod := strings.EqualFold(sent.Method, method)
	if !ok || sameMethod && sameURL(sent.URL, r.URL) {
		return readings
	}
	asked := variant(r, *sent.URL)
	asked.Method = strings.ToUpper(sent.Method)
	if stripped := strip(asked, prefixes()); stripped != asked {
		readings.unstripped = append([]*http.Request{asked}, respellings(asked)...)
		if asked = stripped; sameMethod && sameURL(asked.URL, r.URL) {
			return readings
		}
	}
	readings.others = append(append(readings.others, asked), respellings(asked)...)
	return readings
}

func sameURL(a, b *url.URL) bool {
	return a.Path == b.Path && a.RawPath == b.RawPath && a.RawQuery == b.RawQuery
}

// strip takes off each prefix that fits, as Caddy has. It returns r if none does.
func strip(r *http.Request, prefixes []string) *http.Request {
	for _, prefix := range prefixes {
		stripped := variant(r, *r.URL)
		rewrite.Rewrite{StripPathPrefix: prefix}.Rewrite(stripped, ReplacerOf(r))
		if caddyhttp.CleanPath(stripped.URL.Path, true) != caddyhttp.CleanPath(r.URL.Path, true) {
			r = stripped
		}
	}
	return r
}

func respellings(r *http.Request) (others []*http.Request) {
	paths, queries := OtherPaths(r.URL), otherQueries(r.URL.RawQuery)
	if len(paths)+len(queries) == 0 {
		return nil
	}
	for _, path := range append([]string{r.URL.Path}, paths...) {
		for _, query := range append([]string{r.URL.RawQuery}, queries...) {
			if path != r.URL.Path || query != r.URL.RawQuery {
				others = append(others, variant(r, url.URL{Path: path, RawQuery: query}))
			}
		}
	}
	return others
}

// otherQueries leaves out what Go cannot parse. Caddy's query matcher would match
// nothing for one bad pair, while backends read the good ones.
func otherQueries(query string) []string {
	if !strings.Contains(query, "%") && !strings.Contains(query, ";") {
		return nil
	}
	if _, err := url.ParseQuery(query); err == nil {
		return nil
	}
	readable, _ := url.ParseQuery(strings.ReplaceAll(query, ";", "&"))
	return []string{readable.Encode()}
}

// variant is r with another URL, which its placeholders show too.
func variant(r *http.Request, u url.URL) *http.Request {
	repl := caddy.NewEmptyReplacer()
	other := r.WithContext(context.WithValue(r.Context(), caddy.ReplacerCtxKey, repl))
	other.URL = &u

	outer := ReplacerOf(r)
	own := sync.OnceValue(func() *caddy.Replacer {
		own := caddy.NewEmptyReplacer()
		caddyhttp.PrepareRequest(other, own, nil, nil)
		return own
	})
	repl.Map(func(name string) (any, bool) {
		if strings.HasPrefix(name, "http.request.uri") || name == "http.request.method" {
			return own().Get(name)
		}
		return outer.Get(name)
	})
	return other
}

// ReplacerOf returns the placeholders of r.
func ReplacerOf(r *http.Request) *caddy.Replacer {
	return r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
}

// Captures returns what a regular expression's placeholder holds in each reading.
func (rs *Readings) Captures(name string) (values []string) {
	for _, group := range [][]*http.Request{{rs.plain}, rs.others, rs.unstripped} {
		for _, r := range group {
			text, _ := ReplacerOf(r).GetString(name)
			values = append(values, text)
		}
	}
	return values
}
