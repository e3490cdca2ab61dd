package limiter

import (
	"container/list"
	"sync"
	"time"

	"github.com/caddysluice/caddy-sluice/store"
)

// A line is the requests that wait for one thing. Only the first is called, so a
// crowd costs the store no more than one request does. Its owner guards it.
type line struct {
	positions list.List // of *position
	moved     time.Time // when a request last got what it waited for
}

// A position is where one request stands in a line.
type position struct {
	called  *signal
	line    *line
	element *list.Element
}

func (l *line) join() *position {
	p := &position{called: newSignal(), line: l}
	p.element = l.positions.PushBack(p)
	if p.isFirst() {
		l.callFirst() // what it waits for may have come since it was told to wait
	}
	return p
}

func (l *line) isEmpty() bool { return l.positions.Len() == 0 }

func (l *line) callFirst() {
	if !l.isEmpty() {
		l.positions.Front().Value.(*position).called.send()
	}
}

func (p *position) isFirst() bool { return p.line.positions.Front() == p.element }

func (p *position) leave() {
	wasFirst := p.isFirst()
	p.line.positions.Remove(p.element)
	if wasFirst {
		p.line.callFirst()
	}
}

// lines has a line for each key that requests wait to ask again.
type lines struct {
	mu    sync.Mutex
	byKey map[store.Key]*line
}

func (ls *lines) join(key store.Key) *position {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byKey[key] == nil {
		ls.byKey[key] = new(line)
	}
	return ls.byKey[key].join()
}

func (ls *lines) leave(key store.Key, p *position) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	p.leave()
	if p.line.isEmpty() {
		delete(ls.byKey, key)
	}
}

func (ls *lines) noteMove(p *position, now time.Time) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	p.line.moved = now
}

func (ls *lines) lastMove(p *position) time.Time {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return p.line.moved
}

func (ls *lines) callFirst(key store.Key) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if line := ls.byKey[key]; line != nil {
		line.callFirst()
	}
}
