package algorithms

import (
	"encoding/binary"
	"math"
)

// An account may be a node's copy of one in Redis. This file reads what the Lua files
// encode, and has no twin.

// A Snapshot is an account as the script has left it.
type Snapshot struct {
	// Value is the encoded account. Of a long log it has only the newest page.
	Value []byte
	// Pages are some of the log's other pages, each after its length, and the oldest first.
	Pages []byte
	// Stranded is set if the usage includes a lease that has not come back.
	Stranded bool
}

// The header that a value may start with: its mark, the end of the ban, the pending
// units, and when they lapse.
const headerMark, headerSize = '+', 25

// Adopt makes the account a copy of a snapshot that was taken at now. It reports false if
// it had to guess when some of the usage was spent.
//
// Other nodes' pending reservations are left out. The copy could not learn how they
// end, and would come to take them for spent.
func (a *Account) Adopt(l *Limit, now Micros, s Snapshot) (datesKnown bool) {
	var pending int64
	a.bannedUntil = 0
	if len(s.Value) >= headerSize && s.Value[0] == headerMark {
		a.bannedUntil = instant(s.Value[1:])
		if now < instant(s.Value[17:]) {
			pending = double(s.Value[9:])
		}
		s.Value = s.Value[headerSize:]
	}
	datesKnown = a.usage(l).(decoder).decode(l, s)
	if foreign := pending - a.pendingAt(now); foreign > 0 {
		a.state.shed(l, now, foreign)
	}
	return datesKnown
}

// AdoptSlots is Adopt for slots, of which a result tells all that a copy needs.
func (a *Account) AdoptSlots(l *Limit, now Micros, used int64) {
	if missing := used - a.Used(l, now); missing > 0 {
		a.state.charge(l, now, missing, 0)
	} else {
		a.state.shed(l, now, -missing)
	}
}

// Shed gives units back to a copy, in which a ticket may mean nothing.
func (a *Account) Shed(l *Limit, now Micros, cost int64) { a.usage(l).shed(l, now, cost) }

type decoder interface {
	decode(l *Limit, s Snapshot) (datesKnown bool)
}

func double(b []byte) int64   { return int64(math.Float64frombits(binary.BigEndian.Uint64(b))) }
func instant(b []byte) Micros { return Micros(double(b)) }

// count reads four bytes or a double, whichever it is given.
func count(b []byte) int64 {
	if len(b) == 4 {
		return int64(binary.BigEndian.Uint32(b))
	}
	return double(b)
}

func (w *fixedWindow) decode(l *Limit, s Snapshot) bool {
	start := instant(s.Value)
	*w = fixedWindow{start: start, end: start + l.Window, count: count(s.Value[8:min(16, len(s.Value))])}
	if len(s.Value) > 16 && l.Calendar != nil {
		w.end = instant(s.Value[16:])
	}
	return true
}

func (c *slidingCounter) decode(_ *Limit, s Snapshot) bool {
	counts := s.Value[8:]
	*c = slidingCounter{instant(s.Value), count(counts[:len(counts)/2]), count(counts[len(counts)/2:])}
	return true
}

func (b *tokenBucket) decode(_ *Limit, s Snapshot) bool {
	*b = tokenBucket{instant(s.Value), double(s.Value[8:]), double(s.Value[16:]), count(s.Value[24:])}
	return true
}
