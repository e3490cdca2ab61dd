package algorithms

// pendingTime is how long after a key's last charge or renewal its unsettled
// attempts still count as in flight. It bounds the effect of a dead node.
const pendingTime = 30 * Second

// A Ticket names a charge, so that a refund goes to the window that paid.
type Ticket int64

// A Claim is what one request asks of one key.
type Claim struct {
	Cost int64
	// Ticket names the charge to settle, or the lease to take.
	Ticket Ticket
	// Patient asks for Busy rather than a delay that only pending attempts cause.
	Patient bool
	// Age and Ban belong to Restore: how long ago the cost was spent, and how
	// much of a ban is left.
	Age, Ban Micros
}

// A Verdict says whether a claim fits.
type Verdict uint8

const (
	// Allowed fits, perhaps after a wait.
	Allowed Verdict = iota
	// Refused does not fit yet, or the key is banned.
	Refused
	// Busy would fit if the pending attempts were refunded.
	Busy
	// TooCostly can never fit.
	TooCostly
)

// A Result is a verdict and the key's state after it. A token bucket of 100 at
// 2 a second that has 10 left answers a cost of 13 with Refused, Used 90,
// Wait 1.5 s and Reset 45 s.
type Result struct {
	Verdict Verdict
	// Charged is set if the cost was spent, which Ticket then names.
	Charged bool
	Ticket  Ticket
	// Used is the units that count now, rounded up. Pending of them are unsettled.
	Used, Pending int64
	// Wait is the time until the claim fits or, if Allowed, until its turn.
	Wait Micros
	// Reset is the time until Used is 0. It is 0 for leases, which end at any time.
	Reset Micros
	// Ban is how long the key stays banned.
	Ban Micros
}

// RetryAfter is the wait to advise. Attempts in flight may end at any moment.
func (r *Result) RetryAfter() Micros {
	if r.Verdict == Busy {
		return Second
	}
	return r.Wait
}

// An Account is all that is known of one key: its usage, its ban, and its
// attempts in flight. The zero value is an unused key.
type Account struct {
	state        state
	bannedUntil  Micros
	pending      int64
	pendingUntil Micros
}

func (a *Account) usage(l *Limit) state {
	if a.state == nil {
		a.state = l.Algorithm.newState()
	}
	return a.state
}

func (a *Account) pendingAt(now Micros) int64 {
	if now >= a.pendingUntil {
		return 0
	}
	return a.pending
}

// Look judges a claim and changes nothing.
func (a *Account) Look(l *Limit, now Micros, c Claim) Result {
	cost, fits := c.Cost, l.Fits(c.Cost)
	if !fits {
		cost = 0
	}
	v := a.usage(l).look(l, now, cost)
	r := Result{Used: v.used, Pending: a.pendingAt(now), Reset: a.reset(l, now)}
	if l.Ban > 0 {
		r.Ban = max(0, a.bannedUntil-now)
	}
	settled := v.used - r.Pending + cost

	switch {
	case !fits:
		r.Verdict = TooCostly
	case r.Ban > 0:
		r.Verdict, r.Wait = Refused, max(r.Ban, v.retryAt-now)
	case v.retryAt > 0 && r.Pending > 0 && settled <= l.Capacity():
		r.Verdict, r.Wait = Busy, v.retryAt-now
	case v.retryAt > 0:
		r.Verdict, r.Wait = Refused, v.retryAt-now
	case c.Patient && v.used+cost > l.Quota() && settled <= l.Quota():
		r.Verdict = Busy
	default:
		r.Wait = max(0, v.turnAt-now)
	}
	return r
}

func (a *Account) reset(l *Limit, now Micros) Micros {
	if l.Algorithm.Leased {
		return 0
	}
	return max(0, a.state.wholeAt(l)-now)
}

// Charge spends a claim that Look has allowed, and brings its result up to date.
func (a *Account) Charge(l *Limit, now Micros, c Claim, r *Result) {
	r.Charged, r.Ticket = true, a.usage(l).charge(l, now, c.Cost, c.Ticket)
	r.Used += c.Cost
	r.Reset = a.reset(l, now)
	if l.Provisional {
		r.Pending += c.Cost
		a.pending, a.pendingUntil = r.Pending, now+pendingTime
	}
}

// Ban starts the ban that a result of Look calls for, if any, and reports
// whether it did. A ban that is running is not extended.
func (a *Account) Ban(l *Limit, now Micros, r *Result) bool {
	if r.Verdict != Refused || l.Ban == 0 || r.Ban > 0 {
		return false
	}
	a.bannedUntil = now + l.Ban
	r.Ban, r.Wait = l.Ban, max(r.Wait, l.Ban)
	return true
}

// Keep makes a provisional charge final.
func (a *Account) Keep(l *Limit, now Micros, c Claim) {
	if l.Provisional {
		a.pending = max(0, a.pendingAt(now)-c.Cost)
	}
}

// Refund undoes a charge, or frees a lease. Without a ticket, which is all that
// a local copy can do for a charge made elsewhere, it forgets the cost.
func (a *Account) Refund(l *Limit, now Micros, c Claim) {
	a.Keep(l, now, c)
	if c.Ticket == 0 {
		a.usage(l).shed(l, now, c.Cost)
		return
	}
	a.usage(l).refund(l, now, c.Cost, c.Ticket)
}

// Restore records what was granted elsewhere: a cost, as far as there is room
// for it, and a ban. A lease is always recorded, which also renews it, and
// pending attempts are renewed too.
func (a *Account) Restore(l *Limit, now Micros, c Claim) {
	if a.pendingAt(now) > 0 {
		a.pendingUntil = now + pendingTime
	}
	cost := c.Cost
	if !l.Algorithm.Leased {
		cost = min(cost, l.Capacity()-a.usage(l).look(l, now, 0).used)
	}
	if cost > 0 {
		a.usage(l).charge(l, now-c.Age, cost, c.Ticket)
	}
	if c.Ban > 0 {
		a.bannedUntil = max(a.bannedUntil, now+c.Ban)
	}
}

// Align makes a local copy agree with a result from a shared store.
func (a *Account) Align(l *Limit, now Micros, seen Result) {
	switch missing := seen.Used - a.usage(l).look(l, now, 0).used; {
	case missing > 0:
		a.state.charge(l, now-l.Age(seen), missing, 0)
	case missing < 0:
		a.state.shed(l, now, -missing)
	}
	a.bannedUntil = 0
	if seen.Ban > 0 {
		a.bannedUntil = now + seen.Ban
	}
	a.pending, a.pendingUntil = seen.Pending, now+pendingTime
}

// Age is how far to backdate the usage in r when it is copied to another store,
// so that it lapses there at the same time.
func (l *Limit) Age(r Result) Micros {
	if !l.Algorithm.Dated {
		return 0
	}
	return max(0, l.Window-r.Reset)
}

// Expires is when the account becomes the same as an unused one.
func (a *Account) Expires(l *Limit) Micros { return max(a.usage(l).wholeAt(l), a.bannedUntil) }
