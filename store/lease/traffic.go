package lease

import (
	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/table"
)

// This file follows how a key's traffic is spread over the nodes. That says whether a
// lease is worth having, how large, and what the node's share is in an outage.

const (
	millisecond = algorithms.Second / 1000

	// A lease is asked for at the third request that comes within evidenceTime of the one before.
	evidence, evidenceTime = 3, 5 * algorithms.Second
	// A lease is for firstRequests at first, and is of no use for fewer than leastRequests.
	firstRequests, leastRequests = 64, 4
	maxGrowth                    = 16
	soleLife                     = 30 * algorithms.Second
	// generosity keeps an honest client from paying for the noise in a node's share.
	generosity = 1.15
)

// sharedLife is short in a short window, where other nodes' journal would grow long.
func sharedLife(l *algorithms.Limit) algorithms.Micros { return min(algorithms.Second, l.Span()/16) }

func (l *lease) life(limit *algorithms.Limit) algorithms.Micros {
	if l.shared {
		return sharedLife(limit)
	}
	return soleLife
}

// millis is a time as a copy keeps it. It wraps around, so only differences mean anything.
func millis(now algorithms.Micros) uint32 { return uint32(now / millisecond) }

func idleFor(c *table.Copy, now algorithms.Micros) algorithms.Micros {
	return algorithms.Micros(millis(now)-c.SeenAt) * millisecond
}

// evidenceLeft is how long a key's streak still counts. The key is kept that long, even if its usage has lapsed.
func evidenceLeft(c *table.Copy, now algorithms.Micros) algorithms.Micros {
	if c.Own <= 0 {
		return 0
	}
	return evidenceTime - idleFor(c, now)
}

// observe counts the units that this node has spent, and those by which a key has grown
// for any other reason. Either may be negative, after a refund.
func observe(c *table.Copy, l *algorithms.Limit, now algorithms.Micros, own, foreign int64) {
	grown := float32(foreign)
	if own > 0 || foreign > 0 {
		idle := idleFor(c, now)
		memory := min(max(2*l.Window, 20*algorithms.Second), 120*algorithms.Second)
		fade := float32(memory) / float32(memory+idle)
		c.Own, c.Foreign, c.SeenAt = c.Own*fade, c.Foreign*fade, millis(now)
		if idle > memory {
			grown *= fade // most of that is long ago
		}
		if idle > evidenceTime || isSpread(c) && idle > sharedLife(l)/8 {
			c.Streak = 0
		}
	}
	if own > 0 {
		c.Streak = min(c.Streak+1, evidence)
	}
	c.Own, c.Foreign = max(0, c.Own+float32(own)), max(0, c.Foreign+grown)
}

// isSpread reports whether other nodes serve the key too.
func isSpread(c *table.Copy) bool { return c.Foreign > 0.3 && c.Foreign > c.Own/50 }

// noteRecall shows another node's traffic even where that leaves no usage to see.
func noteRecall(c *table.Copy) { c.Foreign = max(c.Foreign, 1, c.Own/10) }

// keepQuiet asks for no lease for a while. It may only be the edge of a window that is in the way.
func keepQuiet(c *table.Copy, l *algorithms.Limit, now algorithms.Micros) {
	span := algorithms.Second
	if l.Algorithm.Aligned {
		span = sharedLife(l)
	}
	c.QuietUntil, c.Streak = millis(now+span), 0
}

// isWorthLeasing judges by the node's copy, which has used units.
func (s *Store) isWorthLeasing(c *table.Copy, check *store.Check, used int64, now algorithms.Micros) bool {
	l := check.Limit
	isQuiet := c.QuietUntil-millis(now)-1 < millis(algorithms.Second)
	hasRoom := (l.Quota()-used)/store.LeasedPart >= leastRequests*check.Cost
	limitAllows := l.Reserves == algorithms.Final && !l.Algorithm.Queues && (!isSpread(c) || l.Quota() >= store.SharedFrom)
	return hasRoom && !isQuiet && limitAllows && !s.stopped.Load() && s.shared.Lends()
}

// nextSize is twice what the lease would spend in its life, at the rate since its last sync.
// The first is at least what the node has lately spent, or a crowd would use it up at once.
func (l *lease) nextSize(c *table.Copy, limit *algorithms.Limit, cost int64, now algorithms.Micros) int64 {
	if l.size == 0 {
		return max(firstRequests*cost, int64(c.Own))
	}
	demand := float64(l.spent) * float64(l.life(limit)) / float64(max(now-l.syncedAt, 1))
	return max(2*leastRequests*cost, int64(min(2*demand, float64(maxGrowth*l.size))))
}

// weight is how many units the fleet is taken to spend in an outage, for each one that
// this node admits.
func (s *Store) weight(c *table.Copy) float64 {
	if !c.HasReply() {
		return float64(max(1, s.Nodes()))
	}
	// With few requests to go by, the extra one gives the client the benefit of the doubt.
	return max(1, float64(c.Own+c.Foreign+1)/float64(c.Own+1)/generosity)
}
