package limiter

import (
	"slices"
	"sync"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

const (
	// A failed renewal has three quarters of a lease in which to succeed.
	renewInterval = time.Duration(algorithms.LeaseTime/4) * time.Microsecond
	renewTick     = 500 * time.Millisecond
	renewBatch    = 32
)

// leases renews the slots and the pending attempts of requests in flight, which
// the store would otherwise take for a dead node's. A renewal also puts back a
// slot that the store lacks, after an outage or a loss of data.
type leases struct {
	store store.Store

	mu   sync.Mutex
	held map[*hold]struct{}

	closing, closed chan struct{}
}

// A hold is either the slots or the pending attempts of one request.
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

// hold starts to renew the charges whose limit is chosen. It returns nil if there is none.
func (l *leases) hold(checks []store.Check, results []store.Result, chosen func(*algorithms.Limit) bool) *hold {
	var h *hold
	for i := range checks {
		if !results[i].Charged || !chosen(checks[i].Limit) {
			continue
		}
		if h == nil {
			h = &hold{due: time.Now().Add(renewInterval)}
		}
		receipt := store.Receipt(checks[i], results[i])
		if !isLeased(receipt.Limit) {
			receipt.Cost = 0 // it is charged already
		} else if results[i].Local && !checks[i].Local {
			h.due = time.Time{} // other nodes should see it as soon as they can
		}
		h.receipts = append(h.receipts, receipt)
	}
	if h != nil {
		l.mu.Lock()
		l.held[h] = struct{}{}
		l.mu.Unlock()
	}
	return h
}

func isLeased(l *algorithms.Limit) bool      { return l.Algorithm.Leased }
func isProvisional(l *algorithms.Limit) bool { return l.Provisional }

// release stops renewing, and frees any slots.
func (l *leases) release(h *hold) {
	if h == nil {
		return
	}
	l.mu.Lock()
	delete(l.held, h)
	l.mu.Unlock()
	l.free(h)
}

func (l *leases) free(h *hold) {
	if isLeased(h.receipts[0].Limit) {
		l.store.Do(store.Refund, h.receipts)
	}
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
	var receipts []store.Check
	var ended []*hold
	for _, h := range batch {
		receipts = append(receipts, h.receipts...)
	}
	results := l.store.Do(store.Restore, receipts)

	l.mu.Lock()
	for _, h := range batch {
		if _, held := l.held[h]; !held {
			ended = append(ended, h) // the renewal may have overtaken the release
		} else if !slices.ContainsFunc(results[:len(h.receipts)], func(r store.Result) bool { return r.Err != nil }) {
			h.due = now.Add(renewInterval)
		}
		results = results[len(h.receipts):]
	}
	l.mu.Unlock()
	for _, h := range ended {
		l.free(h)
	}
}
