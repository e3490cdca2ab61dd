package lease

import (
	"container/heap"
	"maps"
	"slices"
	"sync"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// A schedule has a store's leases, by their ids and by when they are to be renewed.
type schedule struct {
	mu     sync.Mutex
	byID   map[int64]*record
	byTime renewalHeap // some are outdated
}

func (s *schedule) hold(id int64, r *record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil {
		s.byID = map[int64]*record{}
	}
	s.byID[id] = r
}

func (s *schedule) release(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byID, id)
}

// forget is for a record that its table has dropped, and that nobody changes any more.
func (s *schedule) forget(r *record) { s.release(r.lease.id) }

func (s *schedule) find(id int64) *record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byID[id]
}

func (s *schedule) all() []*record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.byID))
}

func (s *schedule) size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byID)
}

func (s *schedule) renewAt(at algorithms.Micros, r *record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	heap.Push(&s.byTime, renewal{at, r})
}

func (s *schedule) due(now algorithms.Micros) (records []*record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(records) < batchSize && len(s.byTime) > 0 && s.byTime[0].at <= now {
		records = append(records, heap.Pop(&s.byTime).(renewal).record)
	}
	return records
}

type renewal struct {
	at     algorithms.Micros
	record *record
}

// renewalHeap is a heap.Interface.
type renewalHeap []renewal

func (h *renewalHeap) Len() int           { return len(*h) }
func (h *renewalHeap) Less(i, j int) bool { return (*h)[i].at < (*h)[j].at }
func (h *renewalHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *renewalHeap) Push(x any)         { *h = append(*h, x.(renewal)) }

func (h *renewalHeap) Pop() any {
	last := len(*h) - 1
	popped := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return popped
}
