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

// Of works out the readings of r.
func Of(r *http.Request) Readings {
	// Some backends take "post" for POST, and all a host with a final dot for the host.
	method, host := strings.ToUpper(r.Method), strings.TrimSuffix(strings.Replace(r.Host, ".:", ":", 1), ".")
	if method != r.Method || host != r.Host {
		r = r.WithContext(r.Context())
		r.Method, r.Host = method, host
	}
	readings := Readings{plain: r, others: respellings(r)}

	sent, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	sameMethod := strings.EqualFold(sent.Method, method)
	if !ok || sameMethod && sent.URL.Path == r.URL.Path && sent.URL.RawPath == r.URL.RawPath && sent.URL.RawQuery == r.URL.RawQuery {
		return readings
	}
	asked := variant(r, *sent.URL)
	asked.Method = strings.ToUpper(sent.Method)
	all := append([]*http.Request{asked}, respellings(asked)...)
	if sameMethod && isStripped(sent.URL.Path, r.URL.Path) {
		readings.unstripped = all
	} else {
		readings.others = append(readings.others, all...)
	}
	return readings
}

func isStripped(asked, now string) bool {
	asked, now = caddyhttp.CleanPath(asked, true), caddyhttp.CleanPath("/"+now, true)
	return asked != now && (now == "/" || strings.HasSuffix(asked, now))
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
	if !strings.ContainsAny(query, "%;") {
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
