package algorithms

// pendingTime is how long a key's reservations stay pending after the last one was
// made or renewed. It bounds the effect of a dead node.
const pendingTime = 30 * Second

// maxUsage is where a debt stops growing, so that Lua's numbers stay exact.
const maxUsage = 2 * MaxEvents

// A Ticket tells an algorithm which reservation a settlement is for: the window that
// paid, or the slot that was taken.
type Ticket int64

// An Account is all that is known of one key: its usage, its ban, and its pending
// reservations. The zero value is an unused key.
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

// Look judges a cost and changes nothing.
func (a *Account) Look(l *Limit, now Micros, cost int64) Result {
	fits := l.Fits(cost)
	if !fits {
		cost = 0
	}
	v := a.usage(l).look(l, now, cost)
	r := Result{Used: v.used, Pending: a.pendingAt(now), Reset: a.reset(l, now)}
	if l.Ban > 0 {
		r.Ban = max(0, a.bannedUntil-now)
	}
	withoutPending := v.used - r.Pending + cost
	onlyPendingRefuse := v.retryAt > 0 && r.Pending > 0 && withoutPending <= l.Capacity()
	onlyPendingDelay := v.used+cost > l.Quota() && withoutPending <= l.Quota()

	switch {
	case !fits:
		r.Verdict = TooCostly
	case r.Ban > 0:
		r.Verdict, r.Wait = Refused, max(r.Ban, v.retryAt-now)
	case onlyPendingRefuse:
		r.Verdict, r.Wait = Busy, v.retryAt-now
	case v.retryAt > 0:
		r.Verdict, r.Wait = Refused, v.retryAt-now
	case onlyPendingDelay && l.AwaitsPending:
		r.Verdict = Busy
	default:
		r.Wait = max(0, v.turnAt-now)
	}
	return r
}

func (a *Account) reset(l *Limit, now Micros) Micros {
	if l.Reserves == Slot {
		return 0
	}
	return max(0, a.state.wholeAt(l)-now)
}

// Reserve takes a cost that Look has allowed, and brings its result up to date. If
// the limit reserves slots, slot names the one to take.
func (a *Account) Reserve(l *Limit, now Micros, cost int64, slot Ticket, r *Result) Ticket {
	ticket := a.usage(l).charge(l, now, cost, slot)
	r.Reserved, r.Used, r.Reset = true, r.Used+cost, a.reset(l, now)
	if l.Reserves == Pending {
		r.Pending += cost
		a.AddPending(now, cost)
	}
	return ticket
}

// Ban starts the ban that a result of Look calls for, if any, and reports
// whether it did. A ban that is running is not extended.
func (a *Account) Ban(l *Limit, now Micros, r *Result) bool {
	// A meter's reservation is a guess, and one that does not fit is no offence.
	hasQuotaLeft := l.Metered && r.Used-r.Pending < l.Capacity()
	isOffence := r.Verdict == Refused && !hasQuotaLeft
	if !isOffence || l.Ban == 0 || r.Ban > 0 {
		return false
	}
	a.bannedUntil = now + l.Ban
	r.Ban, r.Wait = l.Ban, max(r.Wait, l.Ban)
	return true
}

// AddPending notes that a cost which has been charged is yet to be settled.
func (a *Account) AddPending(now Micros, cost int64) {
	a.pending, a.pendingUntil = a.pendingAt(now)+cost, now+pendingTime
}

// EndPending notes that a cost has been settled, and leaves the usage as it is.
func (a *Account) EndPending(l *Limit, now Micros, cost int64) {
	if l.Reserves == Pending {
		a.pending = max(0, a.pendingAt(now)-cost)
	}
}

// Settle makes a reservation final at an amount. What that is less than the cost is given
// back, as far as it still counts. What it is more is charged where the cost was, whether
// or not it fits; without a ticket, it is charged now.
func (a *Account) Settle(l *Limit, now Micros, cost, amount int64, ticket Ticket) {
	a.EndPending(l, now, cost)
	if amount < cost {
		a.usage(l).refund(l, now, cost-amount, ticket)
	} else if amount > cost {
		a.chargeExtra(l, now, amount-cost, ticket)
	}
}

func (a *Account) chargeExtra(l *Limit, now Micros, extra int64, ticket Ticket) {
	extra = min(extra, maxUsage-a.Used(l, now))
	switch {
	case extra <= 0:
	case ticket == 0:
		a.Charge(l, now, extra)
	default:
		a.state.surcharge(l, now, extra, ticket)
	}
}

// Renew keeps a slot, or the pending reservations, from being taken for a dead
// node's. It also puts back a slot that the account lacks.
func (a *Account) Renew(l *Limit, now Micros, ticket Ticket) {
	if l.Reserves == Slot {
		a.usage(l).charge(l, now, 1, ticket)
	} else if a.pendingAt(now) > 0 {
		a.pendingUntil = now + pendingTime
	}
}

// Charge spends a cost whether or not it fits.
func (a *Account) Charge(l *Limit, at Micros, cost int64) { a.usage(l).charge(l, at, cost, 0) }

// Used is the units that count now.
func (a *Account) Used(l *Limit, now Micros) int64 { return a.usage(l).look(l, now, 0).used }

// IsBanned reports whether a ban is running, even if the limit no longer has one.
func (a *Account) IsBanned(now Micros) bool { return a.bannedUntil > now }

// Expires is when the account becomes the same as an unused one.
func (a *Account) Expires(l *Limit) Micros { return max(a.usage(l).wholeAt(l), a.bannedUntil) }
