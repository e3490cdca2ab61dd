package features

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/caddysluice/caddy-sluice"
	"github.com/caddysluice/caddy-sluice/internal/testkit/caddytest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

func TestMain(m *testing.M) { caddytest.Main(m, caddycmd.Main) }

const rounds, megabyte = 7, 1_000_000

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}

// start runs a site behind one zone. Without options it has none.
func start(b *testing.B, store, site string, options ...string) *caddytest.Node {
	if len(options) > 0 {
		site = "rate_limit {\nzone z {\nkey {header.X-User}\n" + strings.Join(options, "\n") + "\n}\n}\n" + site
	}
	node := caddytest.Start(b, fmt.Sprintf("{\nrate_limit {\nstore %s {\ntimeout 5s\n}\n}\n}\n{$SITE} {\n%s\n}", store, site))
	b.Cleanup(client.CloseIdleConnections)
	return node
}

func onEachStore(b *testing.B, run func(b *testing.B, store string)) {
	b.Run("memory", func(b *testing.B) { run(b, "memory") })
	b.Run("redis", func(b *testing.B) { run(b, redistest.Start(b).URL()) })
}

func fileServer(b *testing.B, size int) string {
	root := b.TempDir()
	if err := os.WriteFile(filepath.Join(root, "file"), make([]byte, size), 0o600); err != nil {
		b.Fatal(err)
	}
	return "root " + root + "\nfile_server"
}

func proxyTo(b *testing.B, backend http.HandlerFunc) string {
	server := httptest.NewServer(backend)
	b.Cleanup(server.Close)
	return "reverse_proxy " + server.Listener.Addr().String()
}

// fetch posts a body, if it is given one, and returns the size of the answer.
func fetch(b *testing.B, url, body string) (size int64) {
	r, _ := http.NewRequest(map[bool]string{false: http.MethodGet, true: http.MethodPost}[body != ""], url, strings.NewReader(body))
	response, err := client.Do(r)
	if err != nil || response.StatusCode != http.StatusOK {
		b.Errorf("%v, %+v", err, response)
		return 0
	}
	defer response.Body.Close()
	size, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, make([]byte, min(256<<10, max(4<<10, response.ContentLength))))
	return size
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// load sends from some connections for a time, and returns how many requests that made.
func load(connections int, length time.Duration, send func(n int)) float64 {
	var sent atomic.Int64
	var all sync.WaitGroup
	began := time.Now()
	for range connections {
		all.Go(func() {
			for time.Since(began) < length {
				send(int(sent.Add(1)))
			}
		})
	}
	all.Wait()
	return float64(sent.Load())
}

// compare loads a bare node and a limited one in turns of a second.
func compare(b *testing.B, bare, limited *caddytest.Node, connections int, path, body string) {
	perSecond := func(node *caddytest.Node) float64 {
		began := time.Now()
		return load(connections, time.Second, func(int) { fetch(b, node.URL+path, body) }) / time.Since(began).Seconds()
	}
	var shares, rates []float64
	for range rounds {
		without, with := perSecond(bare), perSecond(limited)
		shares, rates = append(shares, with/without), append(rates, with)
	}
	b.ReportMetric(median(shares), "of-bare")
	b.ReportMetric(median(rates), "requests/s")
}
