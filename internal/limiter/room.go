package limiter

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/store"
)

// DefaultCapacity is a Room's until SetCapacity says otherwise.
const DefaultCapacity = 10_000

// A Room caps the requests that a process holds at once.
type Room struct {
	waiting, capacity atomic.Int64

	mu    sync.Mutex
	lines map[store.Key]*list.List // of *place

	closed chan struct{}
	// Close turns away all who wait, now and later.
	Close func()
}

// NewRoom returns an empty room.
func NewRoom() *Room {
	r := &Room{lines: map[store.Key]*list.List{}, closed: make(chan struct{})}
	r.Close = sync.OnceFunc(func() { close(r.closed) })
	r.SetCapacity(DefaultCapacity)
	return r
}

// SetCapacity applies to those who come later.
func (r *Room) SetCapacity(n int) { r.capacity.Store(int64(n)) }

// Waiting is the number of requests held now.
func (r *Room) Waiting() int64 { return r.waiting.Load() }

func (r *Room) full() bool { return r.waiting.Load() >= r.capacity.Load() }

func (r *Room) enter() bool {
	if r.waiting.Add(1) > r.capacity.Load() {
		r.leave()
		return false
	}
	return true
}

func (r *Room) leave() { r.waiting.Add(-1) }

// A place is in the line for one key. Only the first place is called.
type place struct {
	called chan struct{}
	leave  func()
}

func (r *Room) lineUp(key store.Key) *place {
	r.mu.Lock()
	defer r.mu.Unlock()
	line := r.lines[key]
	if line == nil {
		line = list.New()
		r.lines[key] = line
	}
	p := &place{called: make(chan struct{}, 1)}
	element := line.PushBack(p)
	if line.Len() == 1 {
		callFirst(line) // an outcome may have come since it was told to wait
	}
	p.leave = func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		first := line.Front() == element
		if line.Remove(element); line.Len() == 0 {
			delete(r.lines, key)
		} else if first {
			callFirst(line)
		}
	}
	return p
}

// announce says that an attempt on key has ended.
func (r *Room) announce(key store.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if line := r.lines[key]; line != nil {
		callFirst(line)
	}
}

func callFirst(line *list.List) {
	select {
	case line.Front().Value.(*place).called <- struct{}{}:
	default:
	}
}
