package algorithms

// tokenBucket holds Burst tokens and refills Events in each Window. It records
// the tokens that are missing, as an exact fraction, so that no rate is rounded.
type tokenBucket struct {
	last     Micros
	tokens   int64
	fraction int64 // of one more token, in parts of Window
	rate     int64 // Events at the last charge
}

// at refills up to now. After a change of limit the faster rate applies until
// the next charge: a raised limit helps at once, and a lowered one does not
// bring back a debt whose key may already have expired.
func (b *tokenBucket) at(l *Limit, now Micros) tokenBucket {
	s := *b
	s.last, s.rate = max(now, b.last), max(b.rate, l.Events)
	s.credit(l, s.last-b.last)
	return s
}

// credit takes off the debt what refills in span.
func (b *tokenBucket) credit(l *Limit, span Micros) {
	tokens, fraction := mulDiv(int64(span), b.rate, int64(l.Window))
	b.tokens -= tokens
	b.fraction -= fraction
	if b.fraction < 0 {
		b.tokens--
		b.fraction += int64(l.Window)
	}
	if b.tokens < 0 {
		b.tokens, b.fraction = 0, 0
	}
}

func (b *tokenBucket) used() int64 { return b.tokens + min(b.fraction, 1) }

// owesAtMost is when the debt has fallen to level, which is not above it.
func (b *tokenBucket) owesAtMost(l *Limit, level int64) Micros {
	rate := max(b.rate, l.Events)
	span, remainder := mulDiv(b.tokens-level, int64(l.Window), rate)
	return b.last + Micros(min(huge, span+ceilDiv(remainder+b.fraction, rate)))
}

func (b *tokenBucket) look(l *Limit, now Micros, cost int64) view {
	s := b.at(l, now)
	v := view{used: s.used()}
	if room := l.Burst - cost; v.used > room {
		v.retryAt = s.owesAtMost(l, room)
	}
	return v
}

// The ticket is the time at which this charge has been refilled.
func (b *tokenBucket) charge(l *Limit, now Micros, cost int64, _ Ticket) Ticket {
	*b = b.at(l, now)
	b.tokens += cost
	b.rate = l.Events
	return Ticket(b.wholeAt(l))
}

func (b *tokenBucket) refund(l *Limit, now Micros, cost int64, ticket Ticket) {
	*b = b.at(l, now)
	unfilled := max(0, Micros(ticket)-b.last)
	if tokens, _ := mulDiv(int64(unfilled), b.rate, int64(l.Window)); tokens < cost {
		b.credit(l, unfilled)
		return
	}
	b.shed(l, now, cost)
}

// A bucket has no windows, and does not remember what refill it had to spare.
func (b *tokenBucket) surcharge(l *Limit, now Micros, extra int64, _ Ticket) {
	b.charge(l, now, extra, 0)
}

func (b *tokenBucket) shed(l *Limit, now Micros, units int64) {
	*b = b.at(l, now)
	b.tokens -= units
	if b.tokens < 0 {
		b.tokens, b.fraction = 0, 0
	}
}

func (b *tokenBucket) wholeAt(l *Limit) Micros {
	if b.used() == 0 {
		return 0
	}
	return b.owesAtMost(l, 0)
}
