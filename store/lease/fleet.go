package lease

import (
	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// Nodes count themselves by each holding a slot of one key, which lapses when they die.
var fleet = store.Check{
	Zone:  &store.Zone{Name: "\x00nodes"},
	Key:   store.Key{'n', 'o', 'd', 'e', 's'},
	Limit: &algorithms.Limit{Algorithm: algorithms.Concurrency, Events: algorithms.MaxEvents, Reserves: algorithms.Slot},
	Cost:  1,
}

func (n *Node) slot() store.Receipt {
	held := store.Result{Check: fleet}
	held.SetTicket(algorithms.Ticket(n.id))
	return held.Receipt()
}

// countFleet keeps the last count through an outage.
func (s *Store) countFleet() {
	if s.options.OnFailure != Split {
		return
	}
	if result := s.shared.Renew([]store.Receipt{s.node.slot()})[0]; result.Err == nil {
		s.node.alive.Store(result.Used)
	}
}

// leaveFleet leaves the slot to a later store, if there is one.
func (s *Store) leaveFleet() {
	if s.Nodes() > 0 && s.node.opened.Load() == s.number {
		s.shared.Settle([]store.Settlement{s.node.slot().Refund()})
	}
}

// Nodes is how many were last seen alive. It is 0 unless the store splits.
func (s *Store) Nodes() int64 {
	if s.options.OnFailure != Split {
		return 0
	}
	return s.node.alive.Load()
}
