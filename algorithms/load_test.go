package algorithms

import (
	"math/rand/v2"
	"testing"
)

type arrival struct {
	at   Micros
	cost int64
}

func refusals(l *Limit, arrivals []arrival) (refused int) {
	var account Account
	for _, a := range arrivals {
		if r := account.Look(l, a.at, a.cost); r.Verdict == Allowed {
			account.Reserve(l, a.at, a.cost, 0, &r)
		} else {
			refused++
		}
	}
	return refused
}

// The load starts afresh whenever it says that it is idle, as it does in a replay.
func TestALoadNeedsTheLeastEventsThatRefuseNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, limitOf := range map[string]func(events int64) *Limit{
		"sliding_log":     func(n int64) *Limit { return &Limit{Algorithm: SlidingLog, Events: n, Window: Second} },
		"sliding_counter": func(n int64) *Limit { return &Limit{Algorithm: SlidingCounter, Events: n, Window: Second} },
		"fixed_window":    func(n int64) *Limit { return &Limit{Algorithm: FixedWindow, Events: n, Window: Second} },
		"token_bucket":    func(n int64) *Limit { return &Limit{Algorithm: TokenBucket, Events: n, Burst: n, Window: Second} },
		"burst":           func(n int64) *Limit { return &Limit{Algorithm: TokenBucket, Events: n, Burst: 9, Window: Second} },
		"leaky_bucket": func(n int64) *Limit {
			return &Limit{Algorithm: LeakyBucket, Events: n, Window: Second, MaxWait: Second / 3}
		},
	} {
		bounded, forgotten := 0, 0
		for range 500 {
			var load Load
			var arrivals []arrival
			configured, peak, now := limitOf(5), int64(0), 1000*Second
			for range 1 + random.IntN(150) {
				now += Micros(random.Int64N([]int64{2, 9_000, 300_000, 900_000, 4_000_000}[random.IntN(5)]))
				a := arrival{now, 1 + random.Int64N(4)}
				if len(arrivals) > 0 && load.IsIdle(configured, now, peak) {
					load, forgotten = Load{}, forgotten+1
				}
				peak = max(peak, load.Needs(configured, now, a.cost, name == "burst"))
				load.Spend(configured, now, a.cost, peak, 0)
				arrivals = append(arrivals, a)
			}
			if peak < NoEvents {
				if bounded++; refusals(limitOf(peak), arrivals) > 0 {
					t.Fatalf("%s: %d events refuse some of %v", name, peak, arrivals)
				}
			}
			if peak > 1 && refusals(limitOf(peak-1), arrivals) == 0 {
				t.Fatalf("%s: fewer than %d events do for %v", name, peak, arrivals)
			}
		}
		if bounded < 400 || forgotten < 400 {
			t.Errorf("%s: only %d histories had a peak, and %d loads were idle", name, bounded, forgotten)
		}
	}
}

func TestASteadyBucketKeepsFewCorners(t *testing.T) {
	var load Load
	l, peak := &Limit{Algorithm: TokenBucket, Events: 5, Burst: 5, Window: Second}, int64(0)
	for now := Second; now < 1000*Second; now += Second / 100 {
		peak = max(peak, load.Needs(l, now, 1, false))
		load.Spend(l, now, 1, peak, 0)
	}
	if peak != 100 || len(load.corners) > 2 {
		t.Errorf("the peak is %d, with %d corners", peak, len(load.corners))
	}
}
