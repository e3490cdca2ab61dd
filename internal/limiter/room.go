package limiter

import (
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/store"
)

// DefaultCapacity is a Room's until SetCapacity says otherwise.
const DefaultCapacity = 10_000

// A key may hold as many seats as are free, so at most half, and an address a
// quarter of those. Shares shrink as the room fills, and it takes dozens of
// addresses to fill it. Each may have this many whatever is free.
const leastShare = 2

// A Room caps the requests that a process holds at once.
type Room struct {
	waiting, capacity atomic.Int64

	mu        sync.Mutex
	byKey     map[store.Key]int64
	byAddress map[netip.Addr]int64
	lines     map[store.Key]*line

	closed chan struct{}
	// Close turns away all who wait, now and later.
	Close func()
}

// NewRoom returns an empty room.
func NewRoom() *Room {
	r := &Room{
		byKey: map[store.Key]int64{}, byAddress: map[netip.Addr]int64{}, lines: map[store.Key]*line{},
		closed: make(chan struct{}),
	}
	r.Close = sync.OnceFunc(func() { close(r.closed) })
	r.SetCapacity(DefaultCapacity)
	return r
}

// SetCapacity applies to those who come later.
func (r *Room) SetCapacity(n int) { r.capacity.Store(int64(n)) }

// Waiting is the number of requests held now.
func (r *Room) Waiting() int64 { return r.waiting.Load() }

// Closed is closed by Close.
func (r *Room) Closed() <-chan struct{} { return r.closed }

// A seat is one held request's part of the room.
type seat struct {
	key     store.Key
	address netip.Addr
}

// crowded is false while every seat is sure to fit, which spares a look at the shares.
func (r *Room) crowded() bool {
	waiting := r.waiting.Load()
	return 5*waiting >= r.capacity.Load()
}

func (r *Room) hasSeat(s seat) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fits(s)
}

func (r *Room) fits(s seat) bool {
	free := r.capacity.Load() - r.waiting.Load()
	return free > 0 && r.byKey[s.key] < max(leastShare, free) && r.byAddress[s.address] < max(leastShare, (free+3)/4)
}

func (r *Room) enter(s seat) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.fits(s) {
		return false
	}
	r.waiting.Add(1)
	r.byKey[s.key]++
	r.byAddress[s.address]++
	return true
}

// Enter takes a seat for a request that is kept for another reason than a limit's
// wait. It returns nil if there is none.
func (r *Room) Enter(key store.Key, address netip.Addr) (leave func()) {
	s := seat{key, address}
	if !r.enter(s) {
		return nil
	}
	return func() { r.leave(s) }
}

func (r *Room) leave(s seat) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting.Add(-1)
	countDown(r.byKey, s.key)
	countDown(r.byAddress, s.address)
}

func countDown[K comparable](counts map[K]int64, key K) {
	if counts[key]--; counts[key] == 0 {
		delete(counts, key)
	}
}
