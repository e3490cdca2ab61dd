package top_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/caddysluice/caddy-sluice/internal/top"
	"github.com/caddysluice/caddy-sluice/store"
)

func BenchmarkFlood(b *testing.B) {
	for _, keys := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			name, heavy, checks := someName(b), check("heavy"), make([]store.Check, keys)
			for i := range checks {
				checks[i] = *check(fmt.Sprint(i))
			}
			var before, after runtime.MemStats
			var r *top.Ranking
			runtime.GC()
			runtime.ReadMemStats(&before)
			for b.Loop() {
				r = new(top.Ranking)
				for i := range checks {
					r.Add(midnight, &checks[i], name, 1)
				}
				for range 1000 {
					r.Add(midnight, heavy, name, 1)
				}
			}
			runtime.GC()
			runtime.ReadMemStats(&after)
			runtime.KeepAlive(checks)
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*keys), "ns/key")
			b.ReportMetric(float64(after.HeapAlloc-before.HeapAlloc)/1e3, "heap-KB")
			b.ReportMetric(float64(r.Highest(midnight, 1)[0].Count), "seen-of-1000")
		})
	}
}
