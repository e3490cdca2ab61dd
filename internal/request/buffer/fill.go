package buffer

import (
	"context"
	"math"
	"time"
)

// A plan says how far a goroutine fills a body, and how it gets room.
type plan struct {
	most int64
	// patience ends the wait for room. Without it, only free room is taken.
	patience context.Context
}

// ReadAhead starts to fill the body, as far as there is room at once.
func (b *Body) ReadAhead() { b.start(plan{most: math.MaxInt64}) }

// ReadAheadForWhole is ReadAhead for a body that Whole could return. The channel is
// closed when that has ended.
func (b *Body) ReadAheadForWhole() <-chan struct{} { return b.start(plan{most: MaxSize}) }

// Unread reports whether reading ahead has stopped short of the end.
func (b *Body) Unread() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.end == nil && b.filled == nil
}

func (b *Body) start(p plan) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.filled != nil {
		return b.filled
	}
	filled := make(chan struct{})
	if b.end != nil || b.started || max(b.declared, int64(len(b.data))) > p.most {
		close(filled)
		return filled
	}
	b.filled, b.noRoom = filled, nil
	b.pace.begin(time.Now())
	go b.fill(p)
	return filled
}

// fill holds the lock except while it waits.
func (b *Body) fill(p plan) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.end == nil && b.noRoom == nil && b.owners > 0 && int64(len(b.data)) <= p.most {
		if len(b.data) == cap(b.data) {
			if b.started && len(b.data) > MaxSize {
				break // the backend is taking it, and Whole has no use for it
			}
			b.noRoom = b.grow(p)
			continue
		}
		free := b.data[len(b.data):cap(b.data)]
		b.mu.Unlock()
		n, err := b.source.Read(free)
		b.mu.Lock()
		b.data = b.data[:len(b.data)+n]
		b.pace.received(n, time.Now())
		b.ended(err)
		b.grown.Broadcast()
	}
	close(b.filled)
	b.filled = nil
	b.grown.Broadcast()
	b.freeIfUnused()
}

// nextSize takes few steps up to MaxSize, since bodies that each hold a part could
// wait for each other. Past it, so does a body that is waited for; otherwise, room
// follows the bytes that really arrive.
func (b *Body) nextSize(p plan) int64 {
	const usual = 128 << 10
	have := int64(len(b.data))
	size := 2 * have
	switch known := b.declared >= have; {
	case have == 0:
		size = FreeSize
	case have <= usual && !known:
		size = usual
	case have <= MaxSize:
		size = MaxSize
	case p.patience != nil && (known || have > 2*MaxSize):
		size = p.most
	}
	if b.declared >= have {
		return min(size, b.declared)
	}
	return size
}

// grow adds a byte beyond the size, for a read to find the end in.
func (b *Body) grow(p plan) error {
	size := b.nextSize(p)
	if size > FreeSize {
		more := size
		if len(b.room) > 0 {
			more -= int64(cap(b.data) - 1)
		}
		b.pace.queued = true
		b.mu.Unlock()
		release, err := b.reserve(p, size, more)
		b.mu.Lock()
		b.pace.begin(time.Now())
		if err != nil {
			return err
		}
		b.room = append(b.room, release)
	}
	b.data = append(b.pool.array(int(size+1)), b.data...)
	return nil
}

func (b *Body) reserve(p plan, size, more int64) (release func(), err error) {
	if p.patience == nil {
		return b.pool.reserveAhead(b.client, more)
	}
	return b.poolFor(size).reserve(p.patience, b.client, more)
}

// poolFor returns the pool in which a body that is waited for grows to a size.
func (b *Body) poolFor(size int64) *Pool {
	if size > MaxSize {
		return b.pool.large
	}
	return b.pool
}

func (b *Body) ended(err error) {
	if b.end = err; err != nil && b.onEnd != nil {
		b.onEnd()
	}
}
