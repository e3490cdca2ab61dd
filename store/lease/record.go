package lease

import (
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/table"
)

// A record is what a node has of one key that the shared store has not got yet. It is the
// note of the key's row, whose lock guards it. Its times are steady.
type record struct {
	// owner is the latest store that has used it.
	owner   *Store
	limit   *algorithms.Limit
	lease   lease
	journal journal
	// syncRequested is set while it waits for a sync that nothing else calls for.
	syncRequested bool
	flight        *flight

	// settlements are those that the shared store has missed. They go before the journal,
	// since a refund may have made the room that was then spent.
	settlements []store.Settlement
	bannedUntil algorithms.Micros // of a ban that began in an outage
	// guessed is the units that the copy was charged for other nodes in an outage, and
	// carry the fraction that is yet to be.
	guessed int64
	carry   float64

	// check is that of the request which started the record. It does not change.
	check     store.Check
	inBacklog atomic.Bool
}

// A lease is the units that the shared store has set aside for this node. Without an id there is none.
type lease struct {
	id    int64
	epoch int64
	// left can be spent. aside is held for requests that wait for their other zones.
	left, aside int64
	// size is what it had after the last sync, and spent what has gone since.
	size, spent int64
	// reported is all that the shared store has confirmed under its id.
	reported int64

	syncedAt, spentAt, renewAt, ends algorithms.Micros
	shared                           bool
	// ending is set once nothing more may be spent.
	ending bool
	// hasFailed is set once a sync of it has failed.
	hasFailed bool
	holder    *Store // the store that took it
}

func recordOf(row *table.Row) *record {
	r, _ := row.Note.(*record)
	return r
}

// recordFor starts a record if the row has none.
func (s *Store) recordFor(row *table.Row, check *store.Check) *record {
	r := recordOf(row)
	if r == nil {
		r = &record{owner: s, limit: check.Limit, check: *check}
		row.Note = r
	}
	s.takeOver(r)
	return r
}

// takeOver reports false for a store that has been replaced, which must not be sent what
// its successor has missed.
func (s *Store) takeOver(r *record) bool {
	if r.owner.number < s.number || r.owner.closed.Load() {
		r.owner = s
	}
	return r.owner == s
}

// Pins implements table.Note. What an outage has left may be dropped, or a flood would fill the table.
func (r *record) Pins(now algorithms.Micros) bool {
	return r.flight != nil || r.lease.aside > 0 || now < r.lease.ends || len(r.settlements) > 0
}

func (r *record) hasUnsent() bool {
	return len(r.journal.spends) > 0 || len(r.settlements) > 0 || r.bannedUntil > 0
}

func (r *record) isEmpty() bool { return !r.needsSync() && !r.syncRequested && r.guessed == 0 }

// needsSync reports whether the shared store would judge the key wrongly until it is synced.
func (r *record) needsSync() bool { return r.flight != nil || r.lease.id != 0 || r.hasUnsent() }

func (r *record) needsRenewal(now algorithms.Micros) bool {
	l := &r.lease
	return l.left*4 < l.size || now >= l.renewAt || len(r.journal.spends) >= store.MaxSpends/2
}

// isIdle reports whether the lease is up for renewal, and has not been used lately.
func (r *record) isIdle(now algorithms.Micros) bool {
	return now >= r.lease.renewAt && now-r.lease.spentAt > r.lease.life(r.limit)/4
}

// holds reports whether a store has the record's lease, and has heard of no reason to end it.
func (s *Store) holds(r *record) bool {
	return r.lease.holder == s && r.owner == s && !r.lease.ending && r.lease.epoch == s.epoch.Load()
}

// covers reports whether the lease can pay a check.
func (s *Store) covers(r *record, check *store.Check, now algorithms.Micros) bool {
	return r.lease.left >= check.Cost && now < r.lease.ends && s.holds(r) && r.isUnder(check.Limit)
}

// isUnder reports whether the record's limit equals this one. It then keeps this pointer,
// so that the next comparison is quick.
func (r *record) isUnder(limit *algorithms.Limit) bool {
	if r.limit.Equal(limit) {
		r.limit = limit
	}
	return r.limit == limit
}

func (l *lease) end() {
	if l.id != 0 {
		l.ending, l.left = true, 0
	}
}

// forgive drops what a reset makes void. A report that is on its way arrives before the reset.
func (r *record) forgive() {
	r.lease.end()
	r.bannedUntil, r.guessed = 0, 0
	kept := 0
	if r.flight != nil {
		kept = len(r.flight.report.Spends)
	}
	j := &r.journal
	j.spends, j.past = j.spends[:kept], nil
	j.units, j.sealed, j.inDoubt = unitsOf(j.spends), kept, 0
}

// save writes a row back, and drops its record if that has nothing left in it.
func save(rows *table.Rows, row *table.Row, used int64) {
	if r := recordOf(row); r != nil && r.isEmpty() {
		row.Note = nil
	}
	row.Save(used, evidenceLeft(&row.Copy, rows.Now))
}
