package redis

import (
	"errors"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

var probeLimit = &algorithms.Limit{Algorithm: algorithms.FixedWindow, Events: algorithms.MaxEvents, Window: algorithms.Second}

func (l *lane) probeChecks() []store.Check {
	return []store.Check{{Key: l.probeKey(), Limit: probeLimit, Claim: algorithms.Claim{Cost: 1}}}
}

// probe writes a key and removes it: a server that is read-only or out of memory
// still answers PING. The first round trip may include a login, so only the
// second has to be in time.
func (l *lane) probe() {
	checks := l.probeChecks()
	var took time.Duration
	for _, op := range []store.Op{store.Take, store.Reset} {
		c, began := new(call), time.Now()
		c.add(newRequest(op, checks))
		err := errors.Join(l.send([]*call{c})[0], c.requests[0].results[0].Err)
		if _, _, redirected := redirection(err); err != nil && !redirected {
			l.breaker.open(err)
			return
		}
		took = time.Since(began)
	}
	if took > l.target.Timeout {
		l.breaker.open(errTimeout)
		return
	}
	l.breaker.close()
}

// verify finds a failure that no request has met yet. Unlike probe, it may be
// called from any goroutine.
func (l *lane) verify() {
	for range failuresToOpen {
		r, deadline := newRequest(store.Peek, l.probeChecks()), l.target.deadline()
		l.submit(r, deadline)
		if l.await(r, deadline)[0].Err == nil {
			return
		}
	}
}
