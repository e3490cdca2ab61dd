package limiter

import (
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/store"
)

// DefaultCapacity is how many requests may wait, until SetCapacity says otherwise.
const DefaultCapacity = 10_000

// leastShare is how many requests a key or an address may have waiting, however
// little of the queue is free.
const leastShare = 2

// A WaitQueue caps the requests that wait in one process.
//
// A key may have as many waiting as there is space left, so at most half of all, and an
// address a quarter of that. Shares shrink as the queue fills, and it takes dozens of
// addresses to fill it.
type WaitQueue struct {
	waiting, capacity atomic.Int64

	mu        sync.Mutex
	byKey     map[store.Key]int64
	byAddress map[netip.Addr]int64

	lines lines
	slots slotLines

	closeOnce sync.Once
	closed    chan struct{}
}

// NewWaitQueue returns an empty queue.
func NewWaitQueue() *WaitQueue {
	q := &WaitQueue{
		byKey: map[store.Key]int64{}, byAddress: map[netip.Addr]int64{},
		lines: lines{byKey: map[store.Key]*line{}}, slots: slotLines{byKey: map[store.Key][]*place{}}, closed: make(chan struct{}),
	}
	q.SetCapacity(DefaultCapacity)
	return q
}

// SetCapacity applies to the requests that come later.
func (q *WaitQueue) SetCapacity(n int) { q.capacity.Store(int64(n)) }

// Capacity is the most requests that may wait.
func (q *WaitQueue) Capacity() int64 { return q.capacity.Load() }

// Len is the number of requests that wait now.
func (q *WaitQueue) Len() int64 { return q.waiting.Load() }

// Revise has all who wait for a slot look at their limits again.
func (q *WaitQueue) Revise() { q.slots.signalAll() }

// Close turns away all who wait, now and later.
func (q *WaitQueue) Close() { q.closeOnce.Do(func() { close(q.closed) }) }

// Closed is closed by Close.
func (q *WaitQueue) Closed() <-chan struct{} { return q.closed }

// Enter counts one more request for a key and an address. It returns nil if either
// has had its share.
func (q *WaitQueue) Enter(key store.Key, address netip.Addr) (leave func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.isWithinShares(key, address) {
		return nil
	}
	q.waiting.Add(1)
	q.byKey[key]++
	q.byAddress[address]++
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.waiting.Add(-1)
		countDown(q.byKey, key)
		countDown(q.byAddress, address)
	}
}

// isCrowded is false while every request is sure to fit, which spares a look at the shares.
func (q *WaitQueue) isCrowded() bool { return 5*q.waiting.Load() >= q.capacity.Load() }

func (q *WaitQueue) hasSpaceFor(key store.Key, address netip.Addr) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.isWithinShares(key, address)
}

func (q *WaitQueue) isWithinShares(key store.Key, address netip.Addr) bool {
	free := q.capacity.Load() - q.waiting.Load()
	return free > 0 && q.byKey[key] < max(leastShare, free) && q.byAddress[address] < max(leastShare, (free+3)/4)
}

func countDown[K comparable](counts map[K]int64, key K) {
	counts[key]--
	if counts[key] == 0 {
		delete(counts, key)
	}
}
