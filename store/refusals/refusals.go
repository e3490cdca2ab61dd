// Package refusals answers the requests that are sure to be refused, so that a flood
// does not reach a shared store.
package refusals

import (
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
)

// Store repeats what the store behind it has just refused, and foresees what a
// per-node zone will. Only time gives such a key room again, so the answer is the one
// that the store behind would give.
//
// It can err towards refusing, for up to a second after another node has reset a key.
type Store struct {
	store.Store
	local  *memory.Store
	recent cache
}

// New wraps next. local has the per-node zones, and this node's copy of the others.
func New(next store.Store, local *memory.Store) *Store { return &Store{Store: next, local: local} }

// Reserve implements store.Store.
func (s *Store) Reserve(checks []store.Check) store.Results { return s.decide(s.Store.Reserve, checks) }

// Judge implements store.Store.
func (s *Store) Judge(checks []store.Check) store.Results { return s.decide(s.Store.Judge, checks) }

// Reset implements store.Store.
func (s *Store) Reset(checks []store.Check) store.Results {
	defer s.recent.clear()
	return s.Store.Reset(checks)
}

func (s *Store) decide(verb func([]store.Check) store.Results, checks []store.Check) store.Results {
	now := s.local.Now()
	if results, sure, complete := s.foresee(checks, now); sure && complete {
		// The per-node zones may have a ban to start.
		store.Fill(results, s.local.Judge, checks, func(i int) bool { return checks[i].Zone.PerNode })
		return results
	} else if sure {
		verb = s.Store.Judge
	}

	results := verb(checks)
	for i := range results {
		if isRepeatable(&results[i]) {
			s.recent.add(&results[i], now, s.local.Now())
		}
	}
	return results
}

// foresee reports whether a refusal is sure without asking the shared store, and whether
// the results are complete. They are not if the node's copy expects a further refusal,
// which may have the longer wait or start a ban.
func (s *Store) foresee(checks []store.Check, now algorithms.Micros) (results store.Results, sure, complete bool) {
	isKnownHere := func(check store.Check) bool { return check.Zone.PerNode || s.recent.find(&check, now) != nil }
	if !slices.ContainsFunc(checks, isKnownHere) {
		return nil, false, false
	}
	results, complete = s.local.Peek(checks), true
	for i := range results {
		switch cached := s.recent.find(&checks[i], now); {
		case cached != nil:
			results[i].Result, sure = cached.resultAt(now), true
		case results[i].Blocks() && checks[i].Zone.PerNode:
			sure = true
		case results[i].Blocks():
			complete = false
		}
	}
	return results, sure, complete
}

// isRepeatable is true of a shared store's refusal that no refund could end early.
func isRepeatable(r *store.Result) bool {
	isShared := !r.Zone.PerNode && r.Outage == nil
	return r.Blocks() && r.Verdict == algorithms.Refused && isShared && r.Limit.Reserves == algorithms.ForGood
}
