package pernode_test

import (
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/pernode"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func TestContract(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, clock store.Clock) store.Store {
		return pernode.New(memory.New(clock), memory.New(clock))
	})
}

func slotIn(zone *store.Zone) store.Check {
	check := storetest.Check(zone.Name, storetest.Limit(algorithms.Concurrency, 5, time.Hour), 1)
	check.Zone = zone
	return check
}

func TestNoVerbTakesAPerNodeZoneToTheSharedStore(t *testing.T) {
	link := storetest.NewLink(memory.New(nil))
	s, checks := pernode.New(link, memory.New(nil)), []store.Check{slotIn(storetest.PerNode)}
	receipt := s.Reserve(checks)[0].Receipt()
	used := s.Judge(checks)[0].Used + s.Peek(checks)[0].Used + s.Renew([]store.Receipt{receipt})[0].Used
	s.Settle([]store.Settlement{receipt.Refund()})
	s.Reset(checks)
	if link.Calls() != 0 || used != 3 {
		t.Errorf("%d calls to the shared store, and three looks saw %d used", link.Calls(), used)
	}
}

func TestRequestThatTheSharedStoreFailsReservesNothingHere(t *testing.T) {
	link := storetest.NewLink(memory.New(nil))
	link.Cut()
	results := pernode.New(link, memory.New(nil)).Reserve([]store.Check{slotIn(storetest.Zone), slotIn(storetest.PerNode)})
	if results[0].Err == nil || results[1].Reserved || results[1].Used != 0 {
		t.Errorf("got %+v", results)
	}
}
