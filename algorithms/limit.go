package algorithms

import (
	"slices"
	"time"
)

// The range in which Go and Lua, whose numbers are doubles, are both exact.
const (
	MaxEvents = 10_000_000_000_000
	MinWindow = time.Millisecond
	MaxWindow = 366 * 24 * time.Hour
	// MaxRefill bounds the time that an empty token bucket takes to fill.
	MaxRefill = 50 * MaxWindow
)

// Micros is a span, or an instant since the Unix epoch, in microseconds: the
// resolution of Redis's clock.
type Micros int64

// grains is how many times a limit's Grain goes into its Span.
const grains = 1000

// Second is one second.
const Second Micros = 1_000_000

// MicrosOf rounds d up.
func MicrosOf(d time.Duration) Micros { return Micros(ceilDiv(int64(d), int64(time.Microsecond))) }

// Duration converts a span.
func (m Micros) Duration() time.Duration { return time.Duration(m) * time.Microsecond }

// Seconds rounds up, so that a client that waits that long has waited enough.
func (m Micros) Seconds() int64 { return ceilDiv(int64(m), int64(Second)) }

// A Limit is the rule that a key is held to. It does not change once in use.
type Limit struct {
	Algorithm *Algorithm
	Events    int64
	Window    Micros
	// Calendar, if set, has the edges of a fixed window. Window is then its usual length.
	Calendar *Calendar
	// Burst is the size of a token bucket, and 0 otherwise.
	Burst int64
	// MaxWait is the longest that a request waits in a leaky bucket, or for a slot.
	MaxWait Micros
	// Delays each admit one more unit beyond Events, after that wait.
	Delays []Micros
	// Ban is how long a key stays out once it was refused.
	Ban Micros
	// Reserves is the algorithm's own kind, or Pending in place of Final.
	Reserves Kind
	// AwaitsPending makes a request Busy, rather than delayed, while only pending
	// reservations put it beyond Events.
	AwaitsPending bool
	// Metered is set if reservations may be settled above their cost, so that usage can be
	// far beyond the limit.
	Metered bool
}

// A Kind says how the reservations under a limit are settled.
type Kind uint8

const (
	// Final needs no settling, and is refunded only if another limit refuses the request.
	Final Kind = iota
	// Pending is settled once the response is known.
	Pending
	// Slot costs 1, and is refunded when the request ends.
	Slot
)

// Equal compares by value, since a limit may be made for each request, or again by a reload.
func (l *Limit) Equal(other *Limit) bool {
	return l == other || l.Events == other.Events && l.Burst == other.Burst && l.Algorithm == other.Algorithm &&
		l.Window == other.Window && l.MaxWait == other.MaxWait && l.Ban == other.Ban && l.Reserves == other.Reserves &&
		l.AwaitsPending == other.AwaitsPending && l.Metered == other.Metered &&
		slices.Equal(l.Delays, other.Delays) && l.Calendar.equal(other.Calendar)
}

// WithEvents returns a limit that differs in its events, and in a burst that is scaled like them.
func (l *Limit) WithEvents(events int64) *Limit {
	if events == l.Events {
		return l
	}
	scaled := *l
	scaled.Events = events
	if l.Burst > 0 {
		burst, _ := mulDiv(l.Burst, events, l.Events)
		scaled.Burst = min(max(1, burst), MaxEvents)
	}
	return &scaled
}

// Quota is the limit that clients are told.
func (l *Limit) Quota() int64 {
	if l.Burst > 0 {
		return l.Burst
	}
	return l.Events
}

// Period is the time in which a whole Quota comes back.
func (l *Limit) Period() Micros {
	if l.Quota() == l.Events {
		return l.Window
	}
	return Micros(mulDivUp(l.Quota(), int64(l.Window), l.Events))
}

// Capacity is the most that can be in use at once, delayed units included.
func (l *Limit) Capacity() int64 {
	if l.Algorithm.Queues {
		waiting, _ := mulDiv(int64(l.MaxWait), l.Events, int64(l.Window))
		return waiting + 1
	}
	return l.Quota() + int64(len(l.Delays))
}

// MaxCost is the most that an unused key could pay. In a queue, those behind pay the rest.
func (l *Limit) MaxCost() int64 {
	if l.Algorithm.Queues {
		return huge
	}
	return l.Capacity()
}

// Fits reports whether an unused key could pay cost.
func (l *Limit) Fits(cost int64) bool { return cost <= l.MaxCost() }

// Refills reports whether usage is a debt that is paid off at a rate, as in a bucket.
func (l *Limit) Refills() bool { return l.Burst > 0 || l.Algorithm.Queues }

// MayDelay reports whether an admitted request can be made to wait.
func (l *Limit) MayDelay() bool { return len(l.Delays) > 0 || l.Algorithm.Queues }

// QueuesForSlots reports whether a request that finds no slot waits for one.
func (l *Limit) QueuesForSlots() bool { return l.Reserves == Slot && l.MaxWait > 0 }

// Remaining is what clients are told is left once used units are spent.
func (l *Limit) Remaining(used int64) int64 { return max(0, min(l.Quota(), l.Capacity())-used) }

// Delay is the wait of the request that brought a key's usage to used.
func (l *Limit) Delay(used int64) Micros {
	beyond := min(used-l.Events, int64(len(l.Delays)))
	if beyond <= 0 {
		return 0
	}
	return l.Delays[beyond-1]
}

// Span is the shorter of the window and the period: the scale on which time matters.
func (l *Limit) Span() Micros {
	if l.Burst == 0 || l.Burst >= l.Events {
		return l.Window
	}
	return l.Period()
}

// Grain is how late spending may be dated, so that it can share an entry with what follows.
func (l *Limit) Grain() Micros {
	if l.Calendar != nil {
		return calendarStep
	}
	return max(1, l.Span()/grains)
}

// Alignment divides every instant at which a window may end. It is 0 if windows have no edges.
func (l *Limit) Alignment() Micros {
	switch {
	case l.Calendar != nil:
		return calendarStep
	case l.Algorithm.Aligned:
		return l.Window
	}
	return 0
}

// NearestEdge rounds an instant to a multiple of Alignment, which must not be 0. That takes out
// the difference between a node's clock and the store's.
func (l *Limit) NearestEdge(at Micros) Micros {
	step := l.Alignment()
	return (at + step/2) / step * step
}

// WindowAt returns the edges of the fixed window that an instant is in.
func (l *Limit) WindowAt(at Micros) (start, end Micros) {
	if l.Calendar != nil {
		return l.Calendar.WindowAt(at)
	}
	start = l.windowStart(at)
	return start, start + l.Window
}

// SameGrain reports whether two instants can share an entry. Those of two windows never do.
func (l *Limit) SameGrain(a, b Micros) bool {
	grain := l.Grain()
	return a/grain == b/grain && a/l.Window == b/l.Window
}

// windowStart aligns an instant to the Unix epoch.
func (l *Limit) windowStart(at Micros) Micros { return at - at%l.Window }
