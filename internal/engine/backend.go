package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/lease"
	"github.com/caddysluice/caddy-sluice/store/pernode"
	"github.com/caddysluice/caddy-sluice/store/redis"
	"github.com/caddysluice/caddy-sluice/store/refusals"
)

// A Backend is an open store, and the limiter that reserves in it. Retire closes it.
type Backend struct {
	*limiter.Waiter
	Store store.Store
	// Redis and Leases are nil if counts are kept in memory.
	Redis   *redis.Store
	Leases  *lease.Store
	Entries *entry.Keeper

	engine   *Engine
	timeout  time.Duration
	started  sync.Once
	replaced chan struct{}
	// stopFollowing closes replaced.
	stopFollowing func()
}

// OpenMemory returns a backend that counts in the engine's table.
func (e *Engine) OpenMemory() *Backend { return e.newBackend(e.Table, func() {}) }

// OpenRedis does not connect yet.
func (e *Engine) OpenRedis(config redis.Config, onFailure lease.Failure) (*Backend, error) {
	config.Clock, config.Steady, config.Crowded = e.storeClock, e.Table.Now, e.Table.Crowded
	config.Log, config.Observe = e.options.Log, e.options.OnRoundTrip
	shared, err := redis.New(config)
	if err != nil {
		return nil, err
	}
	wrapped, leases := e.wrap(shared, lease.Options{OnFailure: onFailure, Timeout: config.Timeout})
	b := e.newBackend(wrapped, func() {
		leases.Close()
		shared.Close()
	})
	b.Redis, b.Leases, b.timeout = shared, leases, config.Timeout
	b.Entries = entry.NewKeeper(e.Entries, shared.Log())
	return b, nil
}

// wrap stacks the wrappers from the inside out. A request meets them in the reverse order.
func (e *Engine) wrap(shared store.Shared, options lease.Options) (store.Store, *lease.Store) {
	options.OnError, options.Sources = e.options.OnStoreError, &e.Sources
	leases := e.node.Open(shared, options)
	return refusals.New(pernode.New(leases, e.Table), e.Table, &e.Sources), leases
}

func (e *Engine) newBackend(s store.Store, closeStore func()) *Backend {
	b := &Backend{Store: s, Entries: entry.NewKeeper(e.Entries, nil), engine: e, replaced: make(chan struct{})}
	b.stopFollowing = sync.OnceFunc(func() { close(b.replaced) })
	b.Waiter = limiter.NewWaiter(limiter.New(s, e.clock, func() {
		b.stopFollowing()
		closeStore()
	}), e.Queue)
	return b
}

// Start connects, and begins the work that no request calls for. A config that is only
// validated, or fails to load, must not do that.
func (b *Backend) Start() {
	if b.Redis != nil {
		b.Redis.Connect()
		b.started.Do(func() {
			b.Leases.Start()
			b.followEntries(b.timeout)
		})
	}
}

// HandBack returns the leases of a backend that no config uses any more. Its last
// requests may keep it open for days.
func (b *Backend) HandBack() {
	b.stopFollowing()
	if b.Leases != nil {
		b.Leases.HandBack()
	}
}

// IsFirst reports whether the caller is the one to reserve a check whose limit is 1. The node's
// copy answers all who come later.
func (b *Backend) IsFirst(check store.Check) bool {
	known := b.engine.Table.Peek([]store.Check{check})
	defer known.Recycle()
	return known[0].Used == 0 && b.Store.Reserve([]store.Check{check})[0].Reserved
}

// Up reports whether all of the store is in use.
func (b *Backend) Up() bool {
	return b.Redis == nil || !slices.ContainsFunc(b.Redis.Health(), func(h redis.Health) bool { return h.Err != nil })
}

// Full reports whether any server of the store is out of memory.
func (b *Backend) Full() bool {
	return b.Redis != nil && slices.ContainsFunc(b.Redis.Health(), func(h redis.Health) bool { return h.Full })
}
