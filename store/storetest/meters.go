package storetest

import (
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// Metered is Limit for a zone that has a meter.
func Metered(algorithm *algorithms.Algorithm, events int64, window time.Duration) *algorithms.Limit {
	l := Limit(algorithm, events, window)
	l.Metered = true
	if algorithm.Queues {
		return l
	}
	return pending(l)
}

func anyAmount(s *story, a *algorithms.Algorithm) {
	l := Metered(a, 100, day)
	small, large := s.reserve(l, 40).passes(), s.reserve(l, 40).passes()
	s.reserve(l, 40).is(algorithms.Busy)
	after := small.settlesAt(5).uses(45)
	after.expect(after.Pending == 40, "only the other one pending")
	after = large.settlesAt(70).uses(75)
	after.expect(after.Pending == 0, "nothing pending")
	s.reserve(l, 26).is(algorithms.Refused)
	s.reserve(l, 25).passes()
}

func debts(s *story, a *algorithms.Algorithm) {
	const most = algorithms.MaxEvents
	l := Metered(a, 100, day)
	var all []outcome
	for range 4 {
		all = append(all, s.reserve(l, 1).passes())
	}
	all[0].settlesAt(1 << 32).uses(1<<32 + 3)
	s.reserve(l, 1).is(algorithms.Refused)
	all[1].settlesAt(most).uses(most + 1<<32 + 2)
	all[2].settlesAt(most).uses(2 * most)
	all[3].settlesAt(most).uses(2 * most)
}

func lostReservation(s *story, a *algorithms.Algorithm) {
	l := Metered(a, 100, day)
	running := s.reserve(l, 10).passes()
	call(s, s.store.Reset, s.check("", l, 1))
	running.settlesAt(70).uses(60)
}

func meteredBans(s *story, a *algorithms.Algorithm) {
	l := Metered(a, 100, day)
	l.Ban = micros(hour)
	s.reserve(l, 10).passes().keep()
	large := s.reserve(l, 100).is(algorithms.Refused)
	large.expect(large.Ban == 0, "no ban")
	s.reserve(l, 10).passes().settlesAt(90)
	spent := s.reserve(l, 1).is(algorithms.Refused)
	spent.expect(spent.Ban == l.Ban, "a ban")
}

func charges(s *story, a *algorithms.Algorithm) {
	l := Metered(a, 100, day)
	download := s.check("", l, 1)
	call(s, s.store.Settle, download.Charge(60))[0].uses(60)
	call(s, s.store.Settle, download.Charge(60))[0].uses(120)
	s.reserve(l, 1).is(algorithms.Refused)
}

var meterTimelines = map[string]func(*story){
	"a sliding log dates an amount by its reservation": func(s *story) {
		l := Metered(algorithms.SlidingLog, 100, minute)
		slow, slower := s.reserve(l, 10).passes(), s.reserve(l, 10).passes()
		s.at(20 * second)
		s.reserve(l, 5).passes().keep()
		s.at(25 * second)
		slow.settlesAt(500).uses(515)
		s.reserve(l, 1).refusedFor(35 * second)
		s.at(minute)
		slower.settlesAt(500).uses(5)
	},

	"a long sliding log takes an amount in its middle": func(s *story) {
		l := Metered(algorithms.SlidingLog, 1000, 10*minute)
		var all []outcome
		for i := range 200 {
			s.at(time.Duration(i) * second)
			all = append(all, s.reserve(l, 1).passes())
		}
		all[50].settlesAt(301).uses(500)
		s.at(10*minute + 49*second)
		s.peek(l).uses(450)
		s.at(10*minute + 50*second)
		s.peek(l).uses(149)
	},

	"a sliding counter charges the window that paid": func(s *story) {
		l := Metered(algorithms.SlidingCounter, 100, minute)
		s.at(59 * second)
		slow := s.reserve(l, 10).passes()
		s.at(75 * second)
		slow.settlesAt(200).uses(150)
		s.reserve(l, 1).refusedFor(15300 * time.Millisecond) // 200 × 29.7/60 + 1 = 100
		s.at(2 * minute)
		s.peek(l).uses(0)
	},

	"a fixed window charges the window that paid": func(s *story) {
		l := Metered(algorithms.FixedWindow, 100, minute)
		s.at(50 * second)
		quick, slow, slower := s.reserve(l, 10).passes(), s.reserve(l, 10).passes(), s.reserve(l, 10).passes()
		quick.settlesAt(200).uses(220)
		s.reserve(l, 1).refusedFor(10 * second)
		s.at(minute)
		slow.settlesAt(200).uses(0)
		s.reserve(l, 7).passes()
		slower.settlesAt(200).uses(7)
	},

	"a month is charged what began in it": func(s *story) {
		l := pending(Calendar(100, algorithms.Month, "UTC", 1))
		l.Metered = true
		s.on("2090-01-31 23:59 +00")
		slow := s.reserve(l, 10).passes()
		s.on("2090-02-01 00:00 +00")
		slow.settlesAt(500).uses(0)
		s.reserve(l, 10).passes().settlesAt(500).uses(500).wholeIn(28 * day)
	},

	"a token bucket pays off a debt at its rate": func(s *story) {
		l := Metered(algorithms.TokenBucket, 100, 100*second)
		slow := s.reserve(l, 10).passes()
		s.at(4 * second)
		slow.settlesAt(350).uses(346)
		s.reserve(l, 1).refusedFor(247 * second)
		s.at(251 * second)
		s.reserve(l, 1).passes()
	},

	"a leaky bucket takes back the end of its last turn": func(s *story) {
		l := Metered(algorithms.LeakyBucket, 100, 100*second)
		s.reserve(l, 30).passes().settlesAt(10).uses(10)
		s.reserve(l, 1).passes().waits(10 * second)
	},
}
