package entry_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkEntries(b *testing.B) {
	for _, n := range []int{10_000, 100_000} {
		server, clock, all := redistest.Start(b), new(storetest.Clock), contracts(n)
		b.Run(fmt.Sprint("load/", n), func(b *testing.B) {
			for b.Loop() {
				server.Do("FLUSHALL")
				put(b, newNode(b, server.URL(), clock).Keeper, all...)
			}
			b.ReportMetric(float64(server.Client().MemoryUsage(b.Context(), logName, 0).Val())/1e6, "Redis-MB")
		})
		var late node
		b.Run(fmt.Sprint("start/", n), func(b *testing.B) {
			before := liveHeap()
			for b.Loop() {
				late = newNode(b, server.URL(), clock)
				if err := late.Sync(); err != nil || late.list.Len() != n {
					b.Fatal(late.list.Len(), err)
				}
			}
			b.ReportMetric((liveHeap()-before)/1e6, "heap-MB")
		})
		b.Run(fmt.Sprint("request/", n), func(b *testing.B) {
			subjects := make([]entry.Subject, n)
			for i, e := range all {
				subjects[i] = e.Subjects[0]
			}
			for i := 0; b.Loop(); i++ {
				late.list.Apply(subjects[i%n], hundred)
			}
		})
	}
}
