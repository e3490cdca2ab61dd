package features

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/caddytest"
)

// A shape is a config and its traffic, in which one thing grows.
type shape struct {
	name  string
	usual int
	// limits and rest are a site's directives. The bare site has only the rest.
	limits, rest func(size int) string
	// request changes the nth, which is a GET of one of 1,000 clients behind a proxy.
	request func(r *http.Request, size, n int)
}

func each(size int, format string) string {
	var text strings.Builder
	for i := range size {
		text.WriteString(strings.ReplaceAll(format, "#", fmt.Sprint(i)))
	}
	return text.String()
}

func always(text string) func(int) string { return func(int) string { return text } }

const roomy = "events 1000000000\nwindow 1h\nalgorithm token_bucket\n"

func zone(key, options string) string {
	return "rate_limit {\n" + options + "\nzone z {\nkey " + key + "\n" + roomy + "}\n}\n"
}

func toItsRoute(r *http.Request, size, n int) {
	r.URL.Path = fmt.Sprint("/api/v2/resource", n%size, "/", n)
}

func post(r *http.Request, contentType, body string) {
	r.Method, r.Body, r.ContentLength = http.MethodPost, io.NopCloser(strings.NewReader(body)), int64(len(body))
	r.Header.Set("Content-Type", contentType)
}

const refuseAll = "rate_limit {\njson_body\nzone z {\nkey {client_ip}\nevents 1\nwindow 1h\n}\n}\n"

// configShapes grow the config.
var configShapes = []shape{
	{name: "costs", usual: 30, request: toItsRoute, limits: func(size int) string {
		return zone("{client_ip}", "cost {\n"+each(size, "GET /api/v2/resource#/* 2\n")+"}")
	}},
	{name: "zones", usual: 30, request: toItsRoute, limits: func(size int) string {
		return "rate_limit {\n" + each(size, "zone z# {\nmatch path /api/v2/resource#/*\nkey {client_ip}\n"+roomy+"}\n") + "}\n"
	}},
	{name: "directives", usual: 30, request: toItsRoute, limits: func(size int) string {
		return each(size, "rate_limit /api/v2/resource#/* z# 1000000000 1s\n")
	}},
	{name: "handles", usual: 30, request: toItsRoute, rest: func(size int) string {
		return each(size, "handle /api/v2/resource#/* {\nimport limit z#\nrespond ok\n}\n")
	}},
	{name: "hosts", usual: 100, request: func(r *http.Request, size, n int) { r.Host = fmt.Sprint("site", n%size, ".example") }},
	{name: "roles", usual: 20, rest: always("vars role {query.role}\n"), limits: func(size int) string {
		return "rate_limit {\nzone z {\nkey {client_ip}\n" + roomy + "role {vars.role} {\n" + each(size, "group# 100000000#\n") + "}\n}\n}\n"
	}, request: func(r *http.Request, size, _ int) { r.URL.RawQuery = "role=" + each(size/4, "group#,") }},
	{name: "exempt-ranges", usual: 25, limits: func(size int) string {
		return zone("{client_ip}", "exempt client_ip "+each(size, "203.0.#.0/24 "))
	}},
}

