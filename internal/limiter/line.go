package limiter

import (
	"container/list"
	"time"

	"github.com/caddysluice/caddy-sluice/store"
)

// A line is the requests that wait for one thing. Only the first is called, so a
// crowd costs the store no more than one request does. Its owner guards it.
type line struct {
	places list.List // of *place
	moved  time.Time // when a request last got what it waited for
}

type place struct {
	called  chan struct{}
	line    *line
	element *list.Element
}

func (l *line) join() *place {
	p := &place{called: make(chan struct{}, 1), line: l}
	if p.element = l.places.PushBack(p); p.first() {
		l.callFirst() // what it waits for may have come since it was told to wait
	}
	return p
}

func (l *line) empty() bool { return l.places.Len() == 0 }

func (l *line) callFirst() {
	if l.empty() {
		return
	}
	select {
	case l.places.Front().Value.(*place).called <- struct{}{}:
	default:
	}
}

func (p *place) first() bool { return p.line.places.Front() == p.element }

func (p *place) leave() {
	first := p.first()
	if p.line.places.Remove(p.element); first {
		p.line.callFirst()
	}
}

func (r *Room) lineUp(key store.Key) *place {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lines[key] == nil {
		r.lines[key] = new(line)
	}
	return r.lines[key].join()
}

func (r *Room) leaveLine(key store.Key, p *place, served bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if served {
		p.line.moved = time.Now()
	}
	if p.leave(); p.line.empty() {
		delete(r.lines, key)
	}
}

func (r *Room) lastMoved(p *place) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return p.line.moved
}

// announce says that an attempt on key has ended.
func (r *Room) announce(key store.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if line := r.lines[key]; line != nil {
		line.callFirst()
	}
}
