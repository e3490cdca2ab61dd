package buffer

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	poolSize = 64 << 20
	// shareSize is generous, since the streams of one HTTP/2 connection arrive
	// together and cannot wait for each other.
	shareSize = 24 << 20
	// aheadSize leaves half of the pool to the bodies that keys are read from.
	aheadSize = poolSize / 2
	// What bodies take beyond MaxSize has a pool of its own, so that prompts keep out no login.
	largePoolSize, largeShareSize = 256 << 20, 64 << 20
)

// A Pool is all the memory that a process spends on request bodies.
type Pool struct {
	bytes, ahead *semaphore.Weighted
	shareSize    int64
	large        *Pool
	// wanted counts those who wait for the pool itself, not for their own share.
	wanted atomic.Int64
	// spare has the arrays of bodies that were cut off. As garbage, those of a flood
	// would double the heap.
	spare sync.Pool

	mu     sync.Mutex
	shares map[netip.Addr]*share
}

type share struct {
	bytes *semaphore.Weighted
	users int
}

// NewPool returns an empty one.
func NewPool() *Pool {
	p := newPool(poolSize, shareSize)
	p.ahead, p.large = semaphore.NewWeighted(aheadSize), newPool(largePoolSize, largeShareSize)
	return p
}

func newPool(size, shareSize int64) *Pool {
	return &Pool{bytes: semaphore.NewWeighted(size), shareSize: shareSize, shares: map[netip.Addr]*share{}}
}

func (p *Pool) array(size int) []byte {
	if size > FreeSize+1 {
		if spare, ok := p.spare.Get().(*[]byte); ok && cap(*spare) == size {
			return (*spare)[:0]
		}
	}
	return make([]byte, 0, size)
}

// reserveAhead takes only what is free at once.
func (p *Pool) reserveAhead(client netip.Addr, size int64) (release func(), err error) {
	if !p.ahead.TryAcquire(size) {
		return nil, errPoolFull
	}
	now, cancel := context.WithCancel(context.Background())
	cancel()
	inPool, err := p.reserve(now, client, size)
	if err != nil {
		p.ahead.Release(size)
		return nil, err
	}
	return func() {
		inPool()
		p.ahead.Release(size)
	}, nil
}

// reserve waits for room until ctx ends.
func (p *Pool) reserve(ctx context.Context, client netip.Addr, size int64) (release func(), err error) {
	own := p.join(client)
	if !own.bytes.TryAcquire(size) && own.bytes.Acquire(ctx, size) != nil {
		p.leave(client)
		return nil, errShareFull
	}
	if !p.bytes.TryAcquire(size) {
		p.wanted.Add(1)
		err = p.bytes.Acquire(ctx, size)
		p.wanted.Add(-1)
	}
	giveUpShare := func() {
		own.bytes.Release(size)
		p.leave(client)
	}
	if err != nil {
		giveUpShare()
		return nil, errPoolFull
	}
	return func() {
		p.bytes.Release(size)
		giveUpShare()
	}, nil
}

func (p *Pool) join(client netip.Addr) *share {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shares[client] == nil {
		p.shares[client] = &share{bytes: semaphore.NewWeighted(p.shareSize)}
	}
	p.shares[client].users++
	return p.shares[client]
}

func (p *Pool) leave(client netip.Addr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shares[client].users--; p.shares[client].users == 0 {
		delete(p.shares, client)
	}
}
