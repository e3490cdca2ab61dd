package algorithms

// An account may be a node's copy of one in a shared store. Redis holds no copies,
// so nothing in this file has a Lua twin.

// Align makes a copy agree with a result from the shared store.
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

// Shed is Refund for a copy, to which the shared store's ticket means nothing.
func (a *Account) Shed(l *Limit, now Micros, cost int64) {
	a.Keep(l, now, cost)
	a.usage(l).shed(l, now, cost)
}

// Age is how far to backdate the usage in r when it is copied to another store,
// so that it lapses there at the same time.
func (l *Limit) Age(r Result) Micros {
	if !l.Algorithm.LogsTimes {
		return 0
	}
	return max(0, l.Window-r.Reset)
}
