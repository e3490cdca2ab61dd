package lease

import (
	"container/heap"
	"maps"
	"slices"
	"sync"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// A queue has records that are to be looked at.
type queue struct {
	mu      sync.Mutex
	records []*record
	wake    chan struct{} // may be nil
}

func (q *queue) push(records ...*record) {
	q.mu.Lock()
	q.records = append(q.records, records...)
	q.mu.Unlock()
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// take returns a batch.
func (q *queue) take() []*record {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := min(batchSize, len(q.records))
	taken := q.records[:n:n]
	if q.records = q.records[n:]; len(q.records) == 0 {
		q.records = nil // lets go of the array
	}
	return taken
}

func (q *queue) peek() []*record {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.records)
}

// A schedule has a store's leases, by their ids and by when they are to be renewed.
type schedule struct {
	mu     sync.Mutex
	byID   map[int64]*record
	byTime appointments // some are outdated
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
	heap.Push(&s.byTime, appointment{at, r})
}

func (s *schedule) due(now algorithms.Micros) (records []*record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(records) < batchSize && len(s.byTime) > 0 && s.byTime[0].at <= now {
		records = append(records, heap.Pop(&s.byTime).(appointment).record)
	}
	return records
}

type appointment struct {
	at     algorithms.Micros
	record *record
}

// appointments is a heap.Interface.
type appointments []appointment

func (a *appointments) Len() int           { return len(*a) }
func (a *appointments) Less(i, j int) bool { return (*a)[i].at < (*a)[j].at }
func (a *appointments) Swap(i, j int)      { (*a)[i], (*a)[j] = (*a)[j], (*a)[i] }
func (a *appointments) Push(x any)         { *a = append(*a, x.(appointment)) }

func (a *appointments) Pop() any {
	last := len(*a) - 1
	popped := (*a)[last]
	(*a)[last], *a = appointment{}, (*a)[:last]
	return popped
}
