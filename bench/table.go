package main

import (
	"fmt"
	"slices"
	"strings"
)

// result is a case with a sample from each round.
type result struct {
	benchCase
	samples []sample
}

type spread struct{ low, median, high float64 }

func spreadOf[T sample | load](items []T, figure func(T) float64) spread {
	values := make([]float64, len(items))
	for i, item := range items {
		values[i] = figure(item)
	}
	slices.Sort(values)
	n := len(values)
	return spread{low: values[0], median: (values[(n-1)/2] + values[n/2]) / 2, high: values[n-1]}
}

func (r result) ratio() spread {
	return spreadOf(r.samples, sample.ratio)
}

func (r result) median(figure func(sample) float64) float64 {
	return spreadOf(r.samples, figure).median
}

// latency is the median of a percentile over all slices, in milliseconds.
func (r result) latency(percentile func(load) float64) float64 {
	var all loads
	for _, s := range r.samples {
		all = append(all, s.limited...)
	}
	return spreadOf(all, percentile).median / 1000
}

func table(results []result) string {
	var b strings.Builder
	b.WriteString("| Case | Share of bare | Range | Requests/s | p50 ms | p99 ms " +
		"| Wait for Redis, of 100 | Redis CPU µs a request | Redis bytes a key | Resident bytes a key |\n")
	b.WriteString("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n")
	for _, r := range results {
		ratio := r.ratio()
		fmt.Fprintf(&b, "| %s | %.2f | %.2f–%.2f | %.0f | %.2f | %.2f | %s | %s |\n",
			r.name, ratio.median, ratio.low, ratio.high,
			r.median(func(s sample) float64 { return s.limited.perSecond() }),
			r.latency(func(l load) float64 { return l.P50 }),
			r.latency(func(l load) float64 { return l.P99 }),
			redisColumns(r), r.bytes(func(s sample) float64 { return s.bytesPerKey }))
	}
	return b.String()
}

func redisColumns(r result) string {
	if !r.redis {
		return "– | – | –"
	}
	requests := func(s sample) float64 { return float64(s.limited.total().Requests) }
	cpu := r.median(func(s sample) float64 { return s.redis.cpuMicros / requests(s) })
	waited := r.median(func(s sample) float64 { return 100 * s.waited })
	return fmt.Sprintf("%.1f | %.1f | %s", waited, cpu, r.bytes(func(s sample) float64 { return s.redis.bytesPerKey }))
}

// bytes is a dash for a size that was not measured.
func (r result) bytes(size func(sample) float64) string {
	if sizes := spreadOf(r.samples, size); sizes.low > 0 {
		return fmt.Sprintf("%.0f", sizes.median)
	}
	return "–"
}

func conditions(o options) string {
	return fmt.Sprintf(`- Machine: %s, shared by wrk, the server and Redis.
- Versions: %s.
- Load: wrk on loopback, %d connections, %d keys in a header, unless the name says otherwise.
- Rounds: %d, with medians shown. In each, a case and the same server without limits take turns of %v, for %v each.
`, machine(), o.programs.versions(), manyConnections, manyKeys, o.rounds, slice, o.duration)
}
