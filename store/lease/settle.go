package lease

import (
	"errors"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/table"
)

// maxMissed caps the settlements that a node keeps for a shared store that is away.
const maxMissed = 10_000

// Settle implements store.Store. What fails is sent later, so that a right password does
// not stay counted as a wrong one.
func (s *Store) Settle(settlements []store.Settlement) store.Results {
	results := store.ResultsFor(settlements)
	isDone := s.settleHere(settlements, results)
	isForShared := func(i int) bool { return isDone == nil || !isDone[i] }
	store.Fill(results, s.shared.Settle, settlements, isForShared)
	s.countFailure(results)

	rows := s.table.Lock(results, true)
	defer rows.Unlock()
	for i := range settlements {
		if isForShared(i) {
			s.noteSettlement(rows, rows.Open(i), &settlements[i], &results[i])
		}
	}
	return results
}

// isOnlyHere reports whether a reservation was made without the shared store, and is settled
// without it. A slot never is, since its renewal may have got there. Nor is a metered
// reservation whose call may have run, since the shared store can tell whether it has that.
func isOnlyHere(r *store.Receipt) bool {
	if r.SpentAt() == 0 || r.Limit.Reserves == algorithms.Slot {
		return false
	}
	return !r.IsMetered() || errors.Is(r.Outage(), store.ErrNotApplied)
}

// settleHere settles the reservations that the shared store has not heard of, and says
// which those were. It returns nil for none.
func (s *Store) settleHere(settlements []store.Settlement, results store.Results) (isDone []bool) {
	var counted []*record
	for i := range settlements {
		if !isOnlyHere(&settlements[i].Receipt) {
			continue
		}
		if isDone == nil {
			isDone = make([]bool, len(settlements))
		}
		rows := s.table.Lock(results[i:i+1], true)
		row, result := rows.Open(0), &results[i]
		isDone[i] = s.settleInCopy(rows, row, &settlements[i])
		result.Result = row.Account.Look(result.Limit, row.Now, result.Cost)
		save(rows, row, result.Used)
		if r := recordOf(row); r != nil && result.Limit.Reserves == algorithms.Pending && settlements[i].Amount > 0 {
			counted = append(counted, r)
		}
		rows.Unlock()
	}
	// The outage may be over, and then other nodes should know before the client tries again.
	s.syncDue(counted, routine)
	return isDone
}

// settleInCopy reports false for a refund of what has been reported meanwhile.
func (s *Store) settleInCopy(rows *table.Rows, row *table.Row, settled *store.Settlement) (done bool) {
	limit, r, unused := settled.Limit, recordOf(row), settled.Cost-settled.Amount
	isPending := limit.Reserves == algorithms.Pending
	isInJournal := !isPending && (settled.Outage() == nil || errors.Is(settled.Outage(), store.ErrNotApplied))
	if unused > 0 && isInJournal && (r == nil || !r.journal.remove(limit, settled.SpentAt(), unused)) {
		return false
	}
	row.Account.Settle(limit, row.Now, settled.Cost, settled.Amount, settled.Ticket())
	switch {
	case isPending:
		s.spendSettled(rows, row, settled)
	case r == nil || unused <= 0:
	case settled.Outage() != nil:
		guess := min(r.guessed, int64((s.weight(&row.Copy)-1)*float64(unused)+0.5))
		row.Account.Shed(limit, row.Now, guess)
		r.guessed -= guess
	case !r.lease.ending:
		r.lease.left += unused
	}
	return true
}

// spendSettled writes down the amount of a pending reservation that was made in an outage.
func (s *Store) spendSettled(rows *table.Rows, row *table.Row, settled *store.Settlement) {
	check, at := settled.Check, settled.SpentAt()
	if settled.Limit.Refills() {
		at = rows.Now // a bucket forgives what is dated early
	}
	if settled.Amount > 0 {
		check.Cost = settled.Amount
		s.spendInOutage(rows, row, &check, at, settled.Outage())
	}
}

// noteSettlement brings a copy up to date with a settlement that the shared store was sent.
func (s *Store) noteSettlement(rows *table.Rows, row *table.Row, settled *store.Settlement, result *store.Result) {
	limit, r, change := settled.Limit, recordOf(row), settled.Amount-settled.Cost
	copyKnowsMore := r != nil && r.needsSync()
	switch {
	case change < 0 && limit.Reserves == algorithms.Pending && result.Err != nil:
		row.Account.EndPending(limit, row.Now, settled.Cost)
		row.Account.Shed(limit, row.Now, -change)
	case limit.Reserves == algorithms.Slot || result.Err != nil || copyKnowsMore:
		row.Account.Settle(limit, row.Now, settled.Cost, settled.Amount, settled.Ticket())
	default:
		row.Account.EndPending(limit, row.Now, settled.Cost) // the snapshot has the change
	}

	switch {
	case result.Err == nil:
		s.follow(rows, row, result, change)
	case settled.Cost == 0:
		// A download makes many charges, and the journal adds them up.
		check := settled.Check
		check.Cost = settled.Amount
		s.spendInOutage(rows, row, &check, rows.Now, result.Err)
	default:
		if due, isDue := stillDue(*settled, result.Err); isDue || limit.Reserves == algorithms.Slot {
			s.resendLater(row, &due) // freeing a slot twice is harmless
		}
	}
	if result.Err != nil || copyKnowsMore {
		answerFromCopy(row, result)
	}
	result.Reply = nil
	save(rows, row, result.Used)
}

// answerFromCopy replaces the shared store's answer, or its failure, with a look at the copy.
func answerFromCopy(row *table.Row, result *store.Result) {
	*result = store.Result{Check: result.Check, Outage: result.Err, Result: row.Account.Look(result.Limit, row.Now, result.Cost)}
}

// stillDue returns what to send in place of a settlement that has failed, if that is safe.
func stillDue(settled store.Settlement, err error) (_ store.Settlement, isDue bool) {
	if errors.Is(err, store.ErrNotApplied) {
		return settled, true
	}
	settled.Again = settled.IsMetered()
	return settled, settled.Again
}

func (s *Store) resendLater(row *table.Row, settled *store.Settlement) {
	if s.node.missed.Add(1) > maxMissed {
		s.node.missed.Add(-1)
		return
	}
	r := s.recordFor(row, &settled.Check)
	r.settlements = append(r.settlements, *settled)
	s.sendLater(r)
}

// Renew implements store.Store. That is how a slot that was taken in an outage reaches
// the shared store.
func (s *Store) Renew(receipts []store.Receipt) store.Results {
	results := store.ResultsFor(receipts)
	store.Fill(results, s.shared.Renew, receipts, func(i int) bool { return !isOnlyHere(&receipts[i]) })
	s.countFailure(results)

	rows := s.table.Lock(results, true)
	defer rows.Unlock()
	for i := range results {
		row, result := rows.Open(i), &results[i]
		row.Account.Renew(result.Limit, row.Now, receipts[i].Ticket())
		if result.Reply != nil {
			s.follow(rows, row, result, 0)
			result.Reply = nil
		} else {
			answerFromCopy(row, result)
		}
		save(rows, row, result.Used)
	}
	return results
}
