package lease

import (
	"errors"

	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/table"
)

// A flight is one sync of one record: its settlements, and then its report. A record has
// one at a time, and its lease can be spent meanwhile.
type flight struct {
	record *record
	// via is the store that sends it.
	via         *Store
	settlements []store.Settlement
	taken       int // how many settlements it left with
	report      store.Report
	// wasSealed is how much of the journal was sealed before it.
	wasSealed int
	result    store.Result

	landed chan struct{}
	err    error
}

// depart starts a flight. It renews the record's lease or asks for one, if that is worth it
// for requests of a cost.
func (s *Store) depart(rows *table.Rows, row *table.Row, r *record, cost int64) *flight {
	f := &flight{
		record: r, via: s, settlements: r.settlements, taken: len(r.settlements),
		wasSealed: r.journal.sealed, landed: make(chan struct{}),
	}
	l := &r.lease
	// A lease goes back to where it is from, if that can be reached: a later store may have another server.
	if l.id != 0 && !l.hasFailed && !l.holder.closed.Load() {
		f.via = l.holder
	}
	f.report.Check = r.check
	f.report.Limit, f.report.Cost = r.limit, cost
	s.askOrEnd(rows, row, r, &f.report)
	r.reportSpending(rows, row, &f.report)

	l.syncedAt, l.spent = rows.Now, 0
	r.flight, r.settlements, r.syncRequested = f, nil, false
	return f
}

// askOrEnd has a report ask for a lease that is worth having, and ends any other.
func (s *Store) askOrEnd(rows *table.Rows, row *table.Row, r *record, report *store.Report) {
	l := &r.lease
	isFirst := l.id == 0 && !r.hasUnsent() && row.Copy.Streak >= evidence
	mayAsk := isFirst || s.holds(r)
	if !mayAsk || !s.isWorthLeasing(&row.Copy, &report.Check, row.Account.Used(r.limit, row.Now), rows.Now) {
		l.end()
		return
	}
	if isFirst {
		*l = lease{id: store.RandomID(), epoch: s.epoch.Load(), holder: s}
		s.schedule.hold(l.id, r)
	} else if rows.Now >= l.ends {
		l.left = 0
	}
	report.Want = l.nextSize(&row.Copy, r.limit, report.Cost, rows.Now)
	report.Least = leastRequests * report.Cost
	report.Life, report.SharedLife = soleLife, sharedLife(r.limit)
	report.Shared = isSpread(&row.Copy)
}

// reportSpending seals as much of the journal as a report holds, and says what is left of the lease.
func (r *record) reportSpending(rows *table.Rows, row *table.Row, report *store.Report) {
	l, j, skew := &r.lease, &r.journal, row.Now-rows.Now
	report.Lease, report.Before, report.InDoubt = l.id, l.reported, j.inDoubt
	report.Spends = j.seal(skew)
	report.Keep = j.units - unitsOf(report.Spends) + l.left + l.aside
	report.Sent = row.Now
	if len(j.spends) > len(report.Spends) {
		report.Sent = j.spends[len(report.Spends)].At + skew
	}
	report.Debt = r.drained(row)
	if !row.Copy.HasReply() {
		report.OwnTime = row.Now
	}
	if r.bannedUntil > 0 {
		report.BannedUntil = r.bannedUntil + skew
	}
}

// fly sends flights that have departed, and lands them. It returns how many have arrived.
func (s *Store) fly(flights []*flight) (arrived int) {
	byStore := map[*Store][]*flight{}
	for _, f := range flights {
		byStore[f.via] = append(byStore[f.via], f)
	}
	for via, some := range byStore {
		via.send(some)
	}
	for _, f := range flights {
		s.node.withRow(f.record, func(rows *table.Rows, row *table.Row) { s.land(rows, row, f) })
		if f.err == nil {
			arrived++
		}
		close(f.landed)
	}
	return arrived
}

