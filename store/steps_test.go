package store_test

import (
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

// inSteps reserves each check in a step of its own.
func inSteps(s store.Store, checks ...store.Check) store.Results {
	var steps []store.Step
	for own := range checks {
		steps = append(steps, store.Step{Store: s, Picks: func(i int) bool { return i == own }})
	}
	results := store.ResultsFor(checks)
	store.ReserveInSteps(s, checks, results, store.Results.Blocked, steps...)
	return results
}

func hourly(key string, events int64) store.Check {
	return storetest.Check(key, storetest.Limit(algorithms.SlidingLog, events, time.Hour), 1)
}

func TestStepThatBlocksRefundsTheEarlierOnes(t *testing.T) {
	s, loose, tight := memory.New(nil), hourly("loose", 10), hourly("tight", 1)
	inSteps(s, loose, tight)
	results := inSteps(s, loose, tight)
	if stored := s.Peek([]store.Check{loose})[0].Used; results[0].Reserved || results[0].Used != 1 || stored != 1 {
		t.Errorf("the loose key has %d used, and its result is %+v", stored, results[0].Result)
	}
}

func TestStepsAfterABlockOnlyJudge(t *testing.T) {
	link := storetest.NewLink(memory.New(nil))
	tight, loose, banning := hourly("tight", 1), hourly("loose", 10), hourly("banning", 1)
	banning.Limit.Ban = 7200 * algorithms.Second
	inSteps(link, tight, loose, banning)
	before := link.Calls()
	results := inSteps(link, tight, loose, banning)
	if calls := link.Calls() - before; calls != 3 || results[2].Ban == 0 {
		t.Errorf("%d calls, want 3 and no refund; the ban is %v", calls, results[2].Ban.Duration())
	}
}
