package peak

import (
	"maps"
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// mostBars keeps a histogram within a screen.
const mostBars = 13

// A Spread is the peaks of a group's clients.
type Spread struct {
	// Highest is exact, even if the rest is from a sample.
	Highest int64

	limit  int64
	sorted []int64
	weight int64
}

// Spread is for a ledger that has been closed.
func (g *Group) Spread() Spread {
	return Spread{g.highest, g.Limit.Events, slices.Sorted(maps.Values(g.peaks.numbers)), g.peaks.weight()}
}

// Clients counts them.
func (s Spread) Clients() int64 { return int64(len(s.sorted)) * s.weight }

// Covering is the least events that leave some thousandths of the clients untouched.
func (s Spread) Covering(thousandths int) int64 {
	return s.sorted[(len(s.sorted)*thousandths+999)/1000-1]
}

// A Bar is the clients whose peak is from From to To.
type Bar struct{ From, To, Clients int64 }

// Histogram has bars that grow in round steps, and one of them ends at the limit. The last is
// for the clients that no events would do for, if there are any.
func (s Spread) Histogram() (bars []Bar) {
	from := min(s.sorted[0], s.limit)
	for _, to := range s.barEnds(from) {
		if to == algorithms.NoEvents {
			from = to
		}
		bar := Bar{from, to, int64(s.upTo(to)-s.upTo(from-1)) * s.weight}
		last := len(bars) - 1
		continuesGap := last >= 0 && bar.Clients == 0 && bars[last].Clients == 0
		if continuesGap && bars[last].To != s.limit && to < algorithms.NoEvents {
			bars[last].To = to
		} else {
			bars = append(bars, bar)
		}
		from = to + 1
	}
	if last := &bars[len(bars)-1]; last.Clients == 0 && last.To > s.limit {
		last.Clients = 1 // the highest is not in the sample
	}
	return bars
}

// barEnds takes the finest round steps that fit on a screen.
func (s Spread) barEnds(lowest int64) (ends []int64) {
	highest := s.limit
	if s.Highest < algorithms.NoEvents {
		highest = max(highest, s.Highest)
	} else if bounded := s.upTo(algorithms.MaxEvents); bounded > 0 {
		highest = max(highest, s.sorted[bounded-1])
	}
	for _, steps := range [][]int64{{1, 2, 5, 10}, {1, 3, 10}, {1, 10}, {1, 100}} {
		ends = roundNumbers(steps, lowest, highest)
		if len(ends) < mostBars {
			break
		}
	}
	ends = append(ends, s.limit)
	if s.Highest == algorithms.NoEvents {
		ends = append(ends, algorithms.NoEvents)
	}
	slices.Sort(ends)
	return slices.Compact(ends)
}

// upTo counts the sampled clients whose peak is at most some events.
func (s Spread) upTo(events int64) int {
	i, _ := slices.BinarySearch(s.sorted, events+1)
	return i
}

// roundNumbers ends with highest. The last of the steps is the factor at which they repeat.
func roundNumbers(steps []int64, lowest, highest int64) (numbers []int64) {
	for base := int64(1); base < highest; base *= steps[len(steps)-1] {
		for _, step := range steps[:len(steps)-1] {
			if n := base * step; n >= lowest && n < highest {
				numbers = append(numbers, n)
			}
		}
	}
	return append(numbers, highest)
}
