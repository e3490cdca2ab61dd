package lease

import (
	"errors"
	"slices"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/table"
)

type verb uint8

const (
	reserve verb = iota
	judge
	peek
	reset
)

// decides is true of the verbs that answer a request, and so may start a ban.
func (v verb) decides() bool { return v == reserve || v == judge }

const (
	firstPoll, slowestPoll = 250 * time.Microsecond, 16 * time.Millisecond
	// maxGiveUps ends the wait of a request that finds a new lease in its way each time.
	maxGiveUps = 2
)

var errLeasesOut = store.NotApplied(errors.New("the key's leases do not come back"))

// Reserve implements store.Store.
func (s *Store) Reserve(checks []store.Check) store.Results { return s.decide(reserve, checks) }

// Judge implements store.Store.
func (s *Store) Judge(checks []store.Check) store.Results { return s.decide(judge, checks) }

// Peek implements store.Store. It is exact even where several nodes hold leases.
func (s *Store) Peek(checks []store.Check) store.Results { return s.decide(peek, checks) }

// Reset implements store.Store. In an outage it resets only the copy, and what that has spent.
func (s *Store) Reset(checks []store.Check) store.Results {
	rows := s.table.Lock(store.ResultsFor(checks), false)
	for i := range checks {
		row := rows.Open(i)
		row.Account.Unpack(checks[i].Limit, algorithms.Packed{})
		row.Refused, row.Copy.Own, row.Copy.Foreign = false, 0, 0
		// The settlements stay, since they are still due if the reset fails.
		if r := recordOf(row); r != nil {
			r.forgive()
		}
		save(rows, row, 0)
	}
	rows.Unlock()
	return s.decide(reset, checks)
}

// A decision is one verb's way through the leases, the shared store and the fallback.
type decision struct {
	*Store
	verb    verb
	checks  []store.Check
	results store.Results

	// synced has the checks for whose keys it has waited for a sync.
	synced []int

	patience store.Patience
	poll     time.Duration
	giveUps  int
}

func (s *Store) decide(v verb, checks []store.Check) store.Results {
	d := decision{Store: s, verb: v, checks: checks, results: store.ResultsFor(checks)}
	for waited := false; ; waited = true {
		rows := s.table.Lock(d.results, false)
		covered, unsynced := d.plan(rows)
		switch {
		case len(unsynced) > 0:
			d.sync(rows, unsynced)
		case covered == len(checks):
			d.spend(rows)
			d.count(waited)
			return d.results
		case d.ask(rows):
			d.count(true)
			return d.results
		}
	}
}

// plan counts the checks that a lease covers, and returns those whose keys have to be synced.
func (d *decision) plan(rows *table.Rows) (covered int, unsynced []int) {
	for i := range d.results {
		result, row := &d.results[i], rows.Open(i)
		r := recordOf(row)
		if r == nil || result.Err != nil || !d.takeOver(r) {
			continue
		}
		if d.mayUse(r) && d.covers(r, &result.Check, rows.Now) {
			result.Result = row.Account.Look(result.Limit, row.Now, result.Cost)
			if result.Verdict == algorithms.Allowed {
				covered++
				continue
			}
		}
		if r.needsSync() {
			unsynced = append(unsynced, i)
		}
	}
	return covered, unsynced
}

// mayUse reports whether the verb can be answered under the record's lease. A peek has to be exact.
func (d *decision) mayUse(r *record) bool {
	return d.verb.decides() || d.verb == peek && !r.lease.shared
}

// spend decides a request that leases cover in full, and unlocks the rows.
func (d *decision) spend(rows *table.Rows) {
	if d.verb == reserve {
		for i := range d.results {
			row, result := rows.At(i), &d.results[i]
			r := recordOf(row)
			r.lease.left -= result.Cost
			d.commit(rows, row, r, result)
		}
	}
	rows.Unlock()
}

// commit spends units that have been taken off a lease.
func (s *Store) commit(rows *table.Rows, row *table.Row, r *record, result *store.Result) {
	l, at := &r.lease, min(rows.Now, r.lease.ends-1)
	result.SetTicket(row.Account.Reserve(result.Limit, at+row.Copy.Skew, result.Cost, 0, &result.Result))
	result.SetSpentAt(at)
	result.MayLag = l.shared
	r.journal.add(result.Limit, at, row.Copy.Skew, result.Cost)
	l.spent += result.Cost
	l.spentAt = at
	row.Refused = false
	observe(&row.Copy, result.Limit, rows.Now, result.Cost, 0)
	if r.flight == nil && r.needsRenewal(rows.Now) {
		s.requestSync(r)
	}
	row.Save(result.Used, evidenceTime)
}

// sync brings the shared store up to date on some keys, or waits for whoever is doing
// that. It unlocks the rows.
func (d *decision) sync(rows *table.Rows, unsynced []int) {
	var own []*flight
	awaited := make([]*flight, len(unsynced))
	for n, i := range unsynced {
		row, check := rows.At(i), &d.results[i].Check
		r := recordOf(row)
		isTooSmall := slices.Contains(d.synced, i) // one sync has not made it enough
		if r.lease.id != 0 && (isTooSmall || !d.mayUse(r) || !r.isUnder(check.Limit)) {
			r.lease.end()
			keepQuiet(&row.Copy, check.Limit, rows.Now)
		}
		if r.flight == nil {
			own = append(own, d.depart(rows, row, r, check.Cost))
		}
		awaited[n] = r.flight
		row.Save(row.Account.Used(check.Limit, row.Now), evidenceTime)
	}
	rows.Unlock()

	d.fly(own)
	d.synced = append(d.synced, unsynced...)
	for n, f := range awaited {
		<-f.landed
		if f.err != nil {
			// Whatever became of the report, the request itself has not been sent.
			i := unsynced[n]
			d.results[i] = store.Result{Check: d.checks[i], Err: store.NotApplied(f.err)}
		}
	}
}

