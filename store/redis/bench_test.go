package redis

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

var microsPerCall = regexp.MustCompile(`usec_per_call=([\d.]+)`)

// benchCalls times the script by the server's own account. Each call has one
// request for each key, and finds every log full.
func benchCalls(b *testing.B, limit *algorithms.Limit, keys int) {
	server, clock := redistest.Start(b), new(storetest.Clock)
	l := open(b, Config{URL: server.URL(), Clock: clock.Now}).servers.given
	c := new(call)
	for key := range keys {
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
	server.Client().ConfigResetStat(b.Context())
	for b.Loop() {
		step()
	}
	micros, _ := strconv.ParseFloat(microsPerCall.FindStringSubmatch(server.Info("commandstats", "cmdstat_evalsha"))[1], 64)
	b.ReportMetric(micros, "script-µs")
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
