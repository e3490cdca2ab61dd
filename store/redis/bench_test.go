package redis

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

// benchCalls times the script by the server's own account. Each call has one
// request for each of the keys that fit, and finds every log full.
func benchCalls(b *testing.B, limit *algorithms.Limit, keys int) {
	server, clock := redistest.Start(b), new(storetest.Clock)
	l := open(b, Config{URL: server.URL(), Clock: clock.Now}).servers.given
	c := new(call)
	for key := 0; key < keys && c.weight < maxCallWeight; key++ {
		check := storetest.Check(fmt.Sprint(key), limit, 1)
		c.add(newRequest(opReserve, []item{checkItem(check)}))
	}
	step := func() {
		clock.Move(limit.Window / algorithms.Micros(limit.Events))
		if err := l.send([]*call{c})[0]; err != nil {
			b.Fatal(err)
		}
	}
	for range limit.Events {
		step()
	}
	timeScripts(b, server, func() {}, step)
}

// timeScripts reports the longest script call of a step, as the median of all steps.
func timeScripts(b *testing.B, server *redistest.Server, prepare, step func()) {
	server.Do("CONFIG", "SET", "slowlog-log-slower-than", "20", "slowlog-max-len", "100000")
	var longest []time.Duration
	for b.Loop() {
		prepare()
		server.Do("SLOWLOG", "RESET")
		step()
		var most time.Duration
		for _, entry := range server.Client().SlowLogGet(b.Context(), -1).Val() {
			if entry.Args[0] == "evalsha" {
				most = max(most, entry.Duration)
			}
		}
		longest = append(longest, most)
	}
	slices.Sort(longest)
	b.ReportMetric(float64(longest[len(longest)/2].Microseconds()), "script-µs")
}

// These are the calls with the most to do.
func BenchmarkLongestCall(b *testing.B) {
	for name, c := range map[string]func(w workbench) (prepare, step func()){
		"refunds_behind_40000": func(w workbench) (prepare, step func()) {
			w.limit.Reserves = algorithms.Pending
			var refunds []store.Settlement
			return func() {
				refunds = nil
				for i := range 40_500 / 20 {
					w.clock.Move(w.limit.Window / 2100)
					for _, result := range w.Reserve(slices.Repeat(w.keys(1), 20)) {
						if i < 25 {
							refunds = append(refunds, result.Receipt().Refund())
						}
					}
				}
			}, func() { w.Settle(refunds) }
		},
		"reports": func(w workbench) (prepare, step func()) {
			return func() {}, func() { w.report(w.keys(64), 0, store.MaxSpends) }
		},
		"reports_behind_a_long_log": func(w workbench) (prepare, step func()) {
			return func() {
				for range 2000 {
					w.clock.Move(w.limit.Window / 2000)
					w.Reserve(w.keys(4))
				}
			}, func() { w.report(w.keys(4), w.limit.Window/50, store.MaxSpends) }
		},
		"keys_with_journals": func(w workbench) (prepare, step func()) {
			keys := w.keys(maxCallWeight)
			return func() {
					w.clock.Move(w.limit.Window)
					w.lease(keys)
					for range 100 {
						w.clock.Move(w.limit.Grain())
						w.each(keys)
					}
				}, func() {
					w.each(keys)
				}
		},
	} {
		b.Run(name, func(b *testing.B) {
			w := newWorkbench(b)
			prepare, step := c(w)
			timeScripts(b, w.server, prepare, step)
		})
	}
}

func BenchmarkFullCall(b *testing.B) {
	for _, algorithm := range algorithms.All {
		b.Run(algorithm.Name, func(b *testing.B) { benchCalls(b, storetest.Limit(algorithm, 200, time.Minute), maxCallWeight) })
	}
	b.Run("short_log", func(b *testing.B) {
		benchCalls(b, storetest.Limit(algorithms.SlidingLog, 10, time.Minute), maxCallWeight)
	})
}

func BenchmarkEvents(b *testing.B) {
	for _, events := range []int64{100, 100_000} {
		b.Run(fmt.Sprint(events), func(b *testing.B) { benchCalls(b, storetest.Limit(algorithms.SlidingLog, events, time.Minute), 1) })
	}
}
