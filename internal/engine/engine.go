// Package engine assembles what decides requests: the table, the wait queue, and the
// stores with their limiters. It needs no Caddy, and runs on any clock.
package engine

import (
	"cmp"
	"time"

	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/lease"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/table"
)

const sweepInterval = 10 * time.Second

// Options are all optional.
type Options struct {
	// Clock replaces both the system's clock and Redis's. Timeouts stay real.
	Clock limiter.Clock
	// Log is asked for each line, since an engine outlives any one config's logger.
	Log func() *zap.Logger
	// OnStoreError is called for each call that Redis fails.
	OnStoreError func()
	// OnRoundTrip is told how long each round trip to Redis took.
	OnRoundTrip func(time.Duration)
}

// An Engine is one node's counts and waiting requests. Its backends come and go with
// the config, and all of them share these.
type Engine struct {
	// Table is both the memory store and the node's copy of Redis.
	Table *memory.Store
	Queue *limiter.WaitQueue
	// Sources counts for all backends.
	Sources store.Sources

	options    Options
	clock      limiter.Clock
	storeClock store.Clock // nil unless a clock was given
	node       *lease.Node
	closed     chan struct{}
}

// New returns an engine that must be closed.
func New(options Options) *Engine {
	e := &Engine{
		Queue: limiter.NewWaitQueue(), options: options,
		clock: cmp.Or[limiter.Clock](options.Clock, limiter.SystemClock{}), closed: make(chan struct{}),
	}
	if options.Clock != nil {
		e.storeClock = func() algorithms.Micros { return algorithms.Micros(options.Clock.Now().UnixMicro()) }
	}
	e.Table = memory.New(e.storeClock)
	e.node = lease.NewNode(e.Table.Table)
	go limiter.Every(e.clock, sweepInterval, e.closed, e.Table.Sweep)
	return e
}

// SetCaps bounds the keys of each zone and the requests that wait. 0 stands for the default.
func (e *Engine) SetCaps(maxKeys, maxWaiting int) {
	e.Table.SetMaxKeys(cmp.Or(maxKeys, table.DefaultMaxKeys))
	e.Queue.SetCapacity(cmp.Or(maxWaiting, limiter.DefaultCapacity))
}

// LogUnsent says what Redis has missed, if anything. It is for a process that exits.
func (e *Engine) LogUnsent() {
	if unsent := e.node.Unsent(); unsent.Keys > 0 && e.options.Log != nil {
		e.options.Log().Warn("exiting before Redis has been told all that was counted here", zap.Int64("keys", unsent.Keys),
			zap.Int64("units", unsent.Units), zap.Int64("settlements", unsent.Settlements), zap.Int64("bans", unsent.Bans))
	}
}

// Close turns away the requests that wait, and stops the sweeping. Each backend is
// retired by itself.
func (e *Engine) Close() {
	e.Queue.Close()
	close(e.closed)
}