// ask takes the checks without a lease to the shared store, and unlocks the rows. It
// reports false if all has to be planned again.
func (d *decision) ask(rows *table.Rows) (decided bool) {
	leases := d.setAside(rows, make([]*record, 0, 8))
	rows.Unlock()

	began := time.Now()
	store.Fill(d.results, d.sharedVerb(), d.checks, func(i int) bool { return leases[i] == nil && d.results[i].Err == nil })
	recalling := slices.ContainsFunc(d.results, func(r store.Result) bool { return r.Verdict == algorithms.Leased })
	if !recalling {
		d.countFailure(d.results)
	}

	rows = d.table.Lock(d.results, true)
	for i := range d.results {
		if row, result := rows.Open(i), &d.results[i]; result.Reply != nil {
			d.noteAnswer(rows, row, result)
		}
	}
	admitted := !recalling && d.fallBack(rows)
	d.spendOrReturn(rows, leases, admitted)
	rows.Unlock()

	if !admitted && d.verb == reserve {
		store.Cancel(d.Store, d.results) // what other shards have reserved
	}
	if recalling {
		d.awaitRecall(time.Since(began))
	}
	return !recalling
}

func (d *decision) sharedVerb() func([]store.Check) store.Results {
	switch d.verb {
	case reserve:
		return d.shared.Reserve
	case judge:
		return d.shared.Judge
	case peek:
		return d.shared.Peek
	default:
		return d.shared.Reset
	}
}

// noteAnswer copies what the shared store has said, and asks for a lease if the key has earned one.
func (s *Store) noteAnswer(rows *table.Rows, row *table.Row, result *store.Result) {
	if !row.Copy.HasReply() {
		row.Now = result.Reply.At
	}
	var own int64
	switch {
	case !result.Reserved:
	case result.Limit.Reserves == algorithms.Slot:
		// The node's own slots are kept by name, so that it can free them in an outage.
		row.Account.Renew(result.Limit, row.Now, result.Receipt().Ticket())
	case result.Limit.Reserves == algorithms.Pending:
		row.Account.AddPending(row.Now, result.Cost)
		own = result.Cost
	default:
		own = result.Cost
	}
	s.follow(rows, row, result, own)
	row.Refused = result.Verdict == algorithms.Refused
	result.Reply = nil

	hasEvidence := own > 0 && row.Copy.Streak >= evidence && row.Note == nil && row.HasRoomForNote()
	if hasEvidence && s.isWorthLeasing(&row.Copy, &result.Check, result.Used, rows.Now) {
		s.requestSync(s.recordFor(row, &result.Check))
	}
	save(rows, row, result.Used)
}

// setAside appends for each check the record whose lease covers it, or nil, and sets the
// units aside. Once nothing is left to sync, a lease of this store covers its check.
func (d *decision) setAside(rows *table.Rows, leases []*record) []*record {
	for i := range d.results {
		r, result := recordOf(rows.At(i)), &d.results[i]
		hasLease := r != nil && r.lease.id != 0 && r.owner == d.Store
		switch {
		case !hasLease || result.Err != nil:
			r = nil
		case d.verb == reserve:
			r.lease.left -= result.Cost
			r.lease.aside += result.Cost
		}
		leases = append(leases, r)
	}
	return leases
}

// spendOrReturn spends what a request has set aside of its leases, or gives it back.
func (d *decision) spendOrReturn(rows *table.Rows, leases []*record, admitted bool) {
	for i, r := range leases {
		if r == nil || d.verb != reserve {
			continue
		}
		row, result := rows.At(i), &d.results[i]
		r.lease.aside -= result.Cost
		switch {
		case admitted:
			result.Result = algorithms.Result{Used: row.Account.Used(result.Limit, row.Now)}
			d.commit(rows, row, r, result)
		case !r.lease.ending:
			r.lease.left += result.Cost
		}
		if r.lease.ending && r.lease.aside == 0 {
			d.sendSoon(r)
		}
	}
}

// awaitRecall pauses before the next try. Once the timeout is up, it has the shared store
// go on without the leases that have not answered.
func (d *decision) awaitRecall(asking time.Duration) {
	if d.poll == 0 {
		d.patience, d.poll = store.NewPatience(d.options.Timeout), firstPoll
	}
	d.patience.Waited(asking, asking)
	if pause := min(d.poll, d.patience.Step()); pause > 0 {
		began := time.Now()
		time.Sleep(pause)
		d.patience.Waited(pause, time.Since(began))
		d.poll = min(2*d.poll, slowestPoll)
		return
	}

	var leased []store.Check
	d.giveUps++
	d.poll = 0
	for i := range d.results {
		switch result := &d.results[i]; {
		case result.Verdict != algorithms.Leased:
		case d.giveUps > maxGiveUps:
			*result = store.Result{Check: result.Check, Err: errLeasesOut}
		default:
			leased = append(leased, result.Check)
		}
	}
	if len(leased) > 0 {
		d.shared.GiveUp(leased) // if it fails, so does the next try
	}
}

func (d *decision) count(waited bool) {
	switch sources := d.options.Sources; {
	case d.verb != reserve:
	case !waited:
		sources.Lease.Add(1)
	case d.results.Unanswered():
		sources.Fallback.Add(1)
	default:
		sources.Shared.Add(1)
	}
}
