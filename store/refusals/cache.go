package refusals

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// maxAge bounds how long another node's reset goes unnoticed.
const maxAge = algorithms.Second

// A cache has one cell for many keys. A refusal that another pushes out is merely
// asked for again.
type cache [8192]atomic.Pointer[cachedRefusal]

// A cachedRefusal holds only for the same cost, since a higher one has a longer wait.
type cachedRefusal struct {
	key    store.Key
	limit  *algorithms.Limit
	cost   int64
	result algorithms.Result
	// The store judged it at some time between sent and received.
	sent, received, until algorithms.Micros
}

func (c *cache) cell(check *store.Check) *atomic.Pointer[cachedRefusal] {
	return &c[(binary.LittleEndian.Uint64(check.Key[:])+uint64(check.Cost))%uint64(len(c))]
}

func (c *cache) add(r *store.Result, sent, received algorithms.Micros) {
	lasts := min(r.Wait, maxAge)
	if r.Ban > 0 {
		lasts = min(lasts, r.Ban) // the first request after a ban may have to start the next
	}
	c.cell(&r.Check).Store(&cachedRefusal{
		key: r.Key, limit: r.Limit, cost: r.Cost, result: r.Result,
		sent: sent, received: received, until: sent + lasts,
	})
}

func (c *cache) find(check *store.Check, now algorithms.Micros) *cachedRefusal {
	r := c.cell(check).Load()
	isSameCheck := r != nil && r.key == check.Key && r.cost == check.Cost && r.limit.Equal(check.Limit)
	if isSameCheck && r.sent <= now && now < r.until {
		return r
	}
	return nil
}

func (c *cache) clear() {
	for i := range c {
		c[i].Store(nil)
	}
}

func (r *cachedRefusal) resultAt(now algorithms.Micros) algorithms.Result {
	result, passed := r.result, max(0, now-r.received)
	result.Wait -= passed
	result.Reset = max(0, result.Reset-passed)
	result.Ban = max(0, result.Ban-passed)
	return result
}
