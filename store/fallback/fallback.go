// Package fallback puts a local store behind a shared one. The local store
// mirrors every answer, so that it can go on from there when the shared one fails.
package fallback

import (
	"cmp"
	"errors"
	"slices"

	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
)

// Options are the outage policy.
type Options struct {
	// Deny returns the shared store's errors from Take, rather than decide locally.
	Deny bool
	// OnError is called for each request that the shared store failed.
	OnError func()
	// Debts, if set, outlives the store, so that the next one on the same local
	// store pays what this one could not.
	Debts *Debts
}

// Store decides in the shared store while it answers. In an outage it can err
// towards admitting, since nodes do not see each other, and never by more than
// what was left of a limit.
type Store struct {
	shared   store.Store
	local    *memory.Store
	options  Options
	refusals refusals
	ledger   *ledger
}

// New returns a store that must be closed. It closes neither of the two it is given.
func New(shared store.Store, local *memory.Store, options Options) *Store {
	debts := cmp.Or(options.Debts, new(Debts))
	return &Store{shared: shared, local: local, options: options, ledger: newLedger(shared, local, debts)}
}

// Close makes a last attempt to pay the shared store what it is owed.
func (s *Store) Close() { s.ledger.close() }

// Do implements store.Store. A Result has an Err only from a Take under Deny,
// or from a Restore or Reset that reached only this process.
func (s *Store) Do(op store.Op, checks []store.Check) []store.Result {
	switch op {
	case store.Take, store.Knock:
		return s.take(op, checks)
	case store.Peek:
		results := s.askShared(op, checks)
		s.mirror(checks, results)
		store.DoSome(s.local, op, checks, results, func(i int) bool { return !answered(&checks[i], &results[i]) })
		return results
	case store.Reset:
		s.ledger.forgive(checks)
		defer s.refusals.clear()
		return s.both(op, checks)
	case store.Restore:
		return s.both(op, checks)
	default:
		return s.settle(op, checks)
	}
}

func isLocal(check store.Check) bool { return check.Local }

func answered(check *store.Check, result *store.Result) bool {
	return !check.Local && result.Err == nil
}

// askShared leaves the results of local checks empty.
func (s *Store) askShared(op store.Op, checks []store.Check) []store.Result {
	results := s.ledger.payFirst(checks)
	if results == nil && slices.ContainsFunc(checks, isLocal) {
		results = make([]store.Result, len(checks))
	}
	if results != nil {
		store.DoSome(s.shared, op, checks, results, func(i int) bool { return !checks[i].Local && results[i].Err == nil })
	} else {
		results = s.shared.Do(op, checks)
	}
	if s.options.OnError != nil && slices.ContainsFunc(results, func(r store.Result) bool { return r.Err != nil }) {
		s.options.OnError()
	}
	return results
}

func (s *Store) mirror(checks []store.Check, results []store.Result) {
	for i := range checks {
		if answered(&checks[i], &results[i]) {
			s.local.Mirror(&checks[i], &results[i])
		}
	}
}

func (s *Store) both(op store.Op, checks []store.Check) []store.Result {
	here := s.local.Do(op, checks)
	results := s.askShared(op, checks)
	s.mirror(checks, results)
	for i := range results {
		if !answered(&checks[i], &results[i]) {
			here[i].Err = results[i].Err
			results[i] = here[i]
		}
	}
	return results
}

// settle keeps or refunds each charge where it was made. What Redis misses, it
// is sent later: a right password must not stay counted as a wrong one.
func (s *Store) settle(op store.Op, checks []store.Check) []store.Result {
	results := s.askShared(op, checks)
	for i, check := range checks {
		result, leased := &results[i], check.Limit.Algorithm.Leased
		if result.Err != nil && (leased || errors.Is(result.Err, store.ErrNotApplied)) {
			s.ledger.postpone(op, check)
		}
		if check.Owed && !s.chargeNow(op, check) {
			s.ledger.settle(op, check)
		}
		if !check.Local && !leased {
			check.Ticket = 0 // it names a charge that the mirror does not have
		}
		if !answered(&check, result) {
			*result = s.local.Do(op, []store.Check{check})[0]
			continue
		}
		if leased {
			s.local.Do(op, []store.Check{check})
		}
		s.local.Mirror(&check, result)
	}
	return results
}

// chargeNow sends a kept attempt straight to a shared store that has come back
// since the attempt began. The mirror may have lost it by now, and the ledger
// pays only what the mirror holds.
func (s *Store) chargeNow(op store.Op, check store.Check) (sent bool) {
	if op != store.Keep || !check.Limit.Provisional {
		return false
	}
	check.Local, check.Ticket = false, 0
	return !errors.Is(s.shared.Do(store.Restore, []store.Check{check})[0].Err, store.ErrNotApplied)
}
