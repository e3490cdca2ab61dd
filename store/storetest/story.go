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
	clock    *Clock
	store    store.Store
	requests atomic.Int64
}

// An outcome is a result that a story can say more about.
type outcome struct {
	store.Result
	story *story
}

func micros(d time.Duration) algorithms.Micros { return algorithms.Micros(d.Microseconds()) }

// at sets the clock to d after midnight.
func (s *story) at(d time.Duration) { s.clock.Move(Midnight + micros(d) - s.clock.Now()) }

func (s *story) check(key string, limit *algorithms.Limit, cost int64) store.Check {
	check := Check(s.Name()+key, limit, cost)
	check.Request = s.requests.Add(1)
	return check
}

// call holds a verb to what all of them promise: an answer for each item, with its check.
func call[T store.Item](s *story, verb func([]T) store.Results, items ...T) []outcome {
	s.Helper()
	results := verb(items)
	outcomes := make([]outcome, len(items))
	for i, item := range items {
		if results[i].Err != nil || results[i].Check != store.CheckOf(item) {
			s.Errorf("asked %+v, and got %+v", item, results[i])
		}
		outcomes[i] = outcome{results[i], s}
	}
	return outcomes
}

func (s *story) reserveAll(checks ...store.Check) []outcome {
	s.Helper()
	return call(s, s.store.Reserve, checks...)
}

func (s *story) reserve(limit *algorithms.Limit, cost int64) outcome {
	s.Helper()
	return s.reserveAll(s.check("", limit, cost))[0]
}

func (s *story) judge(limit *algorithms.Limit) outcome {
	s.Helper()
	return call(s, s.store.Judge, s.check("", limit, 1))[0]
}

func (s *story) peek(limit *algorithms.Limit) outcome {
	s.Helper()
	return call(s, s.store.Peek, s.check("", limit, 1))[0]
}

// admits sends n requests and counts those that were reserved.
func (s *story) admits(limit *algorithms.Limit, n, want int) {
	s.Helper()
	got := 0
	for range n {
		if s.reserve(limit, 1).Reserved {
			got++
		}
	}
	if got != want {
		s.Fatalf("%d of %d passed, want %d", got, n, want)
	}
}

func (o outcome) keep() {
	o.story.Helper()
	call(o.story, o.story.store.Settle, o.Receipt().Keep())
}

func (o outcome) settlesAt(amount int64) outcome {
	o.story.Helper()
	return call(o.story, o.story.store.Settle, o.Receipt().At(amount))[0]
}

func (o outcome) refund() outcome {
	o.story.Helper()
	return call(o.story, o.story.store.Settle, o.Receipt().Refund())[0]
}

func (o outcome) renew() outcome {
	o.story.Helper()
	return call(o.story, o.story.store.Renew, o.Receipt())[0]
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
	return o.expect(o.Verdict == algorithms.Allowed && o.Reserved, "it reserved")
}

func (o outcome) is(verdict algorithms.Verdict) outcome {
	o.story.Helper()
	return o.expect(o.Verdict == verdict && !o.Reserved, "another verdict, and no reservation")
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
