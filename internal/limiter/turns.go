package limiter

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddysluice/caddy-sluice/store"
)

// spareTime is how long turns that nobody waits for are kept for a retry. The store
// can take back only a queue's last turn, so with several nodes they would be lost.
const spareTime = 2 * time.Second

// A turn is a time at which a leaky bucket lets one request go.
type turn struct {
	at     time.Time
	check  store.Check
	result store.Result
}

// Turns of the same length serve any request alike.
type queueID struct {
	key          store.Key
	cost, events int64
}

func queueOf(check *store.Check) queueID { return queueID{check.Key, check.Cost, check.Limit.Events} }

// A queue is this node's part of a leaky bucket. Its turns go to its requests in
// order, whoever booked them, so when a client leaves, all behind it move up.
type queue struct {
	line
	turns []turn // earliest first, and at least one for each request
	idle  *time.Timer
}

type queues struct {
	store store.Store
	count atomic.Int64 // spares the lock while there is no queue
	mu    sync.Mutex
	byID  map[queueID]*queue
}

// join adds a request and the turn that it has booked.
func (qs *queues) join(t turn) *place {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.add(t).join()
}

// putBack returns a spare turn that was not used after all.
func (qs *queues) putBack(t turn) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.tidy(queueOf(&t.check), qs.add(t))
}

func (qs *queues) add(t turn) *queue {
	id := queueOf(&t.check)
	q := qs.byID[id]
	if q == nil {
		q = new(queue)
		qs.byID[id] = q
		qs.count.Add(1)
	}
	q.dropMissed()
	at, _ := slices.BinarySearchFunc(q.turns, t.at, func(other turn, at time.Time) int { return other.at.Compare(at) })
	if q.turns = slices.Insert(q.turns, at, t); at == 0 {
		q.callFirst()
	}
	return q
}

// dropMissed forgets the turns that passed with nobody there. Used late, they
// would make a burst.
func (q *queue) dropMissed() {
	for now := time.Now(); q.empty() && len(q.turns) > 0 && q.turns[0].at.Before(now); {
		q.turns = q.turns[1:]
	}
}

// takeSpare removes a turn that no request is waiting for, if there is one.
func (qs *queues) takeSpare(check *store.Check) *turn {
	if qs.count.Load() == 0 {
		return nil
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.byID[queueOf(check)]
	if q == nil {
		return nil
	}
	if q.dropMissed(); len(q.turns) <= q.places.Len() {
		return nil
	}
	spare := q.turns[len(q.turns)-1]
	q.turns = q.turns[:len(q.turns)-1]
	return &spare
}

// next is the turn of the request that has been called.
func (qs *queues) next(id queueID) time.Time {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.byID[id].turns[0].at
}

// leave takes the first turn along if the request has used it.
func (qs *queues) leave(id queueID, p *place, used bool) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.byID[id]
	if used {
		q.turns = q.turns[1:]
	}
	p.leave()
	qs.tidy(id, q)
}

func (qs *queues) tidy(id queueID, q *queue) {
	if !q.empty() {
		return
	}
	if q.idle != nil {
		q.idle.Stop()
	}
	if len(q.turns) == 0 {
		qs.remove(id)
		return
	}
	q.idle = time.AfterFunc(spareTime, func() { qs.giveBack(id, q) })
}

func (qs *queues) remove(id queueID) {
	delete(qs.byID, id)
	qs.count.Add(-1)
}

// giveBack refunds an idle queue's turns, the last one first.
func (qs *queues) giveBack(id queueID, q *queue) {
	qs.mu.Lock()
	idle := qs.byID[id] == q && q.empty()
	if idle {
		q.dropMissed()
		qs.remove(id)
	}
	qs.mu.Unlock()
	if !idle {
		return
	}
	for _, t := range slices.Backward(q.turns) {
		qs.store.Do(store.Refund, []store.Check{store.Receipt(t.check, t.result)})
	}
}
