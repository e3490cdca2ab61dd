package fallback

import (
	"errors"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// take asks the shared store first, then decides here what it could not or must
// not, and refunds it if that refuses.
func (s *Store) take(op store.Op, checks []store.Check) []store.Result {
	sent := s.local.Now()
	if foreseen, refused, complete := s.foresee(checks, sent); refused && complete {
		store.DoSome(s.local, store.Knock, checks, foreseen, func(i int) bool { return checks[i].Local })
		return foreseen
	} else if refused {
		op = store.Knock
	}

	results := s.askShared(op, checks)
	s.mirror(checks, results)
	unanswered, denied := false, false
	for i := range checks {
		if answered(&checks[i], &results[i]) {
			s.refusals.note(&checks[i], &results[i], sent, s.local)
			continue
		}
		unanswered = true
		denied = denied || s.options.Deny && results[i].Err != nil && !checks[i].Dry
	}
	if !unanswered {
		return results
	}

	if denied || store.Blocked(checks, results) {
		op = store.Knock
	}
	s.decideHere(op, checks, results)
	if denied || store.Blocked(checks, results) {
		store.Undo(s, checks, results)
	}
	return results
}

// foresee reports whether a refusal is certain without asking the shared store,
// and whether the results are complete. They are not if the mirror expects a
// further refusal, which may have the longer wait or start a ban.
func (s *Store) foresee(checks []store.Check, now algorithms.Micros) (results []store.Result, refused, complete bool) {
	complete = true
	for i := range checks {
		if checks[i].Local || s.refusals.recall(&checks[i], now) != nil {
			results = s.local.Do(store.Peek, checks)
			break
		}
	}
	for i := range results {
		if known := s.refusals.recall(&checks[i], now); known != nil {
			results[i], refused = known.resultAt(now), true
		} else if results[i].Blocks(&checks[i]) {
			refused, complete = refused || checks[i].Local, complete && checks[i].Local
		}
	}
	return results, refused, complete
}

func (s *Store) decideHere(op store.Op, checks []store.Check, results []store.Result) {
	unsent := make([]bool, len(checks))
	for i := range results {
		unsent[i] = errors.Is(results[i].Err, store.ErrNotApplied) && !checks[i].Limit.Algorithm.Leased
	}
	store.DoSome(s.local, op, checks, results, func(i int) bool {
		return checks[i].Local || results[i].Err != nil && !s.options.Deny
	})
	for i := range results {
		result := &results[i]
		result.Owed = unsent[i] && result.Charged
		if result.Owed && !checks[i].Limit.Provisional {
			s.ledger.owe(checks[i], checks[i].Cost)
		} else if unsent[i] && result.Ban > 0 && result.Ban == checks[i].Limit.Ban {
			s.ledger.owe(checks[i], 0) // it began just now; an older one may have been reset since
		}
	}
}