func (s *Store) send(flights []*flight) {
	s.sendSettlements(flights)
	var reports []store.Report
	var reporting []*flight
	for _, f := range flights {
		hasNews := f.report.Lease != 0 || len(f.report.Spends) > 0 || f.report.BannedUntil > 0 || f.taken == 0
		if f.err == nil && hasNews {
			reports = append(reports, f.report)
			reporting = append(reporting, f)
		}
	}
	if len(reports) > 0 {
		for i, result := range s.shared.Sync(reports) {
			reporting[i].result, reporting[i].err = result, result.Err
		}
	}
}

// sendSettlements leaves in each flight those that are still due.
func (s *Store) sendSettlements(flights []*flight) {
	var all []store.Settlement
	for _, f := range flights {
		all = append(all, f.settlements...)
	}
	if len(all) == 0 {
		return
	}
	results := s.shared.Settle(all)
	for _, f := range flights {
		var due []store.Settlement
		for i, settlement := range f.settlements {
			err := results[i].Err
			if again, isDue := stillDue(settlement, err); err != nil && isDue {
				due = append(due, again)
				f.err = store.NotApplied(err) // no report has been sent
			}
		}
		f.settlements = due
		results = results[f.taken:]
	}
}

func (s *Store) land(rows *table.Rows, row *table.Row, f *flight) {
	r := f.record
	r.flight = nil
	r.settlements = append(f.settlements, r.settlements...)
	s.node.missed.Add(int64(len(f.settlements) - f.taken))
	switch {
	case f.err != nil:
		s.landFailed(f)
	case f.result.Reply != nil:
		s.landReport(rows, row, f)
	}
	save(rows, row, row.Account.Used(r.limit, row.Now))
}

func (s *Store) landFailed(f *flight) {
	r := f.record
	r.lease.end()
	r.lease.hasFailed = r.lease.id != 0
	if errors.Is(f.err, store.ErrNotApplied) {
		r.journal.sealed = min(r.journal.sealed, f.wasSealed)
	} else {
		r.journal.inDoubt = max(r.journal.inDoubt, unitsOf(f.report.Spends))
	}
	if r.needsSync() && !errors.Is(f.err, store.ErrCrowded) {
		s.sendLater(r)
	}
}

func (s *Store) landReport(rows *table.Rows, row *table.Row, f *flight) {
	r, reply := f.record, f.result.Reply
	l, j := &r.lease, &r.journal
	l.reported += j.drop(len(f.report.Spends))
	j.past = nil
	if f.report.BannedUntil > 0 {
		r.bannedUntil = 0
	}
	// Under a lease for one node, what seems to be another's is only spending that was dated late.
	wasAlone := !row.Copy.HasReply() || l.size > 0 && !l.shared
	grown, _ := adopt(rows, row, &f.result)
	if !wasAlone {
		observe(&row.Copy, r.limit, rows.Now, 0, grown)
	}

	grant := reply.Grant
	switch {
	case grant.Units > 0 && s.holds(r):
		l.size, l.shared, l.ends = grant.Units, grant.Shared, grant.Ends-row.Copy.Skew
		l.left = max(0, grant.Units-j.units-l.aside)
		l.renewAt = min(l.ends, l.syncedAt+l.life(r.limit)/2)
		s.schedule.renewAt(l.renewAt, r)
		if len(j.spends) >= store.MaxSpends/2 {
			s.requestSync(r)
		}
		return
	case grant.Units > 0 || f.report.Keep > 0 && l.id != 0:
		l.end()
	case l.id != 0:
		l.holder.schedule.release(l.id)
		*l = lease{}
		row.Copy.Streak = 0
	default:
		l.reported = 0
	}
	if f.report.Want > 0 {
		keepQuiet(&row.Copy, r.limit, rows.Now)
	}
	if r.hasUnsent() || l.id != 0 && l.aside == 0 {
		s.sendSoon(r)
	}
}