// requestShapes grow the request, or have nothing to grow.
var requestShapes = []shape{
	{name: "plain", limits: always(zone("{client_ip}", ""))},
	{name: "proxy-hops", usual: 2, limits: always(zone("{client_ip}", "")), request: func(r *http.Request, size, _ int) {
		r.Header["X-Forwarded-For"][0] += each(size, ", 10.0.0.#")
	}},
	{name: "token-bytes", usual: 600, limits: always(zone("{header.Authorization}", "")), request: func(r *http.Request, size, n int) {
		r.Header.Set("Authorization", fmt.Sprint("Bearer ", strings.Repeat("eyJ0", size/4), n%1000))
	}},
	{name: "cookies", usual: 10, limits: always(zone("{cookie.session}", "")), request: func(r *http.Request, size, n int) {
		r.Header.Set("Cookie", fmt.Sprint(each(size, "_ga_#=GS2.1.s1798909097$o4$g1$t1798909; "), "session=", n%1000))
	}},
	{name: "parameters", usual: 10, limits: always(zone("{query.api_key}", "exempt path /health")), request: func(r *http.Request, size, n int) {
		r.URL.RawQuery = fmt.Sprint(each(size, "filter%5B#%5D=caf%C3%A9+au+lait&"), "api_key=", n%1000)
	}},
	{name: "escaped-segments", usual: 3, limits: always(zone("{path}", "exempt path /health")), request: func(r *http.Request, size, n int) {
		*r.URL = *must(r.URL.Parse(fmt.Sprint(each(size, "/group#%2Fproject"), "/", n%1000)))
	}},
	{name: "json-fields", usual: 30, limits: always(zone("{body.user.email}", "")), request: func(r *http.Request, size, n int) {
		post(r, "application/json", fmt.Sprint("{", each(size, `"item#":{"sku":"A-1","count":2,"note":"for Zoë"},`), `"user":{"email":"zoë`, n%1000, `@example.com"}}`))
	}},
	{name: "form-fields", usual: 30, limits: always(zone("{body.email}", "")), request: func(r *http.Request, size, n int) {
		post(r, "application/x-www-form-urlencoded", fmt.Sprint(each(size, "order%5B#%5D%5Bnote%5D=for+Zo%C3%AB&"), "email=ann", n%1000, "%40example.com"))
	}},
	{name: "parts", usual: 10, limits: always(zone("{body.email}", "")), request: func(r *http.Request, size, n int) {
		const part = "--X\r\nContent-Disposition: form-data; name="
		post(r, "multipart/form-data; boundary=X", fmt.Sprint(each(size, part+"\"note#\"\r\n\r\nSome words.\r\n"), part, "\"email\"\r\n\r\nann", n%1000, "\r\n--X--\r\n"))
	}},
	{name: "cors", limits: always(zone("{client_ip}", "")), rest: always("header Access-Control-Allow-Origin *\n")},
	{name: "tracing", limits: always(zone("{client_ip}", "")), rest: always("tracing\n")},
	{name: "draft10", limits: always(zone("{client_ip}", "quota_headers draft10"))},
	{name: "usage", limits: always(zone("{client_ip}", "usage path /"))},
	{name: "refusal-json", limits: always(refuseAll)},
	{name: "refusal-grpc", limits: always(refuseAll), request: func(r *http.Request, _, _ int) { post(r, "application/grpc", "\x00\x00\x00\x00\x00") }},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// statusOf reads the whole answer, so that its connection is used again.
func statusOf(r *http.Request) int {
	response := must(client.Do(r))
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

// caddyfile has the limits only if it has a store.
func (s shape) caddyfile(size int, store string) string {
	global, limit, site := "servers {\ntrusted_proxies static 127.0.0.1 10.0.0.0/8\ntrusted_proxies_strict\n}\n", "", ""
	if s.rest != nil {
		site = s.rest(size)
	}
	if store != "" {
		global, limit = global+"rate_limit {\nstore "+store+"\n}\n", "rate_limit {args[0]} 1000000000 1s\n"
		if s.limits != nil {
			site += s.limits(size)
		}
	}
	sites := "http://:{$PORT} {\n" + site + "respond ok\n}\n"
	if s.name == "hosts" {
		sites = each(size, "http://site#.example:{$PORT} {\nimport limit all\nimport limit site#\nrespond ok\n}\n")
	}
	return "{\n" + global + "}\n(limit) {\n" + limit + "}\n" + sites
}

// atEachSize runs a shape at its usual size, and at ten times that.
func atEachSize(b *testing.B, shapes []shape, run func(b *testing.B, s shape, size int)) {
	for _, s := range shapes {
		for _, size := range map[bool][]int{true: {0}, false: {s.usual, 10 * s.usual}}[s.usual == 0] {
			b.Run(strings.TrimSuffix(fmt.Sprint(s.name, "/", size), "/0"), func(b *testing.B) { run(b, s, size) })
		}
	}
}

// BenchmarkRequest gives Caddy's own CPU time for a request, so that the client's does not hide the limit's.
func BenchmarkRequest(b *testing.B) {
	atEachSize(b, append(configShapes, requestShapes...), func(b *testing.B, s shape, size int) {
		b.Cleanup(client.CloseIdleConnections)
		micros := func(node *caddytest.Node) float64 {
			before := node.CPUTime()
			sent := load(32, 700*time.Millisecond, func(n int) {
				r := must(http.NewRequest(http.MethodGet, node.URL+"/", nil))
				if r.Header.Set("X-Forwarded-For", fmt.Sprint("198.18.", n%4, ".", n/4%250)); s.request != nil {
					s.request(r, size, n)
				}
				if status := statusOf(r); status != http.StatusOK && !strings.HasPrefix(s.name, "refusal") {
					b.Error(status)
				}
			})
			return float64((node.CPUTime() - before).Microseconds()) / sent
		}
		const noExport = "OTEL_TRACES_EXPORTER=none"
		bare, limited := caddytest.Start(b, s.caddyfile(size, ""), noExport), caddytest.Start(b, s.caddyfile(size, "memory"), noExport)
		var without, with []float64
		for range 3 {
			without, with = append(without, micros(bare)), append(with, micros(limited))
		}
		b.ReportMetric(median(without), "µs-bare")
		b.ReportMetric(median(with), "µs-limited")
	})
}
