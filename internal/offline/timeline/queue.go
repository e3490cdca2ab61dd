package timeline

import (
	"cmp"
	"time"
)

// An event is what runs at a time. Those of one time run in the order in which they were scheduled.
type event struct {
	at       time.Time
	order    uint64
	run      func()
	index    int
	isQueued bool
}

// A queue is a heap.Interface, with the earliest event first.
type queue []*event

func (q queue) Len() int { return len(q) }

func (q queue) Less(i, j int) bool {
	return cmp.Or(q[i].at.Compare(q[j].at), cmp.Compare(q[i].order, q[j].order)) < 0
}

func (q queue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *queue) Push(item any) {
	e := item.(*event)
	e.index, e.isQueued = len(*q), true
	*q = append(*q, e)
}

func (q *queue) Pop() any {
	e := (*q)[len(*q)-1]
	e.isQueued = false
	*q = (*q)[:len(*q)-1]
	return e
}
