package features

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/caddytest"
)

// report gives the median of three runs.
func report(b *testing.B, name string, run func()) {
	var millis []float64
	for range 3 {
		began := time.Now()
		run()
		millis = append(millis, time.Since(began).Seconds()*1000)
	}
	b.ReportMetric(median(millis), "ms-"+name)
}

func fileOf(b *testing.B, name, content string) string {
	path := filepath.Join(b.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		b.Fatal(err)
	}
	return path
}

// BenchmarkConfig times all that reads a config.
func BenchmarkConfig(b *testing.B) {
	atEachSize(b, configShapes, func(b *testing.B, s shape, size int) {
		command := func(name, store string, args ...string) {
			args = append(args, "--config", fileOf(b, "Caddyfile", caddytest.Prepare(s.caddyfile(size, store))))
			report(b, name, func() {
				if output, code := caddytest.Run(b, nil, args...); code != 0 {
					b.Fatal(output)
				}
			})
		}
		command("validate-bare", "", "validate")
		command("validate", "memory", "validate")
		command("explain", "memory", "rate-limit", "explain", "http://site1.example/api/v2/resource1/x")
		const line = `198.18.0.# - - [02/Jan/2027:10:00:00 +0000] "GET /api/v2/resource1/x HTTP/1.1" 200 5` + "\n"
		command("replay", "memory", "rate-limit", "replay", "--host", "site1.example", fileOf(b, "log", strings.Repeat(each(250, line), 80)))

		caddyfile := s.caddyfile(size, "memory")
		node := caddytest.Start(b, caddyfile)
		report(b, "reload", func() { node.Reload(caddyfile) })
	})
}

// BenchmarkAdmin times each endpoint, and its command, on a node whose zones all have traffic and entries.
func BenchmarkAdmin(b *testing.B) {
	onEachStore(b, func(b *testing.B, store string) {
		atEachSize(b, configShapes[1:2], func(b *testing.B, s shape, zones int) {
			node := caddytest.Start(b, s.caddyfile(zones, store))
			b.Cleanup(client.CloseIdleConnections)
			load(32, time.Duration(zones)*20*time.Millisecond, func(n int) {
				r := must(http.NewRequest(http.MethodGet, node.URL, nil))
				r.Header.Set("X-Forwarded-For", fmt.Sprint("198.18.", n/zones/250%4, ".", n/zones%250))
				s.request(r, zones, n)
				statusOf(r)
			})
			var overrides []string
			for i := range 100 * zones {
				overrides = append(overrides, fmt.Sprintf(`{"zone":"z%d","values":["198.18.1.%d"],"times":2,"for":"1h"}`, i%zones, i/zones))
			}
			list, key := "["+strings.Join(overrides, ",")+"]", `{"zone":"z1","values":["198.18.0.1"]`
			for _, call := range []struct{ path, body, args string }{
				{"load", list, fileOf(b, "list", list)},
				{"status", "", ""},
				{"top", "", ""},
				{"list", "", ""},
				{"inspect", key + "}", "z1 198.18.0.1"},
				{"reset", key + "}", "z1 198.18.0.1"},
				{"override", key + `,"add":5}`, "z1 198.18.0.1 --add 5"},
				{"ban", key + `,"for":"1h"}`, "z1 198.18.0.1 --for 1h"},
			} {
				report(b, call.path+"-api", func() { fetch(b, "http://"+node.Admin+"/rate_limit/"+call.path, call.body) })
				report(b, call.path, func() {
					if output, code := node.Command(append([]string{"rate-limit", call.path}, strings.Fields(call.args)...)...); code != 0 {
						b.Fatal(output)
					}
				})
			}
			report(b, "metrics", func() { node.Metrics() })
		})
	})
}
