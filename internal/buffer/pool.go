package buffer

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// Pools are all the memory that a process spends on request bodies: 64 MiB. They
// are two, so that bodies which merely wait never keep a key from being read.
type Pools struct{ keys, ahead *pool }

// NewPools returns empty ones.
func NewPools() *Pools { return &Pools{keys: newPool(48 << 20), ahead: newPool(16 << 20)} }

// A pool is a number of bytes, of which one client may hold a quarter.
type pool struct {
	bytes     *semaphore.Weighted
	shareSize int64
	// wanted counts those who wait for the pool itself, not for their own share.
	wanted atomic.Int64

	mu     sync.Mutex
	shares map[netip.Addr]*share
}

type share struct {
	bytes *semaphore.Weighted
	users int
}

func newPool(size int64) *pool {
	return &pool{bytes: semaphore.NewWeighted(size), shareSize: size / 4, shares: map[netip.Addr]*share{}}
}

// reserve waits for room until ctx ends. With one that has ended, it only takes
// what is free.
func (p *pool) reserve(ctx context.Context, client netip.Addr, size int64) (release func(), err error) {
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

func (p *pool) join(client netip.Addr) *share {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shares[client] == nil {
		p.shares[client] = &share{bytes: semaphore.NewWeighted(p.shareSize)}
	}
	p.shares[client].users++
	return p.shares[client]
}

func (p *pool) leave(client netip.Addr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shares[client].users--; p.shares[client].users == 0 {
		delete(p.shares, client)
	}
}
