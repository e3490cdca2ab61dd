package limiter

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddysluice/caddy-sluice/store"
)

// spareTime is how long turns that nobody waits for are kept for a retry. The store
// can refund only a bucket's last turn, so with several nodes they would be lost.
const spareTime = 2 * time.Second

// TakesTurn reports whether a check is for a leaky bucket that is enforced.
func TakesTurn(check store.Check) bool { return check.Limit.Algorithm.Queues && !check.Zone.DryRun }

// A turn is a time at which a leaky bucket lets one request go.
type turn struct {
	at     time.Time
	result store.Result
}

// A bucketID groups turns of the same length, which serve any request alike.
type bucketID struct {
	key          store.Key
	cost, events int64
}

func bucketOf(check *store.Check) bucketID {
	return bucketID{check.Key, check.Cost, check.Limit.Events}
}

// A bucket is this node's part of a leaky bucket. Its turns go to its requests in
// order, whoever booked them, so when a client leaves, all behind it move up.
type bucket struct {
	line
	turns       []turn // earliest first, and at least one for each request
	stopRefunds func() // set once it has been idle
}

// dropMissed forgets the turns that passed with nobody there. Used late, they
// would make a burst.
func (b *bucket) dropMissed(now time.Time) {
	for b.isEmpty() && len(b.turns) > 0 && b.turns[0].at.Before(now) {
		b.turns = b.turns[1:]
	}
}

// turns has the buckets in which this node has booked turns.
type turns struct {
	store store.Store
	clock Clock

	count    atomic.Int64 // spares the lock while there is no bucket
	mu       sync.Mutex
	byBucket map[bucketID]*bucket
}

// join adds a request and the turn that it has booked.
func (ts *turns) join(t turn) *position {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.add(t).join()
}

// putBack returns a spare turn that was not used after all.
func (ts *turns) putBack(t turn) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.tidy(bucketOf(&t.result.Check), ts.add(t))
}

func (ts *turns) add(t turn) *bucket {
	id := bucketOf(&t.result.Check)
	b := ts.byBucket[id]
	if b == nil {
		b = new(bucket)
		ts.byBucket[id] = b
		ts.count.Add(1)
	}
	b.dropMissed(ts.clock.Now())
	index, _ := slices.BinarySearchFunc(b.turns, t.at, func(other turn, at time.Time) int { return other.at.Compare(at) })
	b.turns = slices.Insert(b.turns, index, t)
	if index == 0 {
		b.callFirst()
	}
	return b
}

// takeSpares removes, for each check that has one, a turn that no request is waiting
// for. It returns them by the check's index, or nil if there is none.
func (ts *turns) takeSpares(checks []store.Check) (spares map[int]*turn) {
	if ts.count.Load() == 0 {
		return nil
	}
	for i := range checks {
		if !TakesTurn(checks[i]) {
			continue
		}
		if spare := ts.takeSpare(bucketOf(&checks[i])); spare != nil {
			if spares == nil {
				spares = map[int]*turn{}
			}
			spares[i] = spare
		}
	}
	return spares
}

func (ts *turns) takeSpare(id bucketID) *turn {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	b := ts.byBucket[id]
	if b == nil {
		return nil
	}
	b.dropMissed(ts.clock.Now())
	if len(b.turns) <= b.positions.Len() {
		return nil
	}
	spare := b.turns[len(b.turns)-1]
	b.turns = b.turns[:len(b.turns)-1]
	return &spare
}

// next is the turn of the request that has been called.
func (ts *turns) next(id bucketID) time.Time {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.byBucket[id].turns[0].at
}

// leave takes the first turn along if the request has used it.
func (ts *turns) leave(id bucketID, p *position, used bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	b := ts.byBucket[id]
	if used {
		b.turns = b.turns[1:]
	}
	p.leave()
	ts.tidy(id, b)
}

// tidy drops a bucket in which nobody waits: at once, or after spareTime if it has turns.
func (ts *turns) tidy(id bucketID, b *bucket) {
	if !b.isEmpty() {
		return
	}
	if b.stopRefunds != nil {
		b.stopRefunds()
	}
	if len(b.turns) == 0 {
		ts.remove(id)
		return
	}
	b.stopRefunds = ts.clock.At(ts.clock.Now().Add(spareTime), func() { ts.refund(id, b) })
}

func (ts *turns) remove(id bucketID) {
	delete(ts.byBucket, id)
	ts.count.Add(-1)
}

// refund gives an idle bucket's turns back to the store, the last one first.
func (ts *turns) refund(id bucketID, b *bucket) {
	ts.mu.Lock()
	idle := ts.byBucket[id] == b && b.isEmpty()
	if idle {
		b.dropMissed(ts.clock.Now())
		ts.remove(id)
	}
	ts.mu.Unlock()
	if !idle {
		return
	}
	for _, t := range slices.Backward(b.turns) {
		ts.store.Settle([]store.Settlement{t.result.Receipt().Refund()})
	}
}
