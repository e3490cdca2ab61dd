package storetest

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A rule holds for every algorithm that takes the option that it needs.
type rule struct {
	name, needs string
	test        func(*story, *algorithms.Algorithm)
}

var rules = []rule{
	{"all zones or none", "", allOrNone},
	{"all or none with a per-node zone", "", allOrNonePerNode},
	{"exact in parallel", "", exactInParallel},
	{"looking spends nothing", "", lookingSpendsNothing},
	{"dry runs stop nothing", "", dryRuns},
	{"reset", "", reset},
	{"a clock that steps back", "", clockStepsBack},
	{"costs", "ban", costs},
	{"usage outlives its limit", "ban", changedLimit},
	{"a limit that is raised to the highest keeps its count", "ban", raisedLimitKeepsItsCount},
	{"delays", "delay", delays},
	{"refunds", "count_status", refunds},
	{"one call keeps and refunds", "count_status", mixedSettlements},
	{"one call settles a key several times", "count_status", settlementsOfOneKey},
	{"renewal keeps reservations pending", "count_status", renewal},
	{"settling below and above the cost", "count_status", anyAmount},
	{"a debt is recorded in full", "count_status", debts},
	{"an amount is charged even if its reservation was lost", "count_status", lostReservation},
	{"a reservation that does not fit bans no key with quota left", "count_status", meteredBans},
	{"charges need no reservation", "meter", charges},
	{"bans", "ban", bans},
	{"one refusal hides no other zone's ban", "ban", everyBanStarts},
	{"judging starts a ban", "ban", judgingBans},
	{"retry is exact", "window", retryIsExact},
	{"demand is bounded and met", "window", boundedAndMet},
}

func allOrNone(s *story, a *algorithms.Algorithm) {
	client, site := Limit(a, 2, minute), Limit(a, 10, minute)
	for i := range 12 {
		both := s.reserveAll(s.check("", site, 1), s.check("a", client, 1))
		if both[0].Reserved != (i < 2) || both[1].Reserved != (i < 2) {
			s.Fatalf("request %d: reserved %v and %v", i+1, both[0].Reserved, both[1].Reserved)
		}
	}
	s.reserveAll(s.check("", site, 1), s.check("b", client, 1))[0].passes().uses(3)
}

func allOrNonePerNode(s *story, a *algorithms.Algorithm) {
	for _, perNodeIsTight := range []bool{true, false} {
		name := fmt.Sprint(perNodeIsTight)
		reserve := func() (tight, loose outcome) {
			checks := []store.Check{s.check(name+"tight", Limit(a, 2, minute), 1), s.check(name+"loose", Limit(a, 10, minute), 1)}
			if perNodeIsTight {
				checks[0].Zone = PerNode
			} else {
				checks[1].Zone = PerNode
			}
			both := s.reserveAll(checks...)
			return both[0], both[1]
		}
		for i := range 5 {
			tight, loose := reserve()
			if tight.Reserved != (i < 2) || loose.Reserved != (i < 2) || loose.Used != int64(min(i+1, 2)) {
				s.Fatalf("request %d: %+v and %+v", i+1, tight.Result.Result, loose.Result.Result)
			}
		}
	}
}

