package storetest

import (
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

const (
	second = time.Second
	minute = time.Minute
	hour   = time.Hour
)

func provisional(l *algorithms.Limit) *algorithms.Limit {
	l.Provisional = true
	return l
}

// Each timeline is worked out by hand from its algorithm's promise.
var timelines = map[string]func(*story){
	"sliding log": func(s *story) {
		l := Limit(algorithms.SlidingLog, 5, minute)
		s.take(l, 2).passes().uses(2).wholeIn(minute)
		s.at(20 * second)
		s.take(l, 2).passes().uses(4)
		s.at(50 * second)
		s.take(l, 1).passes().uses(5)
		s.take(l, 2).refusedFor(10 * second)
		s.take(l, 3).refusedFor(30 * second)
		s.take(l, 5).refusedFor(minute)
		s.at(minute)
		s.take(l, 2).passes().uses(5)
		s.at(2 * minute)
		s.peek(l).uses(0).wholeIn(0)
	},

	"sliding log with many entries": func(s *story) {
		l := provisional(Limit(algorithms.SlidingLog, 300, 10*minute))
		var charges []outcome
		for i := range 300 {
			s.at(time.Duration(i) * second)
			charges = append(charges, s.take(l, 1).passes())
		}
		s.take(l, 200).is(algorithms.Busy).waits(500 * second)
		for _, charge := range charges[10:110] {
			charge.settle(store.Refund)
		}
		s.at(6 * minute)
		s.take(l, 111).refusedFor(350 * second).uses(200)
		s.at(10*minute + 250*second)
		s.take(l, 1).passes().uses(50)
	},

	"sliding counter": func(s *story) {
		l := Limit(algorithms.SlidingCounter, 100, minute)
		s.at(50 * second)
		s.take(l, 80).passes().wholeIn(70 * second)
		s.take(l, 40).refusedFor(25 * second) // 80 × 45/60 + 40 = 100
		s.at(75 * second)
		s.take(l, 40).passes().uses(100)
		s.take(l, 1).refusedFor(750 * time.Millisecond)
		s.at(150 * second)
		s.peek(l).uses(20).wholeIn(30 * second)
	},

	"sliding counter refunds to the window that paid": func(s *story) {
		l := provisional(Limit(algorithms.SlidingCounter, 10, minute))
		s.at(59 * second)
		early := s.take(l, 4).passes()
		s.at(minute)
		s.take(l, 3).passes().uses(7)
		early.settle(store.Refund).uses(3)
		s.at(2 * minute)
		s.peek(l).uses(3)
	},

	"fixed window": func(s *story) {
		l := Limit(algorithms.FixedWindow, 3, 24*hour)
		s.at(23 * hour)
		s.take(l, 3).passes().wholeIn(hour)
		s.take(l, 1).refusedFor(hour)
		s.at(24 * hour)
		s.take(l, 3).passes().wholeIn(24 * hour)
	},

	"fixed window refunds to the window that paid": func(s *story) {
		l := provisional(Limit(algorithms.FixedWindow, 3, minute))
		s.at(59 * second)
		early := s.take(l, 2).passes()
		s.at(minute)
		s.take(l, 3).passes()
		early.settle(store.Refund).uses(3)
	},

	"token bucket": func(s *story) {
		l := Limit(algorithms.TokenBucket, 2, second)
		l.Burst = 100
		s.take(l, 90).passes().wholeIn(45 * second)
		s.take(l, 13).refusedFor(1500 * time.Millisecond).uses(90)
		s.take(l, 10).passes()
		s.take(l, 1).refusedFor(500 * time.Millisecond).wholeIn(50 * second)
		s.at(10*second + 250*time.Millisecond)
		s.peek(l).uses(80) // 79.5
		s.at(hour)
		s.take(l, 100).passes()
		s.take(l, 1).is(algorithms.Refused)
	},

	"token bucket does not round its rate": func(s *story) {
		l := Limit(algorithms.TokenBucket, 300_000, second)
		s.take(l, 300_000).passes().wholeIn(second)
		s.at(500 * time.Millisecond)
		s.take(l, 150_001).refusedFor(4 * time.Microsecond)
		s.take(l, 150_000).passes()
	},

	"token bucket at the end of the range": func(s *story) {
		l := Limit(algorithms.TokenBucket, algorithms.MaxEvents-1, algorithms.MaxWindow)
		s.take(l, algorithms.MaxEvents-1).passes().wholeIn(algorithms.MaxWindow)
		s.at(algorithms.MaxWindow / 3)
		s.take(l, 333_333_334).refusedFor(31_623 * time.Microsecond)
		s.take(l, 333_333_333).passes()
	},

	"token bucket refunds only what has not refilled": func(s *story) {
		l := provisional(Limit(algorithms.TokenBucket, 10, 10*second))
		slow := s.take(l, 4).passes()
		s.at(3 * second)
		s.take(l, 5).passes().uses(6)
		slow.settle(store.Refund).uses(5)
	},

	"leaky bucket": func(s *story) {
		l := Limit(algorithms.LeakyBucket, 2, second)
		l.MaxWait = micros(2 * second)
		s.take(l, 1).passes().waits(0)
		s.take(l, 1).passes().waits(500 * time.Millisecond)
		s.take(l, 6).passes().waits(second) // more than events, and those behind it pay
		s.take(l, 1).refusedFor(2 * second)
		s.at(2 * second)
		s.take(l, 1).passes().waits(2 * second)
		s.at(minute)
		s.take(l, 1).passes().waits(0)
		s.take(l, 1).passes().waits(500 * time.Millisecond) // idle time earned no burst
	},

	"leaky bucket gives back only the last turn": func(s *story) {
		l := Limit(algorithms.LeakyBucket, 1, second)
		l.MaxWait = micros(minute)
		s.take(l, 1).passes()
		middle, last := s.take(l, 1).passes(), s.take(l, 1).passes()
		middle.settle(store.Refund).uses(3)
		last.settle(store.Refund).uses(2)
	},

	"concurrency": func(s *story) {
		l := Limit(algorithms.Concurrency, 2, 0)
		first, other := s.take(l, 1).passes(), s.take(l, 1).passes().uses(2)
		s.take(l, 1).refusedFor(second)
		first.settle(store.Refund).uses(1)
		first.settle(store.Refund).uses(1)
		s.take(l, 1).passes()
		s.at(15 * second)
		other.settle(store.Restore).uses(2)
		s.at(algorithms.LeaseTime.Duration())
		s.take(l, 1).passes().uses(2) // in place of the one that nobody renewed
		s.take(l, 1).is(algorithms.Refused)
	},
}
