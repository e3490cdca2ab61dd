package memory

import (
	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// usualChecks is how many cursors a call keeps on its stack.
const usualChecks = 8

// Reserve implements store.Store. No verb of this store ever fails.
func (s *Store) Reserve(checks []store.Check) store.Results { return s.decide(checks, true) }

// Judge implements store.Store.
func (s *Store) Judge(checks []store.Check) store.Results { return s.decide(checks, false) }

func (s *Store) decide(checks []store.Check, mayReserve bool) store.Results {
	results := store.ResultsFor(checks)
	cursors, shards := s.lock(make([]cursor, 0, usualChecks), results, mayReserve)
	defer s.unlock(shards)

	now := s.clock()
	for i := range cursors {
		cursors[i].load()
		results[i].Result = cursors[i].look(now)
	}
	admitted := mayReserve && !results.Blocked()
	for i := range cursors {
		c, r := &cursors[i], &results[i]
		c.entry.refused = r.Verdict == algorithms.Refused
		if admitted && r.Verdict == algorithms.Allowed {
			r.Issue(c.entry.account.Reserve(r.Limit, now, r.Cost, algorithms.Ticket(r.Request), &r.Result))
			c.save(now)
		} else if c.entry.account.Ban(r.Limit, now, &r.Result) {
			c.save(now)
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
	return s.update(store.ResultsFor(settlements), false, func(i int, a *algorithms.Account, now algorithms.Micros) {
		if settlement := &settlements[i]; settlement.Kept() {
			a.Keep(settlement.Limit, now, settlement.Cost)
		} else {
			a.Refund(settlement.Limit, now, settlement.Cost, settlement.Ticket())
		}
	})
}

// Renew implements store.Store.
func (s *Store) Renew(receipts []store.Receipt) store.Results {
	return s.update(store.ResultsFor(receipts), true, func(i int, a *algorithms.Account, now algorithms.Micros) {
		a.Renew(receipts[i].Limit, now, receipts[i].Ticket())
	})
}

// Reset implements store.Store.
func (s *Store) Reset(checks []store.Check) store.Results {
	return s.update(store.ResultsFor(checks), false, func(_ int, a *algorithms.Account, _ algorithms.Micros) {
		*a = algorithms.Account{}
	})
}

// Record implements store.Recorder.
func (s *Store) Record(records []store.Record) store.Results {
	return s.update(store.ResultsFor(records), true, func(i int, a *algorithms.Account, now algorithms.Micros) {
		a.Record(records[i].Limit, now, records[i].Cost, records[i].Age, records[i].Ban)
	})
}

// update applies change, unless it is nil, to the account of each result in turn,
// and answers with a look at what it has become.
func (s *Store) update(results store.Results, mayAdd bool, change func(i int, a *algorithms.Account, now algorithms.Micros)) store.Results {
	cursors, shards := s.lock(make([]cursor, 0, usualChecks), results, mayAdd)
	defer s.unlock(shards)

	now := s.clock()
	for i := range cursors {
		c := &cursors[i]
		c.load()
		if change != nil {
			change(i, &c.entry.account, now)
			c.save(now)
		}
		results[i].Result = c.look(now)
	}
	return results
}

var _ store.Recorder = (*Store)(nil)