func exactInParallel(s *story, a *algorithms.Algorithm) {
	tight, loose := Limit(a, 70, 100*second), Limit(algorithms.FixedWindow, 10_000, hour)
	var admitted atomic.Int64
	var all sync.WaitGroup
	for range 500 {
		all.Go(func() {
			if s.reserveAll(s.check("tight", tight, 1), s.check("", loose, 1))[0].Reserved {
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
	for _, look := range []func(*algorithms.Limit) outcome{s.peek, s.judge, s.peek} {
		look(l).is(algorithms.Allowed).uses(0)
	}
	s.admits(l, 3, 2)
}

func dryRuns(s *story, a *algorithms.Algorithm) {
	trial, enforced := Limit(a, 1, minute), Limit(a, 2, minute)
	reserve := func(key string) []outcome {
		dry := s.check(key, trial, 1)
		dry.Zone = DryRun
		return s.reserveAll(dry, s.check("", enforced, 1))
	}
	reserve("a")[0].passes()
	both := reserve("a")
	both[0].is(algorithms.Refused)
	both[1].passes()
	reserve("b")[0].is(algorithms.Allowed).uses(0)
}

func reset(s *story, a *algorithms.Algorithm) {
	l := Limit(a, 2, minute)
	if a.Takes("ban") {
		l.Ban = micros(hour)
	}
	s.admits(l, 3, 2)
	call(s, s.store.Reset, s.check("", l, 1))[0].is(algorithms.Allowed).uses(0)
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
	s.reserve(l, 101).is(algorithms.TooCostly).waits(0)
	s.reserve(l, 75).passes()
	s.reserve(l, 50).is(algorithms.Refused).uses(75)
	s.reserve(l, 1).passes().uses(76)
}

func changedLimit(s *story, a *algorithms.Algorithm) {
	s.admits(Limit(a, 10, hour), 50, 10)
	s.admits(Limit(a, 20, hour), 15, 10)
	s.reserve(Limit(a, 5, hour), 1).is(algorithms.Refused).uses(20)
}

func delays(s *story, a *algorithms.Algorithm) {
	l := pending(Limit(a, 2, hour))
	l.Delays = []algorithms.Micros{micros(second), micros(4 * second)}
	awaiting := *l
	awaiting.AwaitsPending = true

	first, other := s.reserve(l, 1).passes(), s.reserve(l, 1).passes()
	s.reserve(&awaiting, 1).is(algorithms.Busy)
	first.keep()
	other.keep()
	for _, delay := range l.Delays {
		next := s.reserve(l, 1).passes()
		next.expect(l.Delay(next.Used) == delay, "a delay of "+delay.Duration().String()).keep()
	}
	s.reserve(&awaiting, 1).is(algorithms.Refused)
}

func refunds(s *story, a *algorithms.Algorithm) {
	l := pending(Limit(a, 2, 24*hour))
	l.Ban = micros(minute)
	for range 20 {
		s.reserve(l, 1).passes().refund().uses(0)
	}
	wrong, right := s.reserve(l, 1).passes(), s.reserve(l, 1).passes()
	s.reserve(l, 1).is(algorithms.Busy)
	wrong.keep()
	s.reserve(l, 1).is(algorithms.Busy)
	right.refund().uses(1)

	s.reserve(l, 1).passes() // and never settled, as by a node that died
	s.reserve(l, 1).is(algorithms.Busy)
	s.at(minute)
	s.reserve(l, 1).is(algorithms.Refused)
}

func bans(s *story, a *algorithms.Algorithm) {
	l := Limit(a, 2, minute)
	l.Ban = micros(hour)
	s.reserve(l, 3).is(algorithms.TooCostly)
	s.admits(l, 2, 2)
	s.peek(l).expect(s.peek(l).Ban == 0, "no ban before a refusal")
	s.reserve(l, 1).refusedFor(hour)
	s.at(59 * minute)
	s.reserve(l, 1).refusedFor(minute).uses(0)
	s.at(hour)
	s.admits(l, 3, 2)
}

func judgingBans(s *story, a *algorithms.Algorithm) {
	l := Limit(a, 1, minute)
	l.Ban = micros(hour)
	s.reserve(l, 1).passes()
	s.judge(l).refusedFor(hour)
	s.at(30 * minute)
	s.reserve(l, 1).refusedFor(30 * minute)
}

func everyBanStarts(s *story, a *algorithms.Algorithm) {
	plain, banning := Limit(a, 1, minute), Limit(a, 1, minute)
	banning.Ban = micros(hour)
	for _, zone := range []*store.Zone{Zone, PerNode} {
		checks := []store.Check{s.check(zone.Name+"plain", plain, 1), s.check(zone.Name+"banning", banning, 1)}
		checks[1].Zone = zone
		s.reserveAll(checks...)[1].passes()
		s.reserveAll(checks[0])[0].is(algorithms.Refused)
		s.reserveAll(checks...)[1].refusedFor(hour)
	}
}

func mixedSettlements(s *story, a *algorithms.Algorithm) {
	l := pending(Limit(a, 5, 24*hour))
	both := s.reserveAll(s.check("kept", l, 2), s.check("refunded", l, 2))
	after := call(s, s.store.Settle, both[0].Receipt().Keep(), both[1].Receipt().Refund())
	after[0].uses(2).expect(after[0].Pending == 0, "nothing pending")
	after[1].uses(0).expect(after[1].Pending == 0, "nothing pending")
}

func settlementsOfOneKey(s *story, a *algorithms.Algorithm) {
	l := pending(Limit(a, 10, 24*hour))
	one, two, four := s.reserve(l, 1), s.reserve(l, 2), s.reserve(l, 4)
	call(s, s.store.Settle, one.Receipt().Refund(), two.Receipt().Keep(), four.Receipt().Refund())
	after := s.peek(l).uses(2)
	after.expect(after.Pending == 0, "nothing pending")
}

func renewal(s *story, a *algorithms.Algorithm) {
	l := pending(Limit(a, 1, 24*hour))
	upload := s.reserve(l, 1).passes()
	s.at(25 * second)
	upload.renew().uses(1)
	s.at(50 * second)
	s.reserve(l, 1).is(algorithms.Busy)
	s.at(55 * second)
	s.reserve(l, 1).is(algorithms.Refused)
}
