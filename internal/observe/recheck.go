package observe

import (
	"sync"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/store"
)

// quietTime is longer than a node may be behind on what others have spent.
const quietTime = 1200 * time.Millisecond

// rechecks has the keys whose usage was last seen too low, under a lease that they share.
// If such a client stops, no later request shows that it has reached a threshold.
type rechecks struct {
	mu    sync.Mutex
	byKey map[store.Key]*recheck
}

type recheck struct {
	origin policy.Origin
	check  store.Check
	due    time.Time
}

func (ob *Observer) recheckLater(at time.Time, answer decide.Answer) {
	rs := &ob.rechecks
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.byKey[answer.Result.Key]
	if r == nil {
		r = &recheck{origin: policy.Origin{Zone: answer.Zone, Name: answer.Name.Short()}}
		rs.byKey[answer.Result.Key] = r
		ob.backend.At(at.Add(quietTime), func() { ob.recheck(r) })
	}
	r.check, r.due = answer.Result.Check, at.Add(quietTime)
}

func (ob *Observer) recheck(r *recheck) {
	rs, now := &ob.rechecks, ob.backend.Now()
	rs.mu.Lock()
	isQuiet := !now.Before(r.due)
	if isQuiet {
		delete(rs.byKey, r.check.Key)
	} else {
		ob.backend.At(r.due, func() { ob.recheck(r) })
	}
	rs.mu.Unlock()
	if isQuiet {
		ob.reportThresholds(now, decide.Answer{Origin: &r.origin, Result: &ob.backend.Peek([]store.Check{r.check})[0]})
	}
}
