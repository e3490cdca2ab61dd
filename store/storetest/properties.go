package storetest

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// Spread picks from 1 to most, with every order of magnitude equally likely.
func Spread(random *rand.Rand, most int64) int64 {
	if random.IntN(10) == 0 {
		return most
	}
	for range random.IntN(16) {
		most = max(most/10, min(most, 3))
	}
	return 1 + random.Int64N(most)
}

// RandomWindow picks from the whole range of windows.
func RandomWindow(random *rand.Rand) time.Duration {
	return algorithms.MinWindow + algorithms.Micros(Spread(random, int64(micros(algorithms.MaxWindow-algorithms.MinWindow)))).Duration()
}

func retryIsExact(s *story, a *algorithms.Algorithm) {
	retries := 0
	for seed := range uint64(20) {
		random, key := rand.New(rand.NewPCG(seed, 1)), fmt.Sprint(seed)
		l := Limit(a, Spread(random, algorithms.MaxEvents), RandomWindow(random))
		s.at(0)
		for range 15 {
			s.clock.Move(algorithms.Micros(Spread(random, int64(l.Window))) / 4)
			check := s.check(key, l, 1+random.Int64N(l.Events))
			first := s.reserveAll(check)[0]
			if first.Reserved {
				continue
			}
			retries++
			s.clock.Move(first.Wait - 1)
			s.reserveAll(check)[0].refusedFor(time.Microsecond)
			s.clock.Move(1)
			s.reserveAll(check)[0].passes()
		}
	}
	if retries < 50 {
		s.Errorf("only %d requests were refused, which proves too little", retries)
	}
}

type admission struct {
	at   algorithms.Micros // when the request goes on
	cost int64
}

// most is the algorithm's bound on the units that go on from first to last.
func most(l *algorithms.Limit, first, last admission) int64 {
	span := last.at - first.at
	switch l.Algorithm {
	case algorithms.TokenBucket:
		return l.Burst + int64(span)*l.Events/int64(l.Window)
	case algorithms.LeakyBucket:
		return last.cost + int64(span+1)*l.Events/int64(l.Window) // turns are rounded up
	case algorithms.SlidingLog:
		return l.Events * int64(span/l.Window+1)
	default:
		return l.Events * int64(last.at/l.Window-first.at/l.Window+1)
	}
}

func boundedAndMet(s *story, a *algorithms.Algorithm) {
	const windows, maxCost = 5, 3
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 2))
		l := Limit(a, 30+random.Int64N(20), RandomWindow(random))
		s.at(0)
		var admitted []admission
		var total int64
		for s.clock.Now() < Midnight+windows*l.Window {
			cost := 1 + random.Int64N(maxCost)
			if o := s.reserveAll(s.check(fmt.Sprint(seed), l, cost))[0]; o.Reserved {
				admitted = append(admitted, admission{s.clock.Now() + o.Wait, cost})
				total += cost
			}
			s.clock.Move(algorithms.Micros(random.Int64N(int64(l.Window) / 30)))
		}

		for i, first := range admitted {
			var sum int64
			for _, last := range admitted[i:] {
				sum += last.cost
				if sum > most(l, first, last) {
					s.Fatalf("seed %d: %d units passed in %v, under %+v", seed, sum, (last.at - first.at).Duration(), *l)
				}
			}
		}
		if total < windows*l.Events*85/100 {
			s.Errorf("seed %d: only %d units passed in %d windows of %d", seed, total, windows, l.Events)
		}
	}
}

func raisedLimitKeepsItsCount(s *story, a *algorithms.Algorithm) {
	const most = algorithms.MaxEvents
	small, large := Limit(a, 1_000_000_000, hour), Limit(a, most, hour)
	s.admits(small, 70, 70)
	s.reserve(small, 1_000_000_000-70).passes()
	s.reserve(large, most-1_000_000_001).passes().uses(most - 1)
	s.reserve(large, 1).passes().uses(most)
	s.reserve(large, 1).is(algorithms.Refused)
	s.reserve(small, 1).is(algorithms.Refused).uses(most)
}
