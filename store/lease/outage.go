package lease

import (
	"errors"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/table"
)

// guessedWait caps the wait of a client that only a share may keep out, until the shared store is back.
const guessedWait = 10 * algorithms.Second

// fallBack decides in their copies the checks that the shared store has failed. It
// reports whether the request is admitted.
func (d *decision) fallBack(rows *table.Rows) (admitted bool) {
	if d.options.OnFailure == Deny && d.verb.decides() {
		return !d.results.BlockedOrFailed()
	}
	for i := range d.results {
		if result := &d.results[i]; result.Err != nil {
			lookInOutage(rows.At(i), result)
		}
	}
	admitted = !d.results.Blocked()
	for i := range d.results {
		result, row := &d.results[i], rows.At(i)
		if result.Outage == nil || !d.verb.decides() {
			continue
		}
		row.Refused = result.Verdict == algorithms.Refused
		if admitted && d.verb == reserve && result.Verdict == algorithms.Allowed {
			d.reserveInOutage(rows, row, result)
		} else {
			d.banInOutage(rows, row, result)
		}
		save(rows, row, result.Used)
	}
	return admitted
}

// lookInOutage replaces a failure with the copy's verdict.
func lookInOutage(row *table.Row, result *store.Result) {
	result.Outage, result.Err = result.Err, nil
	result.Result = row.Account.Look(result.Limit, row.Now, result.Cost)
	if isGuessed(row) && result.Verdict == algorithms.Refused && result.Ban == 0 {
		result.Wait = min(result.Wait, guessedWait)
	}
}

// isGuessed reports whether the copy has been charged what other nodes are only taken to have spent.
func isGuessed(row *table.Row) bool {
	r := recordOf(row)
	return r != nil && r.guessed > 0
}

func (s *Store) reserveInOutage(rows *table.Rows, row *table.Row, result *store.Result) {
	slot := algorithms.Ticket(result.Request)
	result.SetTicket(row.Account.Reserve(result.Limit, row.Now, result.Cost, slot, &result.Result))
	result.SetSpentAt(rows.Now)
	// A pending reservation is spent once it is kept, and a slot gets there with its renewal.
	if result.Limit.Reserves == algorithms.Final {
		s.spendInOutage(rows, row, &result.Check, rows.Now, result.Outage)
	}
}

// spendInOutage writes down a cost that the copy has been charged, at a steady time. Other
// nodes are taken to spend as they did before, so the copy is charged their part too.
func (s *Store) spendInOutage(rows *table.Rows, row *table.Row, check *store.Check, at algorithms.Micros, outage error) {
	weight := s.weight(&row.Copy)
	isUnsent := errors.Is(outage, store.ErrNotApplied) // or else the shared store may have it after all
	if !isUnsent && weight == 1 {
		return
	}
	r := s.recordFor(row, check)
	r.limit = check.Limit
	r.carry += (weight - 1) * float64(check.Cost)
	if guess := min(int64(r.carry), check.Limit.Capacity()); guess > 0 {
		row.Account.Charge(check.Limit, row.Now, guess)
		r.guessed += guess
		r.carry -= float64(int64(r.carry))
	}
	if !isUnsent {
		return
	}
	r.lease.end()
	r.journal.add(check.Limit, at, row.Now-rows.Now, check.Cost)
	if r.flight == nil {
		r.journal.prune(check.Limit, rows.Now)
	}
	// A full store gets these with the key's next request: there may be a flood of them.
	if !errors.Is(outage, store.ErrCrowded) {
		s.sendLater(r)
	}
}

// drained returns the usage of a bucket that the fleet has kept empty through an outage, or
// else 0. No one node's journal would show that, since the bucket refills faster than each spends.
func (r *record) drained(row *table.Row) int64 {
	if r.guessed == 0 || !r.limit.Refills() {
		return 0
	}
	if used := row.Account.Used(r.limit, row.Now); used*10 >= r.limit.Capacity()*9 {
		return used
	}
	return 0
}

// banInOutage bans nobody for usage that is only guessed, or that may be a stranded lease.
func (s *Store) banInOutage(rows *table.Rows, row *table.Row, result *store.Result) {
	if row.Copy.Stranded || isGuessed(row) || !row.Account.Ban(result.Limit, row.Now, &result.Result) {
		return
	}
	r := s.recordFor(row, &result.Check)
	r.bannedUntil = rows.Now + result.Ban
	s.sendLater(r)
}
