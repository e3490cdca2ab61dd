package engine

import (
	"slices"

	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/debts"
	"github.com/caddysluice/caddy-sluice/store/mirror"
	"github.com/caddysluice/caddy-sluice/store/pernode"
	"github.com/caddysluice/caddy-sluice/store/redis"
	"github.com/caddysluice/caddy-sluice/store/refusals"
)

// A Backend is an open store, and the limiter that reserves in it. Retire closes it.
type Backend struct {
	*limiter.Waiter
	Store store.Store
	// Redis is nil if counts are kept in memory.
	Redis *redis.Store
}

// OpenMemory returns a backend that counts in the engine's table.
func (e *Engine) OpenMemory() *Backend { return e.newBackend(e.Table, nil, func() {}) }

// OpenRedis does not connect yet. With deny, a request that Redis fails is not decided here.
func (e *Engine) OpenRedis(config redis.Config, deny bool) (*Backend, error) {
	config.Clock, config.Log, config.Observe = e.storeClock, e.options.Log, e.options.OnRoundTrip
	shared, err := redis.New(config)
	if err != nil {
		return nil, err
	}
	wrapped, closeWrappers := e.wrap(shared, deny)
	return e.newBackend(wrapped, shared, func() {
		closeWrappers()
		shared.Close()
	}), nil
}

// wrap stacks the wrappers from the inside out. A request meets them in the reverse order.
func (e *Engine) wrap(shared store.Recorder, deny bool) (wrapped store.Store, closeWrappers func()) {
	paying := debts.New(shared, e.Table, &e.ledger)
	mirrored := mirror.New(paying, e.Table, mirror.Options{Deny: deny, OnError: e.options.OnStoreError})
	routed := pernode.New(mirrored, e.Table)
	return refusals.New(routed, e.Table), paying.Close
}

func (e *Engine) newBackend(s store.Store, shared *redis.Store, closeStore func()) *Backend {
	return &Backend{Waiter: limiter.NewWaiter(limiter.New(s, e.clock, closeStore), e.Queue), Store: s, Redis: shared}
}

// Up reports whether all of the store is in use.
func (b *Backend) Up() bool {
	return b.Redis == nil || !slices.ContainsFunc(b.Redis.Health(), func(h redis.Health) bool { return h.Err != nil })
}
