package lease

import (
	"sync/atomic"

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
