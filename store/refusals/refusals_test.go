package refusals_test

import (
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/refusals"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

// The table is its own perfect copy.
func TestContract(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, clock store.Clock) store.Store {
		table := memory.New(clock)
		return refusals.New(table, table, new(store.Sources))
	})
}

// A flooded store has had one request of limit admitted, and one refused.
type flooded struct {
	*refusals.Store
	link  *storetest.Link
	clock *storetest.Clock
	check store.Check
}

func flood(limit *algorithms.Limit, zone *store.Zone) flooded {
	clock := new(storetest.Clock)
	table := memory.New(clock.Now)
	link := storetest.NewLink(table)
	f := flooded{refusals.New(link, table, new(store.Sources)), link, clock, storetest.Check("key", limit, limit.Events)}
	f.check.Zone = zone
	if first := f.reserve(); limit.Reserves == algorithms.Pending {
		f.Settle([]store.Settlement{first.Receipt().Keep()})
	}
	f.reserve()
	return f
}

func (f flooded) reserve() store.Result { return f.Reserve([]store.Check{f.check})[0] }

// asks reports whether one more request reaches the store behind.
func (f flooded) asks() bool {
	before := f.link.Calls()
	f.reserve()
	return f.link.Calls() > before
}

func perMinute() *algorithms.Limit { return storetest.Limit(algorithms.SlidingLog, 2, time.Minute) }

func TestRefusalIsRepeatedForASecond(t *testing.T) {
	f := flood(perMinute(), storetest.Zone)
	f.clock.Move(algorithms.Second - 1)
	if wait := f.reserve().Wait; f.asks() || wait != 59*algorithms.Second+1 {
		t.Errorf("it asked again, or the wait is %v", wait.Duration())
	}
	if f.clock.Move(1); !f.asks() {
		t.Error("it did not ask after a second")
	}
}

func TestRefusalThatMayEndEarlyIsNotRepeated(t *testing.T) {
	pending := perMinute()
	pending.Reserves = algorithms.Pending
	for name, f := range map[string]flooded{
		"pending":   flood(pending, storetest.Zone),
		"a slot":    flood(storetest.Limit(algorithms.Concurrency, 1, 0), storetest.Zone),
		"a dry run": flood(perMinute(), storetest.DryRun),
	} {
		if !f.asks() {
			t.Errorf("%s was repeated", name)
		}
	}
}

func TestAnotherCostOrAResetAsksAgain(t *testing.T) {
	f := flood(perMinute(), storetest.Zone)
	cheaper := f
	if cheaper.check.Cost = 1; !cheaper.asks() {
		t.Error("a refusal was repeated for another cost")
	}
	if f.Reset([]store.Check{f.check}); !f.reserve().Reserved {
		t.Error("a refusal outlived the reset")
	}
}

func TestPerNodeRefusalSparesTheSharedStore(t *testing.T) {
	f := flood(perMinute(), storetest.PerNode)
	before := f.link.Calls()
	results := f.Reserve([]store.Check{storetest.Check("shared", perMinute(), 1), f.check})
	if f.link.Calls() != before || !results.Blocked() {
		t.Errorf("%d calls, and %+v", f.link.Calls()-before, results)
	}
}
