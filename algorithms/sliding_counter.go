package algorithms

// slidingCounter counts this fixed window in full, and the one before by the
// share of it that a sliding window still covers.
type slidingCounter struct {
	last              Micros // the latest charge, which lies in the current window
	current, previous int64
}

func (c *slidingCounter) at(l *Limit, now Micros) slidingCounter {
	now = max(now, c.last)
	switch l.windowStart(now) - l.windowStart(c.last) {
	case 0:
		return slidingCounter{last: now, current: c.current, previous: c.previous}
	case l.Window:
		return slidingCounter{last: now, previous: c.current}
	default:
		return slidingCounter{last: now}
	}
}

func (c *slidingCounter) end(l *Limit) Micros { return l.windowStart(c.last) + l.Window }

// carried is how much of the previous window still counts.
func (c *slidingCounter) carried(l *Limit) int64 {
	return mulDivUp(c.previous, int64(c.end(l)-c.last), int64(l.Window))
}

func (c *slidingCounter) look(l *Limit, now Micros, cost int64) view {
	s := c.at(l, now)
	v := view{used: s.current + s.carried(l)}
	room := l.Capacity() - cost
	if v.used <= room {
		return v
	}
	fading, goneAt := s.current, s.end(l)+l.Window
	if s.current <= room {
		fading, goneAt = s.previous, s.end(l)
		room -= s.current
	}
	overlap, _ := mulDiv(room, int64(l.Window), fading)
	v.retryAt = goneAt - Micros(overlap)
	return v
}

func (c *slidingCounter) charge(l *Limit, now Micros, cost int64, _ Ticket) Ticket {
	*c = c.at(l, now)
	c.current += cost
	return Ticket(l.windowStart(c.last))
}

func (c *slidingCounter) refund(l *Limit, _ Micros, cost int64, ticket Ticket) {
	switch l.windowStart(c.last) - Micros(ticket) {
	case 0:
		c.current = max(0, c.current-cost)
	case l.Window:
		c.previous = max(0, c.previous-cost)
	}
}

func (c *slidingCounter) surcharge(l *Limit, now Micros, extra int64, ticket Ticket) {
	*c = c.at(l, now)
	c.refund(l, now, -extra, ticket)
}

func (c *slidingCounter) shed(l *Limit, now Micros, units int64) {
	*c = c.at(l, now)
	if units > c.current {
		carried := max(0, c.carried(l)-(units-c.current))
		c.previous, _ = mulDiv(carried, int64(l.Window), int64(c.end(l)-c.last))
	}
	c.current = max(0, c.current-units)
}

func (c *slidingCounter) wholeAt(l *Limit) Micros {
	switch {
	case c.current > 0:
		return c.end(l) + l.Window
	case c.previous > 0:
		return c.end(l)
	default:
		return 0
	}
}
