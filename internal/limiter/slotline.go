package limiter

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddysluice/caddy-sluice/store"
)

// The first of a line asks this often for a slot that another node may have freed, and less
// often as there are more lines.
const (
	quickestSlotPoll = 20 * time.Millisecond
	slowestSlotPoll  = 80 * time.Millisecond
	slotPollPerLine  = 100 * time.Microsecond
)

// A rank orders the requests for one key's slots: the higher limit first, then the earlier arrival.
type rank struct {
	events  int64
	arrival uint64
}

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(other.events, r.events), cmp.Compare(r.arrival, other.arrival))
}

// A place is where one request stands in a line for slots.
type place struct {
	rank
	// calls counts the slots that it has been told of, and has not asked for yet.
	calls int
	wake  *signal
}

// slotLines has a line for each key whose slots requests wait for. As many are called as
// there are free slots: one at a time, a long line would move by one each round trip, and
// never end.
type slotLines struct {
	arrivals atomic.Uint64
	count    atomic.Int64 // spares the lock while there is no line

	mu    sync.Mutex
	byKey map[store.Key][]*place
}

func indexOf(line []*place, r rank) int {
	i, _ := slices.BinarySearchFunc(line, r, (*place).compare)
	return i
}

func (ls *slotLines) join(key store.Key, r rank) *place {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	p, line := &place{rank: r, wake: newSignal()}, ls.byKey[key]
	ls.byKey[key] = slices.Insert(line, indexOf(line, r), p)
	ls.count.Store(int64(len(ls.byKey)))
	return p
}

// leave calls as many as the slots that the request has seen free.
func (ls *slotLines) leave(key store.Key, p *place, free int64) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	line := ls.byKey[key]
	i := indexOf(line, p.rank)
	line = slices.Delete(line, i, i+1)
	if len(line) == 0 {
		delete(ls.byKey, key)
		ls.count.Store(int64(len(ls.byKey)))
		return
	}
	ls.byKey[key] = line
	for _, next := range line[:min(int64(len(line)), free)] {
		next.calls = max(next.calls, 1)
		next.wake.send()
	}
	if i == 0 {
		line[0].wake.send()
	}
}

// freed calls the first who has not been called.
func (ls *slotLines) freed(key store.Key) {
	if ls.count.Load() == 0 {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if line := ls.byKey[key]; len(line) > 0 {
		next := line[max(0, slices.IndexFunc(line, func(p *place) bool { return p.calls == 0 }))]
		next.calls++
		next.wake.send()
	}
}

// rerank moves a place if its limit has changed, and says how it stands.
func (ls *slotLines) rerank(key store.Key, p *place, r rank) (isCalled, isFirst bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	line := ls.byKey[key]
	if r != p.rank {
		i := indexOf(line, p.rank)
		line = slices.Delete(line, i, i+1)
		p.rank = r
		line = slices.Insert(line, indexOf(line, r), p)
		ls.byKey[key] = line
		line[0].wake.send()
	}
	return p.calls > 0, line[0] == p
}

func (ls *slotLines) signalAll() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, line := range ls.byKey {
		for _, p := range line {
			p.wake.send()
		}
	}
}

// missed notes that a call has brought no slot.
func (ls *slotLines) missed(p *place) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	p.calls--
	if p.calls > 0 {
		p.wake.send()
	}
}

// hasAhead reports whether any request in a key's line goes before a rank.
func (ls *slotLines) hasAhead(key store.Key, r rank) bool {
	if ls.count.Load() == 0 {
		return false
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return indexOf(ls.byKey[key], r) > 0
}

func (ls *slotLines) pollInterval() time.Duration {
	return min(max(quickestSlotPoll, time.Duration(ls.count.Load())*slotPollPerLine), slowestSlotPoll)
}
