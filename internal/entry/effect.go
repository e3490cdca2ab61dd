package entry

import (
	"net/netip"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// Terms are what a client is held to in a zone.
type Terms struct {
	// Limit is set even if the client is Unlimited, since an override may limit it after all.
	Limit     *algorithms.Limit
	Unlimited bool
	// Ban is how long the client stays out.
	Ban algorithms.Micros
}

// Apply returns the terms that a subject's entries make of its usual ones.
func (l *List) Apply(subject Subject, usual Terms) Terms {
	l.mu.RLock()
	entries := l.bySubject[subject]
	l.mu.RUnlock()
	if len(entries) == 0 {
		return usual
	}

	terms, now := usual, l.clock()
	events, factor, credit := usual.Limit.Events, 1.0, int64(0)
	for _, e := range entries {
		switch {
		case !e.appliesUnder(usual.Limit, now):
		case e.Kind == Ban:
			terms.Ban = max(terms.Ban, e.Until-now)
		case e.Kind == Events:
			events, factor, terms.Unlimited = e.Units, 1, false
		case e.Kind == Unlimited:
			terms.Unlimited = true
		case e.Kind == Times:
			factor = e.Factor
		case e.Kind == Add:
			credit = min(credit+e.Units, algorithms.MaxEvents)
		}
	}
	events = int64(min(float64(events)*factor+0.5, algorithms.MaxEvents))
	terms.Limit = usual.Limit.WithEvents(min(max(1, events)+credit, algorithms.MaxEvents))
	return terms
}

func (e *Entry) appliesUnder(limit *algorithms.Limit, now algorithms.Micros) bool {
	if e.WithWindow && limit.Calendar != nil {
		start, _ := limit.Calendar.WindowAt(now)
		return e.At >= start && !e.hasEnded(now)
	}
	return !e.hasEnded(now)
}

// Of returns a subject's entries that are in force, the oldest first.
func (l *List) Of(subject Subject, limit *algorithms.Limit) (inForce []*Entry) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, e := range l.bySubject[subject] {
		if e.appliesUnder(limit, l.clock()) {
			inForce = append(inForce, e)
		}
	}
	return inForce
}

// BansAddresses is false while no request needs BanOf.
func (l *List) BansAddresses() bool { return l.ranges.Any() }

// BanOf returns the ban that keeps an address out the longest, and for how long, or nil.
func (l *List) BanOf(address netip.Addr) (ban *Entry, left algorithms.Micros) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, length := range l.lengths {
		if length.is4 != address.Is4() {
			continue
		}
		network, _ := address.Prefix(length.bits) // an invalid address gives a prefix that no ban has
		for _, e := range l.byRange[network] {
			if lasts := e.Until - l.clock(); lasts > left {
				ban, left = e, lasts
			}
		}
	}
	return ban, left
}
