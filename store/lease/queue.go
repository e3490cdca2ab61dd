package lease

import (
	"slices"
	"sync"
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
	q.records = q.records[n:]
	if len(q.records) == 0 {
		q.records = nil // lets go of the array
	}
	return taken
}

func (q *queue) peek() []*record {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.records)
}
