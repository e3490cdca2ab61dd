package redis

import (
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/store"
)

const (
	failuresToOpen = 3
	probeInterval  = 250 * time.Millisecond
	// resumeTime is how long after an outage other nodes may need to be back too.
	resumeTime = 5 * time.Second
)

// A breaker keeps requests away from a server that has failed a few in a row,
// until a probe succeeds.
type breaker struct {
	target   *target
	address  string
	probeDue *time.Timer
	onOpen   func()

	failures atomic.Int64
	outage   atomic.Pointer[outage]    // nil while requests may go
	closedAt atomic.Pointer[time.Time] // the end of the last outage

	mu      sync.Mutex
	greeted bool
	retired bool
}

type outage struct {
	cause, err error
	since      time.Time
}

func newBreaker(t *target, address string) *breaker {
	b := &breaker{target: t, address: address, probeDue: time.NewTimer(time.Hour), onOpen: func() {}}
	b.probeDue.Stop()
	return b
}

// err is the answer that requests get in place of being sent, if any.
func (b *breaker) err() error {
	if o := b.outage.Load(); o != nil {
		return o.err
	}
	return nil
}

func (b *breaker) cause() error {
	if o := b.outage.Load(); o != nil {
		return o.cause
	}
	return nil
}

func (b *breaker) justClosed() bool {
	at := b.closedAt.Load()
	return at != nil && time.Since(*at) < resumeTime
}

// record counts the outcome of a call that carried some requests.
func (b *breaker) record(err error, requests int) {
	revealsShards := showsShards(err) && !b.target.sharded.Load()
	if err == nil || isRedirection(err) || revealsShards {
		b.failures.Store(0)
		return
	}
	for range requests {
		b.failed(err)
	}
}

func (b *breaker) failed(cause error) {
	if b.failures.Add(1) == failuresToOpen {
		b.open(cause)
	}
}

func (b *breaker) open(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.retired {
		return
	}
	next := &outage{cause: cause, err: store.NotApplied(cause), since: time.Now()}
	if current := b.outage.Load(); current != nil {
		next.since = current.since
	} else {
		b.target.Log().Error("Redis is unavailable", zap.String("address", b.address), zap.Error(cause))
	}
	b.outage.Store(next)
	b.probeDue.Reset(probeInterval)
	b.onOpen()
}

func (b *breaker) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.retired {
		return
	}
	b.failures.Store(0)
	if over := b.outage.Swap(nil); over != nil {
		b.closedAt.Store(new(time.Now()))
		b.target.Log().Info("Redis is back", zap.String("address", b.address), zap.Duration("outage", time.Since(over.since)))
	} else if !b.greeted {
		b.target.Log().Info("connected to Redis", zap.String("address", b.address))
	}
	b.greeted = true
}

// retire opens the breaker for good, without a word.
func (b *breaker) retire() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.retired = true
	b.outage.Store(&outage{cause: errClosed, err: errClosed})
}
