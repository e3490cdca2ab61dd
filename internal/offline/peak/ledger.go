// Package peak follows the clients of one zone through a log. A client's peak is the least
// events that would have left it untouched. Only live clients are kept in full, so memory
// does not grow with the log.
package peak

import (
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// longWindow is one that may well hold all of a log.
const longWindow = 3600 * algorithms.Second

// A Ledger has the clients of one zone. The zero value is empty.
type Ledger struct {
	// Exact makes exact even the peaks that are above a limit with a long window. They then
	// take memory for each request in the window, and not only for those that it admits.
	Exact  bool
	Groups []*Group

	live map[store.Key]*Client
	hits
}

// A Group is the clients that have one limit.
type Group struct {
	// Role is empty for the zone's own limit.
	Role  string
	Limit *algorithms.Limit
	// KeepsBurst is set if a token bucket's size does not follow its events.
	KeepsBurst bool

	peaks   sample
	highest int64
}

// A Client is one key that is live.
type Client struct {
	load  algorithms.Load
	limit *algorithms.Limit
	// peaks has one for each group that it has been in, and mostly fits in first.
	peaks []groupPeak
	first [1]groupPeak
	// running counts its requests that have yet to end.
	running int
}

type groupPeak struct {
	group  *Group
	events int64
}

// Ask notes that a request has come, for which there would have to be room. Spend must follow.
func (l *Ledger) Ask(g *Group, check *store.Check, now algorithms.Micros) *Client {
	c := l.live[check.Key]
	if c == nil {
		if l.live == nil {
			l.live = map[store.Key]*Client{}
		}
		c = new(Client)
		c.peaks = c.first[:0]
		l.live[check.Key] = c
	}
	i := slices.IndexFunc(c.peaks, func(p groupPeak) bool { return p.group == g })
	if i < 0 {
		i = len(c.peaks)
		c.peaks = append(c.peaks, groupPeak{group: g})
	}
	c.limit = check.Limit
	c.peaks[i].events = max(c.peaks[i].events, c.load.Needs(check.Limit, now, check.Cost, g.KeepsBurst))
	return c
}

// Spend adds units to a client's load. Unless the ledger is exact, a client that is over a long limit
// spends at the start of a grain, so that its requests share entries.
func (l *Ledger) Spend(c *Client, now algorithms.Micros, units int64, ticket algorithms.Ticket) algorithms.Ticket {
	limit, peak := c.limit, c.lowestPeak()
	hasLongLog := limit.Algorithm.LogsTimes && limit.Window > longWindow
	if !l.Exact && hasLongLog && peak > limit.Capacity() {
		now -= now % limit.Grain()
	}
	return c.load.Spend(limit, now, units, peak, ticket)
}

// Keep holds a client live until Release, for a request that will spend as it ends.
func (c *Client) Keep() { c.running++ }

// Release undoes Keep.
func (c *Client) Release() { c.running-- }

func (c *Client) lowestPeak() int64 {
	lowest := c.peaks[0].events
	for _, p := range c.peaks[1:] {
		lowest = min(lowest, p.events)
	}
	return lowest
}

// Live is the number of clients that are kept in full.
func (l *Ledger) Live() int { return len(l.live) }

// Sweep keeps only the peaks of the clients that have gone idle.
func (l *Ledger) Sweep(now algorithms.Micros) {
	for key, c := range l.live {
		if c.running == 0 && c.load.IsIdle(c.limit, now, c.lowestPeak()) {
			l.retire(key, c)
		}
	}
}

// Close must come before any figure is asked for.
func (l *Ledger) Close() {
	for key, c := range l.live {
		l.retire(key, c)
	}
}

func (l *Ledger) retire(key store.Key, c *Client) {
	for _, p := range c.peaks {
		p.group.peaks.raise(hashOf(key), p.events)
		p.group.highest = max(p.group.highest, p.events)
		l.notePeak(key, p.events)
	}
	delete(l.live, key)
}

// Clients counts them. If isExact is false, this and other counts of clients are from a sample.
func (l *Ledger) Clients() (count int64, isExact bool) {
	var all sample
	for _, g := range l.Groups {
		all.merge(&g.peaks)
	}
	return all.count(), all.halvings == 0
}
