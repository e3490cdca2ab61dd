// Package pernode keeps the zones that each node counts alone out of a shared store.
package pernode

import (
	"slices"

	"github.com/caddysluice/caddy-sluice/store"
)

// Store sends each item to the store of its zone.
//
// It can err towards refusing: if a per-node zone refuses a request that the shared
// zones have admitted, their reservations count until they are refunded, a round trip later.
type Store struct{ shared, local store.Store }

// New returns a store that keeps per-node zones in local, and all others in shared.
func New(shared, local store.Store) *Store { return &Store{shared, local} }

func isPerNode[T store.Item](item T) bool { return store.CheckOf(item).Zone.PerNode }

// Reserve implements store.Store. The shared zones go first, since a local reservation
// would otherwise stand for the whole of their round trip.
func (s *Store) Reserve(checks []store.Check) store.Results {
	if !slices.ContainsFunc(checks, isPerNode) {
		return s.shared.Reserve(checks)
	}
	results := store.ResultsFor(checks)
	store.ReserveInSteps(s, checks, results, store.Results.BlockedOrFailed,
		store.Step{Store: s.shared, Picks: func(i int) bool { return !isPerNode(checks[i]) }},
		store.Step{Store: s.local, Picks: func(i int) bool { return isPerNode(checks[i]) }},
	)
	return results
}

// Judge implements store.Store.
func (s *Store) Judge(checks []store.Check) store.Results { return split(s, store.Store.Judge, checks) }

// Peek implements store.Store.
func (s *Store) Peek(checks []store.Check) store.Results { return split(s, store.Store.Peek, checks) }

// Settle implements store.Store.
func (s *Store) Settle(settlements []store.Settlement) store.Results {
	return split(s, store.Store.Settle, settlements)
}

// Renew implements store.Store.
func (s *Store) Renew(receipts []store.Receipt) store.Results {
	return split(s, store.Store.Renew, receipts)
}

// Reset implements store.Store.
func (s *Store) Reset(checks []store.Check) store.Results { return split(s, store.Store.Reset, checks) }

func split[T store.Item](s *Store, verb func(store.Store, []T) store.Results, items []T) store.Results {
	inShared := func(some []T) store.Results { return verb(s.shared, some) }
	inLocal := func(some []T) store.Results { return verb(s.local, some) }
	if !slices.ContainsFunc(items, isPerNode) {
		return inShared(items)
	}
	results := store.ResultsFor(items)
	store.Fill(results, inShared, items, func(i int) bool { return !isPerNode(items[i]) })
	store.Fill(results, inLocal, items, func(i int) bool { return isPerNode(items[i]) })
	return results
}
