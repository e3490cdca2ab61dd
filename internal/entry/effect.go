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
	// HasOpenCredit is set if a credit waits for EndCredits.
	HasOpenCredit bool
}

// Apply returns the terms that a subject's entries make of its usual ones.
func (l *List) Apply(subject Subject, usual Terms) Terms {
	var space [1]rule
	rules := l.index.rulesOf(target{bytes: subject}, &space)
	if len(rules) == 0 {
		return usual
	}

	terms, now := usual, algorithms.Micros(0)
	events, factor, credit := usual.Limit.Events, 1.0, int64(0)
	startsUnlimited := usual.Unlimited // a factor multiplies this, and not an Unlimited entry
	for _, r := range rules {
		if r.until != 0 && now == 0 {
			now = l.clock() // a contract's limit has no end, and is spared this
		}
		if isPast(r.until, now) {
			continue
		}
		switch kinds[r.kind] {
		case Ban:
			terms.Ban = max(terms.Ban, r.until-now)
		case Events:
			events, factor = r.units, 1
			startsUnlimited, terms.Unlimited = false, false
		case Unlimited:
			terms.Unlimited = true
		case Times:
			factor, terms.Unlimited = r.factor, startsUnlimited
		case Add:
			credit = min(credit+r.units, algorithms.MaxEvents)
			terms.HasOpenCredit = terms.HasOpenCredit || r.withWindow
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
		_, e.Until = calendar.WindowAt(e.At)
		e.At, e.WithWindow = e.At+1, false
		l.Merge([]*Entry{e})
		l.mu.Lock()
		l.unsent = append(l.unsent, e)
		l.mu.Unlock()
	}
}

// Of returns a subject's entries that are in force, the oldest first.
func (l *List) Of(subject Subject) []*Entry { return l.inForce(target{bytes: subject}) }

// OfRange is Of for the bans of just that range.
func (l *List) OfRange(network netip.Prefix) []*Entry { return l.inForce(targetOf(network)) }

func (l *List) inForce(t target) (entries []*Entry) {
	for _, r := range l.index.rulesOf(t, new([1]rule)) {
		if e := l.find(r.id); e != nil && e.isInForce(l.clock()) {
			entries = append(entries, e)
		}
	}
	return entries
}

// BansAddresses is false while no request needs BanLeft.
func (l *List) BansAddresses() bool { return l.index.ranges.Any() }

// BanLeft is how long an address stays out.
func (l *List) BanLeft(address netip.Addr) algorithms.Micros {
	if ban := l.index.longestBan(address); ban.until != 0 {
		return max(0, ban.until-l.clock())
	}
	return 0
}

// BanOf returns the ban that BanLeft goes by, or nil.
func (l *List) BanOf(address netip.Addr) *Entry {
	if ban := l.index.longestBan(address); ban.until > l.clock() {
		return l.find(ban.id)
	}
	return nil
}
