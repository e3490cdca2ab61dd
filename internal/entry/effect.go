package entry

import (
	"net/netip"
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// Terms are what a client is held to in a zone.
type Terms struct {
	// Limit is set even if the client is Unlimited, since an override may limit it after all.
	Limit     *algorithms.Limit
	Unlimited bool
	// Ban is how long the client stays out.
	Ban algorithms.Micros
	// HasOpenCredit is set if a credit waits for EndCredits.
	HasOpenCredit bool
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
	isUnlimited := usual.Unlimited // but for an override
	for _, e := range entries {
		switch {
		case e.hasEnded(now):
		case e.Kind == Ban:
			terms.Ban = max(terms.Ban, e.Until-now)
		case e.Kind == Events:
			events, factor, isUnlimited, terms.Unlimited = e.Units, 1, false, false
		case e.Kind == Unlimited:
			terms.Unlimited = true
		case e.Kind == Times:
			factor, terms.Unlimited = e.Factor, isUnlimited
		case e.Kind == Add:
			credit = min(credit+e.Units, algorithms.MaxEvents)
			terms.HasOpenCredit = terms.HasOpenCredit || e.WithWindow
		}
	}
	events = int64(min(float64(events)*factor+0.5, algorithms.MaxEvents))
	terms.Limit = usual.Limit.WithEvents(min(max(1, events)+credit, algorithms.MaxEvents))
	return terms
}

// EndCredits gives a subject's open credits the end of the window that they were made in,
// now that a request has shown its calendar. That end stays, wherever the billing day moves.
func (l *List) EndCredits(subject Subject, calendar *algorithms.Calendar) {
	for _, e := range l.Of(subject) {
		if !e.WithWindow {
			continue
		}
		ended := *e
		ended.At, ended.WithWindow = e.At+1, false
		_, ended.Until = calendar.WindowAt(e.At)
		l.Merge([]*Entry{&ended})
		l.mu.Lock()
		l.unsent = append(l.unsent, &ended)
		l.mu.Unlock()
	}
}

// Of returns a subject's entries that are in force, the oldest first.
func (l *List) Of(subject Subject) []*Entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.inForce(l.bySubject[subject])
}

// OfRange returns the bans of just that range that are in force.
func (l *List) OfRange(network netip.Prefix) []*Entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.inForce(l.byRange[network])
}

func (l *List) inForce(entries []*Entry) []*Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e *Entry) bool { return e.hasEnded(l.clock()) })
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
