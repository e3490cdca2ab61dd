package memory

import (
	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// Copy makes an account agree with what a shared store said of it, unless something
// newer has been copied already.
func (s *Store) Copy(seen *store.Result) {
	c := s.locate(&seen.Check, seen.Used > 0 || seen.Ban > 0)
	s.locks[c.shard].Lock()
	defer s.locks[c.shard].Unlock()

	now := s.clock()
	c.load()
	// This node's own slots are kept by name, so that it can free them in an outage.
	if seen.Reserved && seen.Limit.Reserves == algorithms.Slot {
		c.entry.account.Renew(seen.Limit, now, seen.Receipt().Ticket())
	}
	if seen.Sequence >= c.entry.sequence {
		c.entry.account.Align(seen.Limit, now, seen.Result)
		c.entry.sequence, c.entry.refused = seen.Sequence, seen.Verdict == algorithms.Refused
	}
	c.save(now)
}

// SettleCopies is Settle for reservations that a shared store made, and that are here
// only as part of a copied total. It takes no slots.
func (s *Store) SettleCopies(settlements []store.Settlement) store.Results {
	return s.update(store.ResultsFor(settlements), false, func(i int, a *algorithms.Account, now algorithms.Micros) {
		if settlement := &settlements[i]; settlement.Kept() {
			a.Keep(settlement.Limit, now, settlement.Cost)
		} else {
			a.Shed(settlement.Limit, now, settlement.Cost)
		}
	})
}
