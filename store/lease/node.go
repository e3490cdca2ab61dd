package lease

import (
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/table"
)

// A Node is what the stores of one process have in common. The reload that corrects an
// address or a password ends an outage, and only the new store can report on it.
type Node struct {
	table *table.Table
	// backlog has the records that a store has failed to send.
	backlog queue
	opened  atomic.Int64
	missed  atomic.Int64 // settlements in all records
	id      int64
	alive   atomic.Int64 // nodes, as a store that splits last saw them
}

// NewNode keeps its copies in a table.
func NewNode(t *table.Table) *Node { return &Node{table: t, id: store.RandomID()} }

// Unsent is what the shared store has missed.
type Unsent struct{ Keys, Units, Settlements, Bans int64 }

// Unsent adds up the backlog.
func (n *Node) Unsent() (sum Unsent) {
	for _, r := range n.backlog.peek() {
		n.withRow(r, func(*table.Rows, *table.Row) {
			if r.hasUnsent() {
				sum.Keys++
				sum.Units += r.journal.units
				sum.Settlements += int64(len(r.settlements))
				sum.Bans += min(int64(r.bannedUntil), 1)
			}
		})
	}
	return sum
}

// withRow calls f with the record's row, and reports false if that no longer has the record.
func (n *Node) withRow(r *record, f func(*table.Rows, *table.Row)) bool {
	rows := n.table.Lock(store.Results{{Check: r.check}}, false)
	defer rows.Unlock()
	row := rows.Open(0)
	if recordOf(row) != r {
		return false
	}
	f(rows, row)
	return true
}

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
