package algorithms

import (
	"math/bits"
	"slices"
)

// NoEvents is what a Load needs if no Events would do, since a burst is too small.
const NoEvents = MaxEvents + 1

// A Load is what a key would use if nothing were refused or held. It turns a limit round, and
// says which Events a request needs. No store keeps one, so it has no Lua twin. The zero value is unused.
type Load struct {
	account Account
	slots   int64
	// In a bucket, the rate is what is sought, so no one debt can be kept. Under any rate that is
	// still possible, the debt has begun at one of these corners: the lower convex hull of the
	// total over time.
	corners []logEntry
	total   int64
}

// Needs is the least Events at which a cost would pass now, without a delay or a wait for a slot.
// A token bucket keeps its Burst if fixedBurst is set, and otherwise holds its Events.
func (d *Load) Needs(l *Limit, now Micros, cost int64, fixedBurst bool) int64 {
	// By now plus the time ahead, the bucket has to have refilled all since each corner, plus the extra.
	var events, extra int64
	var ahead Micros
	switch {
	case l.Reserves == Slot:
		return d.slots + 1
	case !l.Refills():
		return min(d.account.Used(l, now)+cost, NoEvents)
	case l.Algorithm.Queues:
		events, ahead = 1, l.MaxWait
	case !fixedBurst:
		events, extra, ahead = cost, cost, l.Window
	case cost > l.Burst:
		return NoEvents
	default:
		events, extra = 1, cost-l.Burst
	}
	for _, corner := range d.corners {
		owed := d.total - corner.total + extra
		span := now - corner.at + ahead
		switch {
		case owed <= 0:
		case span == 0:
			return NoEvents
		default:
			events = max(events, mulDivUp(owed, int64(l.Window), int64(span)))
		}
	}
	return min(events, NoEvents)
}

// Spend takes units, or gives slots back if they are negative. events is the most that the key
// has needed, and the time must not go back. With the ticket of an earlier Spend, they are its surcharge.
func (d *Load) Spend(l *Limit, now Micros, units, events int64, ticket Ticket) Ticket {
	switch {
	case l.Reserves == Slot:
		d.slots += units
	case units == 0:
	case l.Refills():
		d.addCorner(l, logEntry{now, d.total}, events)
		d.total += units
	case ticket != 0:
		d.account.chargeExtra(l, now, units, ticket)
	default:
		return d.account.usage(l).charge(l, now, units, 0)
	}
	return 0
}

func (d *Load) addCorner(l *Limit, next logEntry, events int64) {
	n := len(d.corners)
	if n > 0 && d.corners[n-1].at == next.at {
		return
	}
	for ; n > 1; n-- {
		before, last := d.corners[n-2], d.corners[n-1]
		if isSteeper(last, next, last.total-before.total, last.at-before.at) {
			break
		}
	}
	d.corners = append(d.corners[:n], next)

	refilled := 0
	for refilled < n && !isSteeper(d.corners[refilled], d.corners[refilled+1], events, l.Window) {
		refilled++
	}
	d.corners = slices.Delete(d.corners, 0, refilled)
}

// isSteeper reports whether the total grows faster between two points than by some units in a span.
func isSteeper(from, to logEntry, units int64, span Micros) bool {
	high, low := bits.Mul64(uint64(to.total-from.total), uint64(span))
	otherHigh, otherLow := bits.Mul64(uint64(units), uint64(to.at-from.at))
	return high > otherHigh || high == otherHigh && low > otherLow
}

// IsIdle reports whether the load has become the same as an unused one, under events or any more.
func (d *Load) IsIdle(l *Limit, now Micros, events int64) bool {
	for _, corner := range d.corners {
		if isSteeper(corner, logEntry{now, d.total}, events, l.Window) {
			return false
		}
	}
	return d.slots == 0 && (d.account.state == nil || d.account.Expires(l) <= now)
}
