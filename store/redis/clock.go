package redis

import (
	"slices"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// A serverClock is a server's time, as of its latest reply.
type serverClock struct {
	time     algorithms.Micros
	seen     time.Time
	injected bool // a test's clock does not follow ours
}

func (c *serverClock) set(now algorithms.Micros) { c.time, c.seen = now, time.Now() }

// cutoffFor is the server's time after which r must not run, or 0. A stalled
// server runs a script when its caller has long left. For most reservations that is
// right, but nobody could refund a pending one, and a right password would
// count as a wrong one. Nor could anybody renew those that a ban would be started for.
func (c *serverClock) cutoffFor(r *request) algorithms.Micros {
	isPending := func(it item) bool { return it.Limit.Reserves == algorithms.Pending }
	judgesPending := (r.op == opReserve || r.op == opJudge) && slices.ContainsFunc(r.items, isPending)
	knowsServerTime := !c.injected && c.time != 0
	if !judgesPending || !knowsServerTime || r.deadline.IsZero() {
		return 0
	}
	span := r.deadline.Sub(c.seen)
	return c.time + algorithms.MicrosOf(span+span/1000) // the two clocks may drift apart
}

// serverTime is about what the script will read, even if this node's clock is days off.
func (l *lane) serverTime() algorithms.Micros {
	switch {
	case l.target.Clock != nil:
		return l.target.Clock()
	case l.clock.time == 0:
		return algorithms.Micros(time.Now().UnixMicro())
	}
	return l.clock.time + algorithms.MicrosOf(time.Since(l.clock.seen))
}
