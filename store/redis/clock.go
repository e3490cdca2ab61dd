package redis

import (
	"slices"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A serverClock is a server's time, as of its latest reply.
type serverClock struct {
	time     algorithms.Micros
	seen     time.Time
	injected bool // a test's clock does not follow ours
}

func (c *serverClock) set(now algorithms.Micros) { c.time, c.seen = now, time.Now() }

// cutoffFor is the server's time after which r must not run, or 0. A stalled
// server runs a script when its caller has long left. For most charges that is
// right, but nobody could refund a provisional one, and a right password would
// count as a wrong one.
func (c *serverClock) cutoffFor(r *request) algorithms.Micros {
	provisional := func(check store.Check) bool { return check.Limit.Provisional }
	if r.op != store.Take || c.injected || c.time == 0 || r.deadline.IsZero() || !slices.ContainsFunc(r.checks, provisional) {
		return 0
	}
	span := r.deadline.Sub(c.seen)
	return c.time + algorithms.MicrosOf(span+span/1000) // the two clocks may drift apart
}
