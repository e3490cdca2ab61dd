package lease

import (
	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/table"
)

// overtaken is how many replies may come before one that was given earlier. Sequences
// wrap around, so one that is further behind is a newer one.
const overtaken = 1 << 20

func sequenceOf(reply *store.Reply) uint32 { return max(1, uint32(reply.Sequence)) }

// follow brings a copy up to date with the shared store's answer to a verb, by which this
// node has spent own units.
func (s *Store) follow(rows *table.Rows, row *table.Row, result *store.Result, own int64) {
	isFirst := !row.Copy.HasReply()
	behind := row.Copy.Sequence - sequenceOf(result.Reply)
	// The requests of one call share a snapshot, but each makes more of its pending units our own.
	isNews := isFirst || behind >= overtaken || behind == 0 && result.Limit.Reserves == algorithms.Pending
	// A lease has its own copy, and nobody knows whether the snapshot has what is in flight.
	if r := recordOf(row); r != nil && (r.flight != nil || r.lease.id != 0 || !s.takeOver(r)) {
		isNews = false
	}

	if result.Limit.Reserves == algorithms.Slot {
		if isNews {
			setClock(rows, row, result.Reply)
			row.Account.AdoptSlots(result.Limit, row.Now, result.Used)
		}
		return
	}
	var grown int64
	if isNews {
		var datesKnown bool
		grown, datesKnown = adopt(rows, row, result)
		if !datesKnown {
			s.requestSync(s.recordFor(row, &result.Check))
		}
	}
	// What a key had used before this node first saw it may be the node's own, from before a restart.
	if isFirst {
		grown = own
	}
	observe(&row.Copy, result.Limit, rows.Now, own, grown-own)
}

// adopt copies a reply's snapshot, and charges that with what the journal still has. It
// returns by how much the usage has grown, and whether the copy knows all its dates.
func adopt(rows *table.Rows, row *table.Row, result *store.Result) (grown int64, datesKnown bool) {
	reply, limit := result.Reply, result.Limit
	if len(reply.Snapshot.Value) == 0 {
		return 0, true
	}
	before := row.Account.Used(limit, reply.At)
	setClock(rows, row, reply)
	datesKnown = row.Account.Adopt(limit, reply.At, reply.Snapshot)
	row.Copy.Stranded = reply.Snapshot.Stranded
	if r := recordOf(row); r != nil {
		r.guessed = 0
		for _, spend := range r.journal.spends {
			row.Account.Charge(limit, spend.At+row.Copy.Skew, spend.Units)
		}
	}
	return row.Account.Used(limit, reply.At) - before, datesKnown
}

// setClock takes the store's clock for as far ahead as it can be. So a lease ends in time,
// and nothing is dated early.
func setClock(rows *table.Rows, row *table.Row, reply *store.Reply) {
	row.Copy.Sequence, row.Copy.Skew = sequenceOf(reply), reply.At-reply.Asked
	row.Now = rows.Now + row.Copy.Skew
}
