// Package mirror keeps a copy of every answer of a shared store, and goes on from
// that copy while the shared store fails.
package mirror

import (
	"errors"
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
)

// Shared is a store that can be owed what it missed.
type Shared interface {
	store.Store
	// Owe adds cost, which may be negative, to what the store has missed of a key. With
	// any cost, it is also owed the key's ban.
	Owe(check store.Check, cost int64)
	// Pay sends the check's cost at once, and owes it if that fails.
	Pay(check store.Check)
}

// Options say what happens in an outage.
type Options struct {
	// Deny makes Reserve and Judge return the shared store's errors, rather than decide here.
	Deny bool
	// OnError, if set, is called for each call that the shared store fails.
	OnError func()
}

// Store decides in the shared store while that answers. A result from the copy has
// its Outage set, and none has an Err except under Deny.
//
// In an outage it can err towards admitting, since nodes do not see each other: each
// may admit what was left of a limit.
type Store struct {
	shared  Shared
	local   *memory.Store
	options Options
}

// New returns a store that keeps its copy of shared in local.
func New(shared Shared, local *memory.Store, options Options) *Store {
	return &Store{shared, local, options}
}

// Reserve implements store.Store.
func (s *Store) Reserve(checks []store.Check) store.Results {
	results := s.shared.Reserve(checks)
	if !s.copyAnswers(results) {
		return results
	}
	if s.options.Deny {
		store.ReserveInSteps(s, checks, results, store.Results.BlockedOrFailed) // refunds what other shards have reserved
		return results
	}
	store.ReserveInSteps(s, checks, results, store.Results.Blocked, store.Step{Store: s.standInFor(results), Picks: failedIn(results)})
	return results
}

// Judge implements store.Store.
func (s *Store) Judge(checks []store.Check) store.Results {
	results := s.shared.Judge(checks)
	if s.copyAnswers(results) && !s.options.Deny {
		store.Fill(results, s.standInFor(results).Judge, checks, failedIn(results))
	}
	return results
}

// Peek implements store.Store.
func (s *Store) Peek(checks []store.Check) store.Results {
	results := s.shared.Peek(checks)
	if s.copyAnswers(results) {
		replaceFailures(results, s.local.Peek(checks))
	}
	return results
}

// Reset implements store.Store. In an outage it resets only the copy.
func (s *Store) Reset(checks []store.Check) store.Results {
	here := s.local.Reset(checks)
	results := s.shared.Reset(checks)
	s.copyAnswers(results)
	replaceFailures(results, here)
	return results
}

// Renew implements store.Store. That is how a slot that was taken in an outage reaches
// the shared store.
func (s *Store) Renew(receipts []store.Receipt) store.Results {
	here := s.local.Renew(receipts)
	results := slices.Clone(here)
	store.Fill(results, func(some []store.Receipt) store.Results {
		answers := s.shared.Renew(some)
		s.copyAnswers(answers)
		return answers
	}, receipts, func(i int) bool { return !isOnlyHere(receipts[i]) })
	replaceFailures(results, here)
	return results
}

// Settle implements store.Store. It settles each reservation where it was made.
func (s *Store) Settle(settlements []store.Settlement) store.Results {
	results := store.ResultsFor(settlements)
	store.Fill(results, s.shared.Settle, settlements, func(i int) bool { return !isOnlyHere(settlements[i].Receipt) })
	s.countFailure(results)
	for i := range settlements {
		one, result := settlements[i:i+1], &results[i]
		switch isSlot := result.Limit.Reserves == algorithms.Slot; {
		case isOnlyHere(one[0].Receipt):
			s.amendDebt(one[0])
			*result = s.local.Settle(one)[0]
		case result.Err != nil && isSlot:
			replaceFailures(results[i:i+1], s.local.Settle(one))
		case result.Err != nil:
			replaceFailures(results[i:i+1], s.local.SettleCopies(one))
		case isSlot:
			s.local.Settle(one)
			s.local.Copy(result)
		default:
			s.local.Copy(result)
		}
	}
	return results
}

// isOnlyHere is true of a reservation that was made in an outage, unless it is a slot:
// that has the same name in both stores, and its renewal may have reached the shared one.
func isOnlyHere(r store.Receipt) bool {
	return r.Outage() != nil && r.Limit.Reserves != algorithms.Slot
}

// amendDebt follows the settling of a reservation that only the copy has.
func (s *Store) amendDebt(settled store.Settlement) {
	if !errors.Is(settled.Outage(), store.ErrNotApplied) {
		return // the shared store may have it after all, so nothing was owed
	}
	switch pending := settled.Limit.Reserves == algorithms.Pending; {
	case pending && settled.Kept():
		// If the shared store is back, its answers may have replaced this reservation in
		// the copy, and a debt is paid only as far as the copy still counts it.
		s.shared.Pay(settled.Check)
	case !pending && !settled.Kept():
		s.shared.Owe(settled.Check, -settled.Cost)
	}
}

// copyAnswers copies what the shared store has answered, and reports whether it failed any.
func (s *Store) copyAnswers(results store.Results) (failed bool) {
	for i := range results {
		if results[i].Err == nil {
			s.local.Copy(&results[i])
		}
	}
	return s.countFailure(results)
}

func (s *Store) countFailure(results store.Results) (failed bool) {
	for i := range results {
		failed = failed || results[i].Err != nil
	}
	if failed && s.options.OnError != nil {
		s.options.OnError()
	}
	return failed
}

func failedIn(results store.Results) func(int) bool {
	return func(i int) bool { return results[i].Err != nil }
}

// replaceFailures takes the copy's answer wherever the shared store gave none.
func replaceFailures(results, here store.Results) {
	for i := range results {
		if err := results[i].Err; err != nil {
			results[i] = here[i]
			results[i].Outage = err
		}
	}
}
