package limiter

import (
	"slices"
	"sync"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

const (
	// A failed renewal has three quarters of a slot's time in which to succeed.
	renewInterval = time.Duration(algorithms.SlotTime/4) * time.Microsecond
	renewTick     = 500 * time.Millisecond
	renewBatch    = 32
	// renewersAtOnce fill a round trip, so that a distant store renews all in time.
	renewersAtOnce = 48
)

// A renewer renews the slots and the pending reservations of requests in flight, which
// the store would otherwise take for a dead node's. That also puts back a slot that
// the store lacks, after an outage or a loss of data.
type renewer struct {
	store store.Store
	clock Clock
	// onFreed is told each key of which a slot has been freed.
	onFreed func(store.Key)

	mu       sync.Mutex
	renewals map[*renewal]struct{}

	close func()
}

// A renewal is the receipts of one kind that one request has.
type renewal struct {
	kind     algorithms.Kind
	receipts []store.Receipt
	due      time.Time
}

func newRenewer(s store.Store, clock Clock) *renewer {
	rn := &renewer{store: s, clock: clock, onFreed: func(store.Key) {}, renewals: map[*renewal]struct{}{}}
	rn.close = Every(clock, renewTick, rn.renewDue)
	return rn
}

// add starts to renew the reservations of one kind. It returns nil if there is none.
func (rn *renewer) add(results store.Results, kind algorithms.Kind) *renewal {
	var r *renewal
	for i := range results {
		result := &results[i]
		if !result.Reserved || result.Settled || result.Limit.Reserves != kind {
			continue
		}
		if r == nil {
			r = &renewal{kind: kind, due: rn.clock.Now().Add(renewInterval)}
		}
		if kind == algorithms.Slot && result.Outage != nil {
			r.due = time.Time{} // other nodes should see the slot as soon as they can
		}
		r.receipts = append(r.receipts, result.Receipt())
	}
	if r != nil {
		rn.mu.Lock()
		defer rn.mu.Unlock()
		rn.renewals[r] = struct{}{}
	}
	return r
}

// remove stops renewing r, which may be nil, and frees it if it is slots.
func (rn *renewer) remove(r *renewal) {
	if r == nil {
		return
	}
	rn.mu.Lock()
	delete(rn.renewals, r)
	rn.mu.Unlock()
	rn.freeSlots(r)
}

func (rn *renewer) freeSlots(r *renewal) {
	if r.kind != algorithms.Slot {
		return
	}
	refunds := make([]store.Settlement, len(r.receipts))
	for i, receipt := range r.receipts {
		refunds[i] = receipt.Refund()
	}
	rn.store.Settle(refunds)
	for _, receipt := range r.receipts {
		rn.onFreed(receipt.Key)
	}
}

func (rn *renewer) renewDue() {
	now := rn.clock.Now()
	for round := range slices.Chunk(rn.dueAt(now), renewBatch*renewersAtOnce) {
		var all sync.WaitGroup
		for batch := range slices.Chunk(round, renewBatch) {
			all.Go(func() { rn.renew(batch, now) })
		}
		all.Wait()
	}
}

func (rn *renewer) dueAt(now time.Time) (due []*renewal) {
	rn.mu.Lock()
	defer rn.mu.Unlock()
	for r := range rn.renewals {
		if !r.due.After(now) {
			due = append(due, r)
		}
	}
	return due
}

// renew leaves due what did not reach the store, so that the next tick tries it again.
func (rn *renewer) renew(batch []*renewal, now time.Time) {
	var receipts []store.Receipt
	for _, r := range batch {
		receipts = append(receipts, r.receipts...)
	}
	results := rn.store.Renew(receipts)

	var ended []*renewal
	rn.mu.Lock()
	for _, r := range batch {
		if _, running := rn.renewals[r]; !running {
			ended = append(ended, r)
		} else if !results[:len(r.receipts)].Unanswered() {
			r.due = now.Add(renewInterval)
		}
		results = results[len(r.receipts):]
	}
	rn.mu.Unlock()
	// This renewal may have put back the slots of a request that ended meanwhile.
	for _, r := range ended {
		rn.freeSlots(r)
	}
}
