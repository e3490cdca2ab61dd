package mirror_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/mirror"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

// A creditor only adds up what it is owed.
type creditor struct {
	*storetest.Link
	owed atomic.Int64
}

func (c *creditor) Owe(_ store.Check, cost int64) { c.owed.Add(cost) }
func (c *creditor) Pay(check store.Check)         { c.owed.Add(check.Cost) }

func open(clock store.Clock) (*mirror.Store, *creditor) {
	shared := &creditor{Link: storetest.NewLink(memory.New(clock))}
	return mirror.New(shared, memory.New(clock), mirror.Options{}), shared
}

func TestContract(t *testing.T) {
	for name, fault := range map[string]func(*storetest.Link){
		"up": (*storetest.Link).Mend, "cut": (*storetest.Link).Cut, "losing replies": (*storetest.Link).LoseReplies,
	} {
		t.Run(name, func(t *testing.T) {
			storetest.Run(t, func(_ *testing.T, clock store.Clock) store.Store {
				s, shared := open(clock)
				fault(shared.Link)
				return s
			})
		})
	}
}

func hourly(cost int64) []store.Check {
	return []store.Check{storetest.Check("key", storetest.Limit(algorithms.SlidingLog, 10, time.Hour), cost)}
}

func TestOutageGoesOnFromTheLastAnswer(t *testing.T) {
	s, shared := open(nil)
	shared.Shared.Reserve(hourly(6))
	if up := s.Reserve(hourly(1))[0]; up.Outage != nil {
		t.Errorf("without an outage: %+v", up)
	}
	shared.Cut()
	tooMuch, rest := s.Reserve(hourly(4))[0], s.Reserve(hourly(3))[0]
	if tooMuch.Reserved || !rest.Reserved || !errors.Is(rest.Outage, storetest.ErrCut) {
		t.Errorf("with 3 left, 4 got %+v and 3 got %+v", tooMuch, rest)
	}
}

func TestOnlyWhatWasNeverSentAndStaysSpentIsOwed(t *testing.T) {
	for name, tt := range map[string]struct {
		fault  func(*storetest.Link)
		kind   algorithms.Kind
		settle func(store.Receipt) store.Settlement
		want   int64
	}{
		"spent":             {(*storetest.Link).Cut, algorithms.Final, store.Receipt.Keep, 3},
		"cancelled":         {(*storetest.Link).Cut, algorithms.Final, store.Receipt.Refund, 0},
		"kept":              {(*storetest.Link).Cut, algorithms.Pending, store.Receipt.Keep, 3},
		"refunded":          {(*storetest.Link).Cut, algorithms.Pending, store.Receipt.Refund, 0},
		"in doubt":          {(*storetest.Link).LoseReplies, algorithms.Final, store.Receipt.Keep, 0},
		"in doubt and kept": {(*storetest.Link).LoseReplies, algorithms.Pending, store.Receipt.Keep, 0},
	} {
		s, shared := open(nil)
		tt.fault(shared.Link)
		checks := hourly(3)
		checks[0].Limit.Reserves = tt.kind
		s.Settle([]store.Settlement{tt.settle(s.Reserve(checks)[0].Receipt())})
		if owed := shared.owed.Load(); owed != tt.want {
			t.Errorf("%s: %d owed, want %d", name, owed, tt.want)
		}
	}
}

// twoShards has all zones but storetest.Zone on a second shard, which is cut off.
type twoShards struct{ store.Store }

func (twoShards) Owe(store.Check, int64) {}
func (twoShards) Pay(store.Check)        {}

func (s twoShards) Reserve(checks []store.Check) store.Results {
	results := store.ResultsFor(checks)
	for i := range results {
		results[i].Err = storetest.ErrCut
	}
	store.Fill(results, s.Store.Reserve, checks, func(i int) bool { return checks[i].Zone == storetest.Zone })
	return results
}

func TestRequestThatALostShardStopsIsRefundedOnTheOthers(t *testing.T) {
	for deny, admitted := range map[bool]int64{false: 2, true: 0} {
		shared := memory.New(nil)
		s := mirror.New(twoShards{shared}, memory.New(nil), mirror.Options{Deny: deny})
		lost := storetest.Check("lost", storetest.Limit(algorithms.SlidingLog, 2, time.Hour), 1)
		lost.Zone = &store.Zone{Name: "lost"}
		for range 5 {
			s.Reserve(append(hourly(1), lost))
		}
		if used := shared.Peek(hourly(1))[0].Used; used != admitted {
			t.Errorf("deny %v: the shard that is up has %d used, want %d", deny, used, admitted)
		}
	}
}
