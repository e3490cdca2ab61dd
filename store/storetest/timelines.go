package storetest

import (
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

const (
	second = time.Second
	minute = time.Minute
	hour   = time.Hour
)

func pending(l *algorithms.Limit) *algorithms.Limit {
	l.Reserves = algorithms.Pending
	return l
}

// Each timeline is worked out from its algorithm's promise.
var timelines = map[string]func(*story){
	"sliding log": func(s *story) {
		l := Limit(algorithms.SlidingLog, 5, minute)
		s.reserve(l, 2).passes().uses(2).wholeIn(minute)
		s.at(20 * second)
		s.reserve(l, 2).passes().uses(4)
		s.at(50 * second)
		s.reserve(l, 1).passes().uses(5)
		s.reserve(l, 2).refusedFor(10 * second)
		s.reserve(l, 3).refusedFor(30 * second)
		s.reserve(l, 5).refusedFor(minute)
		s.at(minute)
		s.reserve(l, 2).passes().uses(5)
		s.at(2 * minute)
		s.peek(l).uses(0).wholeIn(0)
	},

	"sliding log with many entries": func(s *story) {
		l := pending(Limit(algorithms.SlidingLog, 300, 10*minute))
		var charges []outcome
		for i := range 300 {
			s.at(time.Duration(i) * second)
			charges = append(charges, s.reserve(l, 1).passes())
		}
		s.reserve(l, 200).is(algorithms.Busy).waits(500 * second)
		for _, charge := range charges[10:110] {
			charge.refund()
		}
		s.at(6 * minute)
		s.reserve(l, 111).refusedFor(350 * second).uses(200)
		s.at(10*minute + 250*second)
		s.reserve(l, 1).passes().uses(50)
	},

	"sliding counter": func(s *story) {
		l := Limit(algorithms.SlidingCounter, 100, minute)
		s.at(50 * second)
		s.reserve(l, 80).passes().wholeIn(70 * second)
		s.reserve(l, 40).refusedFor(25 * second) // 80 × 45/60 + 40 = 100
		s.at(75 * second)
		s.reserve(l, 40).passes().uses(100)
		s.reserve(l, 1).refusedFor(750 * time.Millisecond)
		s.at(150 * second)
		s.peek(l).uses(20).wholeIn(30 * second)
	},

	"sliding counter refunds to the window that paid": func(s *story) {
		l := pending(Limit(algorithms.SlidingCounter, 10, minute))
		s.at(59 * second)
		early := s.reserve(l, 4).passes()
		s.at(minute)
		s.reserve(l, 3).passes().uses(7)
		early.refund().uses(3)
		s.at(2 * minute)
		s.peek(l).uses(3)
	},

	"fixed window": func(s *story) {
		l := Limit(algorithms.FixedWindow, 3, 24*hour)
		s.at(23 * hour)
		s.reserve(l, 3).passes().wholeIn(hour)
		s.reserve(l, 1).refusedFor(hour)
		s.at(24 * hour)
		s.reserve(l, 3).passes().wholeIn(24 * hour)
	},

	"fixed window refunds to the window that paid": func(s *story) {
		l := pending(Limit(algorithms.FixedWindow, 3, minute))
		s.at(59 * second)
		early := s.reserve(l, 2).passes()
		s.at(minute)
		s.reserve(l, 3).passes()
		early.refund().uses(3)
	},

	"token bucket": func(s *story) {
		l := Limit(algorithms.TokenBucket, 2, second)
		l.Burst = 100
		s.reserve(l, 90).passes().wholeIn(45 * second)
		s.reserve(l, 13).refusedFor(1500 * time.Millisecond).uses(90)
		s.reserve(l, 10).passes()
		s.reserve(l, 1).refusedFor(500 * time.Millisecond).wholeIn(50 * second)
		s.at(10*second + 250*time.Millisecond)
		s.peek(l).uses(80) // 79.5
		s.at(hour)
		s.reserve(l, 100).passes()
		s.reserve(l, 1).is(algorithms.Refused)
	},

	"token bucket does not round its rate": func(s *story) {
		l := Limit(algorithms.TokenBucket, 300_000, second)
		s.reserve(l, 300_000).passes().wholeIn(second)
		s.at(500 * time.Millisecond)
		s.reserve(l, 150_001).refusedFor(4 * time.Microsecond)
		s.reserve(l, 150_000).passes()
	},

	"token bucket at the end of the range": func(s *story) {
		l := Limit(algorithms.TokenBucket, algorithms.MaxEvents-1, algorithms.MaxWindow)
		s.reserve(l, algorithms.MaxEvents-1).passes().wholeIn(algorithms.MaxWindow)
		s.at(algorithms.MaxWindow / 3)
		s.reserve(l, 3_333_333_333_334).refusedFor(4 * time.Microsecond)
		s.reserve(l, 3_333_333_333_333).passes()
	},

	"token bucket refunds only what has not refilled": func(s *story) {
		l := pending(Limit(algorithms.TokenBucket, 10, 10*second))
		slow := s.reserve(l, 4).passes()
		s.at(3 * second)
		s.reserve(l, 5).passes().uses(6)
		slow.refund().uses(5)
	},

	"leaky bucket": func(s *story) {
		l := Limit(algorithms.LeakyBucket, 2, second)
		l.MaxWait = micros(2 * second)
		s.reserve(l, 1).passes().waits(0)
		s.reserve(l, 1).passes().waits(500 * time.Millisecond)
		s.reserve(l, 6).passes().waits(second) // more than events, and those behind it pay
		s.reserve(l, 1).refusedFor(2 * second)
		s.at(2 * second)
		s.reserve(l, 1).passes().waits(2 * second)
		s.at(minute)
		s.reserve(l, 1).passes().waits(0)
		s.reserve(l, 1).passes().waits(500 * time.Millisecond) // idle time earned no burst
	},

	"leaky bucket gives back only the last turn": func(s *story) {
		l := Limit(algorithms.LeakyBucket, 1, second)
		l.MaxWait = micros(minute)
		s.reserve(l, 1).passes()
		middle, last := s.reserve(l, 1).passes(), s.reserve(l, 1).passes()
		middle.refund().uses(3)
		last.refund().uses(2)
	},

	"concurrency": func(s *story) {
		l := Limit(algorithms.Concurrency, 2, 0)
		first, other := s.reserve(l, 1).passes(), s.reserve(l, 1).passes().uses(2)
		s.reserve(l, 1).refusedFor(second)
		first.refund().uses(1)
		first.refund().uses(1)
		s.reserve(l, 1).passes()
		s.at(15 * second)
		other.renew().uses(2)
		s.at(algorithms.SlotTime.Duration())
		s.reserve(l, 1).passes().uses(2) // in place of the one that nobody renewed
		s.reserve(l, 1).is(algorithms.Refused)
	},
}
