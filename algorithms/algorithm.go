// Package algorithms holds the arithmetic of every limit, once in Go and once
// in Lua for Redis. It reads no clock and takes no lock: time is an argument.
package algorithms

import (
	"slices"
	"strings"
)

// An Algorithm is one way of counting.
type Algorithm struct {
	// Name is the word in a config, and the name of the Go and Lua files.
	Name string
	// Options are the zone options, beyond events, that it can use.
	Options []string
	// Queues is set if requests wait their turn, so that any cost fits.
	Queues bool
	// Reserves is Slot if the algorithm counts requests in flight.
	Reserves Kind
	// LogsTimes is set if the state grows with each charge.
	LogsTimes bool
	// Aligned is set if it matters in which window of the Unix epoch a charge is made.
	Aligned bool

	newState func() state
}

var counterOptions = []string{"window", "delay", "count_status", "ban", "notify_at", "meter"}

// The algorithms. Each file of the same name states the promise.
var (
	SlidingLog = &Algorithm{
		Name: "sliding_log", Options: counterOptions, LogsTimes: true,
		newState: func() state { return new(slidingLog) },
	}
	SlidingCounter = &Algorithm{
		Name: "sliding_counter", Options: counterOptions, Aligned: true,
		newState: func() state { return new(slidingCounter) },
	}
	FixedWindow = &Algorithm{
		Name: "fixed_window", Options: counterOptions, Aligned: true,
		newState: func() state { return new(fixedWindow) },
	}
	TokenBucket = &Algorithm{
		Name: "token_bucket", Options: []string{"window", "burst", "count_status", "ban", "notify_at", "meter"},
		newState: func() state { return new(tokenBucket) },
	}
	LeakyBucket = &Algorithm{
		Name: "leaky_bucket", Options: []string{"window", "max_wait", "meter"}, Queues: true,
		newState: func() state { return new(leakyBucket) },
	}
	Concurrency = &Algorithm{
		Name: "concurrency", Options: []string{"max_wait"}, Reserves: Slot,
		newState: func() state { return new(concurrency) },
	}
)

// All drives the config parser, the Redis script and the tests.
var All = []*Algorithm{SlidingLog, SlidingCounter, FixedWindow, TokenBucket, LeakyBucket, Concurrency}

// Named finds an algorithm, in any letter case. It returns nil if there is none.
func Named(name string) *Algorithm {
	for _, algorithm := range All {
		if strings.EqualFold(algorithm.Name, name) {
			return algorithm
		}
	}
	return nil
}

// Takes reports whether the algorithm can use a zone option.
func (a *Algorithm) Takes(option string) bool { return slices.Contains(a.Options, option) }

// A state is what one key has spent. It records usage, never what is left, so
// that it stays true when the limit changes. A now that is earlier than the
// last charge counts as the time of that charge: a clock that steps back gives
// no quota.
type state interface {
	// look says how cost would fare, and changes nothing. The cost is within
	// the limit's capacity.
	look(l *Limit, now Micros, cost int64) view
	// charge spends cost whether or not it fits. Only concurrency reads slot.
	charge(l *Limit, now Micros, cost int64, slot Ticket) Ticket
	// refund undoes as much of a charge as still counts.
	refund(l *Limit, now Micros, cost int64, ticket Ticket)
	// surcharge adds to a charge, if that still counts.
	surcharge(l *Limit, now Micros, extra int64, ticket Ticket)
	// shed forgets units that no ticket names. Only local copies of a shared
	// count need it, so it has no Lua twin.
	shed(l *Limit, now Micros, units int64)
	// wholeAt is when nothing counts any more.
	wholeAt(l *Limit) Micros
	pack() (p Packed, fits bool)
	unpack(Packed)
}

type view struct {
	used    int64
	retryAt Micros // when the cost fits; 0 if it does now
	turnAt  Micros // when a queued request may go; 0 if at once
}
