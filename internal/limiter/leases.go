package limiter

import (
	"slices"
	"sync"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

const (
	// Three renewals can be lost before a lease lapses.
	renewInterval = time.Duration(algorithms.LeaseTime/4) * time.Microsecond
	renewTick     = 500 * time.Millisecond
	renewBatch    = 32
)

// leases renews the slots of requests in flight. A renewal also puts back a slot
// that the store lacks, after an outage or a loss of data.
type leases struct {
	store store.Store

	mu   sync.Mutex
	held map[*hold]struct{}

	closing, closed chan struct{}
}

// A hold is the slots of one request.
type hold struct {
	receipts []store.Check
	due      time.Time
}

func newLeases(s store.Store) *leases {
	l := &leases{store: s, held: map[*hold]struct{}{}, closing: make(chan struct{}), closed: make(chan struct{})}
	go l.run()
	return l
}

func (l *leases) close() {
	close(l.closing)
	<-l.closed
}

// hold returns nil if no slot was taken.
func (l *leases) hold(checks []store.Check, results []store.Result) *hold {
	var h *hold
	for i := range checks {
		if !results[i].Charged || !checks[i].Limit.Algorithm.Leased {
			continue
		}
		if h == nil {
			h = &hold{due: time.Now().Add(renewInterval)}
		}
		h.receipts = append(h.receipts, store.Receipt(checks[i], results[i]))
		if results[i].Local && !checks[i].Local {
			h.due = time.Time{} // other nodes should see it as soon as they can
		}
	}
	if h != nil {
		l.mu.Lock()
		l.held[h] = struct{}{}
		l.mu.Unlock()
	}
	return h
}

func (l *leases) release(h *hold) {
	if h == nil {
		return
	}
	l.mu.Lock()
	delete(l.held, h)
	l.mu.Unlock()
	l.store.Do(store.Refund, h.receipts)
}

func (l *leases) run() {
	defer close(l.closed)
	ticker := time.NewTicker(renewTick)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			for batch := range slices.Chunk(l.dueAt(now), renewBatch) {
				l.renew(batch, now)
			}
		case <-l.closing:
			return
		}
	}
}

func (l *leases) dueAt(now time.Time) (due []*hold) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for h := range l.held {
		if !h.due.After(now) {
			due = append(due, h)
		}
	}
	return due
}

// renew leaves what failed due, for the next tick.
func (l *leases) renew(batch []*hold, now time.Time) {
	var receipts, ended []store.Check
	for _, h := range batch {
		receipts = append(receipts, h.receipts...)
	}
	results := l.store.Do(store.Restore, receipts)

	l.mu.Lock()
	for _, h := range batch {
		if _, held := l.held[h]; !held {
			ended = append(ended, h.receipts...) // the renewal may have overtaken the release
		} else if !slices.ContainsFunc(results[:len(h.receipts)], func(r store.Result) bool { return r.Err != nil }) {
			h.due = now.Add(renewInterval)
		}
		results = results[len(h.receipts):]
	}
	l.mu.Unlock()
	if len(ended) > 0 {
		l.store.Do(store.Refund, ended)
	}
}
