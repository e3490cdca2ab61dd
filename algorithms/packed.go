package algorithms

import "math"

// Packed is an account without pointers, which is how a table keeps most of them. The
// zero value is an unused key.
type Packed [4]int64

// Pack reports false if the account does not fit: it has a ban, pending reservations,
// slots or a longer log.
func (a *Account) Pack() (p Packed, fits bool) {
	switch {
	case a.bannedUntil != 0 || a.pending != 0:
		return p, false
	case a.state == nil:
		return p, true
	}
	return a.state.pack()
}

// Unpack replaces the account. It reuses the memory that the account has, so that must
// be new or of the same algorithm.
func (a *Account) Unpack(l *Limit, p Packed) {
	*a = Account{state: a.usage(l)}
	a.state.unpack(p)
}

func (w *fixedWindow) pack() (Packed, bool) {
	return Packed{int64(w.start), int64(w.end), w.count}, true
}
func (w *fixedWindow) unpack(p Packed) { *w = fixedWindow{Micros(p[0]), Micros(p[1]), p[2]} }

func (c *slidingCounter) pack() (Packed, bool) {
	return Packed{int64(c.last), c.current, c.previous}, true
}
func (c *slidingCounter) unpack(p Packed) { *c = slidingCounter{Micros(p[0]), p[1], p[2]} }

func (b *tokenBucket) pack() (Packed, bool) {
	return Packed{int64(b.last), b.tokens, b.fraction, b.rate}, true
}
func (b *tokenBucket) unpack(p Packed) { *b = tokenBucket{Micros(p[0]), p[1], p[2], p[3]} }

func (c *concurrency) pack() (Packed, bool) { return Packed{}, len(c.slots) == 0 && c.foreign == 0 }
func (c *concurrency) unpack(Packed) {
	clear(c.slots)
	*c = concurrency{slots: c.slots}
}

// packedEntries fit beside the time of the last charge: their times, then their totals in one word.
const packedEntries = 2

func (g *slidingLog) pack() (p Packed, fits bool) {
	if len(g.entries) > packedEntries || g.total()-g.before > math.MaxUint32 {
		return p, false
	}
	p[0] = int64(g.last)
	for i, entry := range g.entries {
		p[1+i] = int64(entry.at)
		p[3] |= (entry.total - g.before) << (32 * i)
	}
	return p, true
}

func (g *slidingLog) unpack(p Packed) {
	*g = slidingLog{last: Micros(p[0]), entries: g.entries[:0]}
	for i := 0; i < packedEntries && p[1+i] != 0; i++ {
		g.entries = append(g.entries, logEntry{at: Micros(p[1+i]), total: p[3] >> (32 * i) & math.MaxUint32})
	}
}
