package memory_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

// taker makes keys from numbers, without the cost of a hash.
func (t table) taker(limit *algorithms.Limit) func(n int) bool {
	checks := []store.Check{storetest.Check("", limit, 1)}
	return func(n int) bool {
		binary.LittleEndian.PutUint64(checks[0].Key[:], uint64(n))
		return t.Reserve(checks)[0].Reserved
	}
}

func BenchmarkKeys(b *testing.B) {
	for _, keys := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			before := liveHeap()
			take := newTable(keys).taker(storetest.Limit(algorithms.TokenBucket, 1_000_000, time.Hour))
			for n := range keys {
				take(n)
			}
			each := float64(liveHeap()-before) / float64(keys)
			for b.Loop() {
				take(rand.IntN(keys))
			}
			b.ReportMetric(each, "B/key")
		})
	}
}

// The log is full, and each request takes the place of one that has just lapsed.
func BenchmarkEvents(b *testing.B) {
	for _, events := range []int64{100, 100_000} {
		b.Run(fmt.Sprint(events), func(b *testing.B) {
			s, limit := newTable(1), storetest.Limit(algorithms.SlidingLog, events, time.Second)
			take := s.taker(limit)
			step := func() {
				if s.clock.Move(limit.Window / algorithms.Micros(events)); !take(0) {
					b.Fatal("refused")
				}
			}
			for range events {
				step()
			}
			for b.Loop() {
				step()
			}
		})
	}
}

// Run it with -benchtime 10000000x for ten million keys.
func BenchmarkFlood(b *testing.B) {
	before, s := liveHeap(), newTable(250_000)
	take := s.taker(storetest.Limit(algorithms.SlidingLog, 5, time.Hour))
	for take(0) {
		s.clock.Move(1)
	}
	for n := 1; b.Loop(); n++ {
		s.clock.Move(1)
		take(n)
	}
	keys, _ := s.Size("zone")
	b.ReportMetric(float64(keys), "keys")
	b.ReportMetric(float64(liveHeap()-before)/1e6, "MB")
	if take(0) {
		b.Error("the flood freed a limited client")
	}
}
