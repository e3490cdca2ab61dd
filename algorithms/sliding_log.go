package algorithms

import (
	"slices"
	"sort"
)

// slidingLog remembers each charge for one window, so no window anywhere holds
// more than Events. Running totals make every question a binary search.
type slidingLog struct {
	last    Micros
	entries []logEntry // oldest first
	before  int64      // the running total before entries[0]
}

// Totals wrap around. Their differences are right all the same.
type logEntry struct {
	at    Micros
	total int64
}

func (g *slidingLog) totalBefore(i int) int64 {
	if i == 0 {
		return g.before
	}
	return g.entries[i-1].total
}

// total is the running total after the newest entry.
func (g *slidingLog) total() int64 { return g.totalBefore(len(g.entries)) }

func (g *slidingLog) firstAfter(instant Micros) int {
	if len(g.entries) == 0 || g.entries[0].at > instant {
		return 0
	}
	return sort.Search(len(g.entries), func(i int) bool { return g.entries[i].at > instant })
}

// reaching finds the entry at which those from first on add up to units.
func (g *slidingLog) reaching(first int, units int64) int {
	base, rest := g.totalBefore(first), g.entries[first:]
	return first + sort.Search(len(rest), func(i int) bool { return rest[i].total-base >= units })
}

func (g *slidingLog) look(l *Limit, now Micros, cost int64) view {
	first := g.firstAfter(max(now, g.last) - l.Window)
	v := view{used: g.total() - g.totalBefore(first)}
	if excess := v.used + cost - l.Capacity(); excess > 0 {
		v.retryAt = g.entries[g.reaching(first, excess)].at + l.Window
	}
	return v
}

func (g *slidingLog) charge(l *Limit, now Micros, cost int64, _ Ticket) Ticket {
	g.last = max(now, g.last)
	g.dropFirst(g.firstAfter(g.last - l.Window))
	joinsNewest := len(g.entries) > 0 && (g.newest() == g.last || g.sharesEntry(l))
	if !joinsNewest {
		g.entries = append(g.entries, logEntry{total: g.total()})
	}
	entry := &g.entries[len(g.entries)-1]
	entry.at, entry.total = g.last, entry.total+cost
	return Ticket(g.last)
}

// sharesEntry keeps short a log whose charges may be refunded, since a refund changes all
// later totals.
func (g *slidingLog) sharesEntry(l *Limit) bool {
	return l.Reserves == Pending && g.total()-g.before >= grains && l.SameGrain(g.newest(), g.last)
}

// newest is the time of the newest entry, or 0.
func (g *slidingLog) newest() Micros {
	if len(g.entries) == 0 {
		return 0
	}
	return g.entries[len(g.entries)-1].at
}

func (g *slidingLog) dropFirst(n int) {
	if n == 0 {
		return
	}
	g.before = g.totalBefore(n)
	g.entries = g.entries[n:]
	if n > len(g.entries) {
		g.entries = append([]logEntry(nil), g.entries...) // lets the array of a past burst go
	}
}

// entryOf finds the entry that has a charge, or else the place where it would be.
func (g *slidingLog) entryOf(l *Limit, ticket Ticket) (i int, found bool) {
	i = g.firstAfter(Micros(ticket) - 1)
	return i, i < len(g.entries) && l.SameGrain(g.entries[i].at, Micros(ticket))
}

func (g *slidingLog) addTo(i int, units int64) {
	for ; i < len(g.entries); i++ {
		g.entries[i].total += units
	}
}

func (g *slidingLog) surcharge(l *Limit, now Micros, extra int64, ticket Ticket) {
	at := Micros(ticket)
	if at <= max(now, g.last)-l.Window {
		return
	}
	i, found := g.entryOf(l, ticket)
	if !found {
		g.last = max(g.last, at)
		g.entries = slices.Insert(g.entries, i, logEntry{at: at, total: g.totalBefore(i)})
	}
	g.addTo(i, extra)
}

func (g *slidingLog) refund(l *Limit, _ Micros, cost int64, ticket Ticket) {
	i, found := g.entryOf(l, ticket)
	if !found || Micros(ticket) <= g.last-l.Window {
		return
	}
	g.addTo(i, -min(cost, g.entries[i].total-g.totalBefore(i)))
	if g.entries[i].total == g.totalBefore(i) {
		g.entries = slices.Delete(g.entries, i, i+1)
	}
}

// The newest units go, since a refund is the likely cause.
func (g *slidingLog) shed(l *Limit, now Micros, units int64) {
	first := g.firstAfter(max(now, g.last) - l.Window)
	keep := g.total() - g.totalBefore(first) - units
	if keep <= 0 {
		g.entries = nil
		return
	}
	end := g.reaching(first, keep)
	g.entries = g.entries[:end+1]
	g.entries[end].total = g.totalBefore(first) + keep
}

func (g *slidingLog) wholeAt(l *Limit) Micros {
	if len(g.entries) == 0 {
		return 0
	}
	return g.newest() + l.Window
}
