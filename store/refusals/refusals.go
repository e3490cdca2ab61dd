// Package refusals answers the requests that are sure to be refused, so that a flood
// does not reach a shared store.
package refusals

import (
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
)

// Store repeats what the store behind it has just refused, and knows what a
// per-node zone will refuse. Only time gives such a key room again, so the answer is the one
// that the store behind would give.
//
// It can err towards refusing, for up to a second after another node has reset a key.
type Store struct {
	store.Store
	local   *memory.Store
	sources *store.Sources
	recent  cache
}

// New wraps next. local has the per-node zones, and this node's copy of the others.
func New(next store.Store, local *memory.Store, sources *store.Sources) *Store {
	return &Store{Store: next, local: local, sources: sources}
}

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
	expected, surelyRefused, mayRefuseMore := s.expect(checks, now)
	switch {
	case surelyRefused && !mayRefuseMore:
		// The per-node zones may have a ban to start.
		store.Fill(expected, s.local.Judge, checks, func(i int) bool { return checks[i].Zone.PerNode })
		if slices.ContainsFunc(checks, func(c store.Check) bool { return !c.Zone.PerNode }) {
			s.sources.Repeat.Add(1)
		}
		return expected
	case surelyRefused:
		verb = s.Store.Judge
	}

	expected.Recycle()
	results := verb(checks)
	for i := range results {
		if isRepeatable(&results[i]) {
			s.recent.add(&results[i], now, s.local.Now())
		}
	}
	return results
}

// expect answers from what this node knows. If its copy shows that a further zone may
// refuse, the shared store still has to be asked: that zone may have the longer wait, or
// a ban to start.
func (s *Store) expect(checks []store.Check, now algorithms.Micros) (results store.Results, surelyRefused, mayRefuseMore bool) {
	hasPerNode, hits := false, 0
	for i := range checks {
		if s.recent.find(&checks[i], now) != nil {
			hits++
		}
		hasPerNode = hasPerNode || checks[i].Zone.PerNode
	}
	switch {
	case hits == 0 && !hasPerNode:
		return nil, false, false
	case hits == len(checks):
		results = store.ResultsFor(checks)
	default:
		results = s.local.Peek(checks)
	}
	for i := range results {
		switch cached := s.recent.find(&checks[i], now); {
		case cached != nil:
			results[i].Result, surelyRefused = cached.resultAt(now), true
		case results[i].Blocks() && checks[i].Zone.PerNode:
			surelyRefused = true
		case results[i].Blocks():
			mayRefuseMore = true
		}
	}
	return results, surelyRefused, mayRefuseMore
}

// isRepeatable is true of a shared store's refusal that no refund could end early.
func isRepeatable(r *store.Result) bool {
	isShared := !r.Zone.PerNode && r.Outage == nil
	return r.Blocks() && r.Verdict == algorithms.Refused && isShared && r.Limit.Reserves == algorithms.Final
}
