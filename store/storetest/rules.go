package storetest

import (
	"sync"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A rule holds for every algorithm that takes the option that it needs.
var rules = []struct {
	name, needs string
	test        func(*story, *algorithms.Algorithm)
}{
	{"all zones or none", "", allOrNone},
	{"exact in parallel", "", exactInParallel},
	{"looking spends nothing", "", lookingSpendsNothing},
	{"dry checks stop nothing", "", dryChecks},
	{"reset", "", reset},
	{"a clock that steps back", "", clockStepsBack},
	{"costs", "ban", costs},
	{"usage outlives its limit", "ban", changedLimit},
	{"delays", "delay", delays},
	{"refunds", "count_status", refunds},
	{"bans", "ban", bans},
	{"restore", "ban", restore},
	{"retry is exact", "window", retryIsExact},
	{"demand is bounded and met", "window", boundedAndMet},
}

func allOrNone(s *story, a *algorithms.Algorithm) {
	client, site := Limit(a, 2, minute), Limit(a, 10, minute)
	for i := range 12 {
		both := s.do(store.Take, s.claim("", site, 1), s.claim("a", client, 1))
		if both[0].Charged != (i < 2) || both[1].Charged != (i < 2) {
			s.Fatalf("request %d: charged %v and %v", i+1, both[0].Charged, both[1].Charged)
		}
	}
	s.do(store.Take, s.claim("", site, 1), s.claim("b", client, 1))[0].passes().uses(3)
}

func exactInParallel(s *story, a *algorithms.Algorithm) {
	tight, loose := Limit(a, 70, 100*second), Limit(algorithms.FixedWindow, 10_000, hour)
	var admitted atomic.Int64
	var all sync.WaitGroup
	for range 500 {
		all.Go(func() {
			if s.do(store.Take, s.claim("tight", tight, 1), s.claim("", loose, 1))[0].Charged {
				admitted.Add(1)
			}
		})
	}
	all.Wait()
	if admitted.Load() != 70 {
		s.Errorf("%d passed, want 70", admitted.Load())
	}
	s.peek(loose).uses(70)
}

func lookingSpendsNothing(s *story, a *algorithms.Algorithm) {
	l := Limit(a, 2, minute)
	for _, op := range []store.Op{store.Peek, store.Knock, store.Peek} {
		s.do(op, s.claim("", l, 1))[0].is(algorithms.Allowed).uses(0)
	}
	s.admits(l, 3, 2)
}

func dryChecks(s *story, a *algorithms.Algorithm) {
	trial, enforced := Limit(a, 1, minute), Limit(a, 2, minute)
	take := func(key string) []outcome {
		dry := s.claim(key, trial, 1)
		dry.Dry = true
		return s.do(store.Take, dry, s.claim("", enforced, 1))
	}
	take("a")[0].passes()
	both := take("a")
	both[0].is(algorithms.Refused)
	both[1].passes()
	take("b")[0].is(algorithms.Allowed).uses(0)
}

func reset(s *story, a *algorithms.Algorithm) {
	l := Limit(a, 2, minute)
	if a.Takes("ban") {
		l.Ban = micros(hour)
	}
	s.admits(l, 3, 2)
	s.do(store.Reset, s.claim("", l, 1))[0].is(algorithms.Allowed).uses(0)
	s.admits(l, 3, 2)
}

func clockStepsBack(s *story, a *algorithms.Algorithm) {
	l := Limit(a, 4, minute)
	s.at(minute)
	s.admits(l, 4, 4)
	s.at(minute - second)
	s.admits(l, 4, 0)
	s.at(minute)
	s.admits(l, 4, 0)
}

func costs(s *story, a *algorithms.Algorithm) {
	l := Limit(a, 100, hour)
	s.take(l, 101).is(algorithms.TooCostly).waits(0)
	s.take(l, 75).passes()
	s.take(l, 50).is(algorithms.Refused).uses(75)
	s.take(l, 1).passes().uses(76)
}

func changedLimit(s *story, a *algorithms.Algorithm) {
	s.admits(Limit(a, 10, hour), 50, 10)
	s.admits(Limit(a, 20, hour), 15, 10)
	s.take(Limit(a, 5, hour), 1).is(algorithms.Refused).uses(20)
}

func delays(s *story, a *algorithms.Algorithm) {
	l := provisional(Limit(a, 2, hour))
	l.Delays = []algorithms.Micros{micros(second), micros(4 * second)}
	patient := s.claim("", l, 1)
	patient.Patient = true

	first, other := s.take(l, 1).passes(), s.take(l, 1).passes()
	s.do(store.Take, patient)[0].is(algorithms.Busy)
	first.settle(store.Keep)
	other.settle(store.Keep)
	for _, delay := range l.Delays {
		next := s.take(l, 1).passes()
		next.expect(l.Delay(next.Used) == delay, "a delay of "+delay.Duration().String()).settle(store.Keep)
	}
	s.do(store.Take, patient)[0].is(algorithms.Refused)
}

func refunds(s *story, a *algorithms.Algorithm) {
	l := provisional(Limit(a, 2, 24*hour))
	l.Ban = micros(minute)
	for range 20 {
		s.take(l, 1).passes().settle(store.Refund).uses(0)
	}
	wrong, right := s.take(l, 1).passes(), s.take(l, 1).passes()
	s.take(l, 1).is(algorithms.Busy)
	wrong.settle(store.Keep)
	s.take(l, 1).is(algorithms.Busy)
	right.settle(store.Refund).uses(1)

	s.take(l, 1).passes() // and never settled, as by a node that died
	s.take(l, 1).is(algorithms.Busy)
	s.at(minute)
	s.take(l, 1).is(algorithms.Refused)
}

func bans(s *story, a *algorithms.Algorithm) {
	l := Limit(a, 2, minute)
	l.Ban = micros(hour)
	s.take(l, 3).is(algorithms.TooCostly)
	s.admits(l, 2, 2)
	s.peek(l).expect(s.peek(l).Ban == 0, "no ban before a refusal")
	s.take(l, 1).refusedFor(hour)
	s.at(59 * minute)
	s.take(l, 1).refusedFor(minute).uses(0)
	s.at(hour)
	s.admits(l, 3, 2)
}

func restore(s *story, a *algorithms.Algorithm) {
	l := Limit(a, 5, minute)
	l.Ban = micros(hour)
	s.take(l, 1).passes()
	s.do(store.Restore, s.claim("", l, 2))[0].uses(3)
	owed := s.claim("", l, 4)
	owed.Ban = micros(10 * minute)
	s.do(store.Restore, owed)[0].uses(5)
	s.take(l, 1).refusedFor(10 * minute)
}
