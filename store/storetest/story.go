package storetest

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A story is one test's store and clock, and the verbs that it is told with.
type story struct {
	*testing.T
	clock  *Clock
	store  store.Store
	leases atomic.Int64
}

// An outcome is a result, with the check that it answers.
type outcome struct {
	store.Result
	check store.Check
	story *story
}

func micros(d time.Duration) algorithms.Micros { return algorithms.Micros(d.Microseconds()) }

// at sets the clock to d after midnight.
func (s *story) at(d time.Duration) { s.clock.Move(Midnight + micros(d) - s.clock.Now()) }

func (s *story) claim(key string, limit *algorithms.Limit, cost int64) store.Check {
	check := Check(s.Name()+key, limit, cost)
	if limit.Algorithm.Leased {
		check.Cost, check.Ticket = 1, algorithms.Ticket(s.leases.Add(1))
	}
	return check
}

func (s *story) do(op store.Op, checks ...store.Check) []outcome {
	s.Helper()
	outcomes := make([]outcome, len(checks))
	for i, result := range s.store.Do(op, checks) {
		if result.Err != nil {
			s.Errorf("the store failed: %v", result.Err)
		}
		outcomes[i] = outcome{result, checks[i], s}
	}
	return outcomes
}

func (s *story) take(limit *algorithms.Limit, cost int64) outcome {
	s.Helper()
	return s.do(store.Take, s.claim("", limit, cost))[0]
}

func (s *story) peek(limit *algorithms.Limit) outcome {
	s.Helper()
	return s.do(store.Peek, s.claim("", limit, 1))[0]
}

// admits sends n requests and counts those that were charged.
func (s *story) admits(limit *algorithms.Limit, n, want int) {
	s.Helper()
	got := 0
	for range n {
		if s.take(limit, 1).Charged {
			got++
		}
	}
	if got != want {
		s.Fatalf("%d of %d passed, want %d", got, n, want)
	}
}

func (o outcome) settle(op store.Op) outcome {
	o.story.Helper()
	return o.story.do(op, store.Receipt(o.check, o.Result))[0]
}

func (o outcome) expect(ok bool, want string) outcome {
	o.story.Helper()
	if !ok {
		o.story.Fatalf("at %v: got %+v, want %s", (o.story.clock.Now() - Midnight).Duration(), o.Result.Result, want)
	}
	return o
}

func (o outcome) passes() outcome {
	o.story.Helper()
	return o.expect(o.Verdict == algorithms.Allowed && o.Charged, "it charged")
}

func (o outcome) is(verdict algorithms.Verdict) outcome {
	o.story.Helper()
	return o.expect(o.Verdict == verdict && !o.Charged, "another verdict, and no charge")
}

func (o outcome) refusedFor(d time.Duration) outcome {
	o.story.Helper()
	return o.is(algorithms.Refused).waits(d)
}

func (o outcome) waits(d time.Duration) outcome {
	o.story.Helper()
	return o.expect(o.Wait == micros(d), "a wait of "+d.String())
}

func (o outcome) wholeIn(d time.Duration) {
	o.story.Helper()
	o.expect(o.Reset == micros(d), "a reset of "+d.String())
}

func (o outcome) uses(units int64) outcome {
	o.story.Helper()
	return o.expect(o.Used == units, "another usage")
}
