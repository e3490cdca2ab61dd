package features

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/caddysluice/caddy-sluice"
	"github.com/caddysluice/caddy-sluice/internal/testkit/caddytest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/faultproxy"
	"github.com/caddysluice/caddy-sluice/internal/testkit/llmtest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

func BenchmarkFile(b *testing.B) {
	for _, tt := range []struct{ size, connections int }{{100 * megabyte, 4}, {10_000, 32}} {
		b.Run(fmt.Sprint(tt.size/1000, "kB"), func(b *testing.B) {
			onEachStore(b, func(b *testing.B, store string) {
				site := fileServer(b, tt.size)
				compare(b, start(b, "memory", site), start(b, store, site, "events 1TB", "window day", "meter bytes"), tt.connections, "/file", "")
			})
		})
	}
}

// BenchmarkProxied has a chat of 2 KB answered with 200 tokens.
func BenchmarkProxied(b *testing.B) {
	format := llmtest.Named("chat")
	prompt := strings.Replace(fmt.Sprintf(format.Request, "m", 200), "Hello", strings.Repeat("Hello ", 330), 1)
	answer := format.Pieces(llmtest.Answer{Input: 500, Output: 200})[0]
	for _, meter := range [][]string{{"meter llm_tokens", "events 1000000000"}, {"meter header X-Cost", "events 1000000000"}, {"meter time", "events 1000h"}} {
		b.Run(strings.Fields(meter[0])[1], func(b *testing.B) {
			onEachStore(b, func(b *testing.B, store string) {
				site := proxyTo(b, func(w http.ResponseWriter, r *http.Request) {
					_, _ = io.Copy(io.Discard, r.Body)
					w.Header().Set("X-Cost", "7")
					_, _ = io.WriteString(w, answer)
				})
				compare(b, start(b, "memory", site), start(b, store, site, append(meter, "algorithm token_bucket", "window 1m")...), 32, format.Path, prompt)
			})
		})
	}
}

// BenchmarkPacing has 4 s worth of bytes fetched over two nodes.
func BenchmarkPacing(b *testing.B) {
	for _, tt := range []struct {
		rate, downloads int
		away            time.Duration
	}{{50_000, 1, 0}, {5 * megabyte, 1, 0}, {5 * megabyte, 20, 0}, {200 * megabyte, 2, 0}, {5 * megabyte, 1, 30 * time.Millisecond}} {
		size := 4 * tt.rate / tt.downloads
		for _, source := range []string{"file", "chunked"} {
			b.Run(fmt.Sprintf("%dkB-per-s/%d-at-once/%v-away/%s", tt.rate/1000, tt.downloads, tt.away, source), func(b *testing.B) {
				link := faultproxy.Start(b, redistest.Start(b).Addr)
				link.SetDelay(tt.away)
				content := make([]byte, size)
				site := proxyTo(b, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) })
				if source == "file" {
					site = fileServer(b, size)
				}
				var urls []string
				for range 2 {
					node := start(b, "redis://"+link.Addr, site, "algorithm leaky_bucket", fmt.Sprint("events ", tt.rate), "window 1s", "meter bytes")
					node.AwaitLog("connected to Redis")
					urls = append(urls, node.URL+"/file")
				}
				var got atomic.Int64
				var all sync.WaitGroup
				began := time.Now()
				for i := range tt.downloads {
					all.Go(func() { got.Add(fetch(b, urls[i%2], "")) })
				}
				all.Wait()
				b.ReportMetric(float64(got.Load())/time.Since(began).Seconds()/float64(tt.rate), "of-rate")
			})
		}
	}
}

var (
	stream      = llmtest.Named("chat stream")
	streamAsked = fmt.Sprintf(stream.Request, "m", 100)
	tokenZone   = []string{"events 1000000000000", "window 1h", "meter llm_tokens"}
)

// BenchmarkEventDelay times each event from the backend's write to the client's read, one at a time.
func BenchmarkEventDelay(b *testing.B) {
	event, next := stream.Pieces(llmtest.Answer{Output: 1})[3], make(chan struct{})
	const events = 3000
	site := proxyTo(b, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", stream.ContentType)
		for range events {
			_ = http.NewResponseController(w).Flush()
			<-next
			_, _ = io.WriteString(w, event)
		}
	})
	delay := func(node *caddytest.Node) float64 {
		response, err := client.Post(node.URL+stream.Path, "application/json", strings.NewReader(streamAsked))
		if err != nil {
			b.Fatal(err)
		}
		defer response.Body.Close()
		body, micros := bufio.NewReader(response.Body), make([]float64, events)
		for i := range micros {
			began := time.Now()
			next <- struct{}{}
			_, _ = body.Discard(len(event))
			micros[i] = time.Since(began).Seconds() * 1e6
		}
		return median(micros)
	}
	bare, limited := start(b, "memory", site), start(b, redistest.Start(b).URL(), site, tokenZone...)
	var without, with []float64
	for range rounds {
		without, with = append(without, delay(bare)), append(with, delay(limited))
	}
	b.ReportMetric(median(without), "µs-bare")
	b.ReportMetric(median(with), "µs-metered")
}

var resident = regexp.MustCompile(`(?m)^process_resident_memory_bytes (\S+)`)

// BenchmarkLongResponse is one line, or small events, through a node that has served nothing else.
func BenchmarkLongResponse(b *testing.B) {
	for _, shape := range []struct{ name, first, repeated string }{
		{"line", `data: {"delta":"`, "word "}, {"events", "", stream.Pieces(llmtest.Answer{Output: 1})[3]},
	} {
		for _, size := range []int{10, 100, 1000} {
			b.Run(fmt.Sprintf("%s/%dMB", shape.name, size), func(b *testing.B) {
				piece := []byte(strings.Repeat(shape.repeated, megabyte/len(shape.repeated)))
				node := start(b, "memory", proxyTo(b, func(w http.ResponseWriter, r *http.Request) {
					_, _ = io.Copy(io.Discard, r.Body)
					w.Header().Set("Content-Type", stream.ContentType)
					_, _ = io.WriteString(w, shape.first)
					for range size {
						_, _ = w.Write(piece)
					}
				}), tokenZone...)
				began := time.Now()
				b.ReportMetric(float64(fetch(b, node.URL+stream.Path, streamAsked))/megabyte/time.Since(began).Seconds(), "MB/s")
				bytes, _ := strconv.ParseFloat(resident.FindStringSubmatch(node.Metrics())[1], 64)
				b.ReportMetric(bytes/megabyte, "MB-resident")
			})
		}
	}
}
