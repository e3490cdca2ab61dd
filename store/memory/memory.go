// Package memory is the store of one process.
package memory

import (
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/table"
)

// Store decides in a table. No verb of it ever fails.
type Store struct{ *table.Table }

// New returns an empty store. Call Sweep now and then to free expired keys.
func New(clock store.Clock) *Store { return &Store{table.New(clock)} }

// Reserve implements store.Store.
func (s *Store) Reserve(checks []store.Check) store.Results { return s.decide(checks, true) }

// Judge implements store.Store.
func (s *Store) Judge(checks []store.Check) store.Results { return s.decide(checks, false) }

func (s *Store) decide(checks []store.Check, mayReserve bool) store.Results {
	results := store.ResultsFor(checks)
	rows := s.Lock(results, mayReserve)
	defer rows.Unlock()

	for i := range results {
		row, r := rows.Open(i), &results[i]
		r.Result = row.Account.Look(r.Limit, row.Now, r.Cost)
	}
	admitted := mayReserve && !results.Blocked()
	for i := range results {
		row, r := rows.At(i), &results[i]
		newlyRefused := r.Verdict == algorithms.Refused && !row.Refused
		row.Refused = r.Verdict == algorithms.Refused
		if admitted && r.Verdict == algorithms.Allowed {
			r.SetTicket(row.Account.Reserve(r.Limit, row.Now, r.Cost, algorithms.Ticket(r.Request), &r.Result))
			row.Save(r.Used, 0)
		} else if row.Account.Ban(r.Limit, row.Now, &r.Result) || newlyRefused {
			row.Save(r.Used, 0)
		}
	}
	return results
}

// Peek implements store.Store.
func (s *Store) Peek(checks []store.Check) store.Results {
	return s.update(store.ResultsFor(checks), false, nil)
}

// Settle implements store.Store.
func (s *Store) Settle(settlements []store.Settlement) store.Results {
	mayAdd := slices.ContainsFunc(settlements, func(s store.Settlement) bool { return s.Amount > s.Cost })
	return s.update(store.ResultsFor(settlements), mayAdd, func(i int, row *table.Row) {
		settled := &settlements[i]
		row.Account.Settle(settled.Limit, row.Now, settled.Cost, settled.Amount, settled.Ticket())
	})
}

// Renew implements store.Store.
func (s *Store) Renew(receipts []store.Receipt) store.Results {
	return s.update(store.ResultsFor(receipts), true, func(i int, row *table.Row) {
		row.Account.Renew(receipts[i].Limit, row.Now, receipts[i].Ticket())
	})
}

// Reset implements store.Store.
func (s *Store) Reset(checks []store.Check) store.Results {
	return s.update(store.ResultsFor(checks), false, func(i int, row *table.Row) {
		row.Account.Unpack(checks[i].Limit, algorithms.Packed{})
		row.Refused = false
	})
}

// update applies change, unless it is nil, to the account of each result in turn,
// and answers with a look at what it has become.
func (s *Store) update(results store.Results, mayAdd bool, change func(i int, row *table.Row)) store.Results {
	rows := s.Lock(results, mayAdd)
	defer rows.Unlock()

	for i := range results {
		row, r := rows.Open(i), &results[i]
		if change != nil {
			change(i, row)
			row.Save(row.Account.Used(r.Limit, row.Now), 0)
		}
		r.Result = row.Account.Look(r.Limit, row.Now, r.Cost)
	}
	return results
}

var _ store.Store = (*Store)(nil)
