// Package engine assembles what decides requests: the table, the wait queue, and the
// stores with their limiters. It needs no Caddy, and runs on any clock.
package engine

import (
	"cmp"
	"time"

	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/statefile"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/lease"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/table"
)

const (
	sweepInterval = 10 * time.Second
	// saveInterval is about what a crash loses.
	saveInterval = 15 * time.Second
	// entrySaveInterval is how soon an entry from Redis would outlast a crash during an outage.
	entrySaveInterval = 2 * time.Second
)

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
	// Entries stay when the store changes, and are then written to the new one.
	Entries *entry.List
	// State saves nothing until it is opened.
	State *statefile.File
	// Sources counts for all backends.
	Sources store.Sources

	options    Options
	clock      limiter.Clock
	storeClock store.Clock // nil unless a clock was given
	node       *lease.Node
	stopUpkeep []func()
}

// New returns an engine that must be closed.
func New(options Options) *Engine {
	if options.Log == nil {
		options.Log = zap.NewNop
	}
	e := &Engine{
		Queue: limiter.NewWaitQueue(), options: options,
		clock: cmp.Or[limiter.Clock](options.Clock, limiter.SystemClock{}),
	}
	now := func() algorithms.Micros { return algorithms.Micros(e.clock.Now().UnixMicro()) }
	if options.Clock != nil {
		e.storeClock = now
	}
	e.Table = memory.New(e.storeClock)
	e.node = lease.NewNode(e.Table.Table)
	e.Entries = entry.NewList(now, e.Queue.Revise)
	e.State = statefile.New(e.Table.Table, e.Entries, options.Log)
	// A scheduler's days pass in a moment. Whoever runs it has nothing to save, and knows when to sweep.
	if !limiter.IsScheduler(e.clock) {
		e.startUpkeep()
	}
	return e
}

func (e *Engine) startUpkeep() {
	e.stopUpkeep = []func(){
		limiter.Every(e.clock, sweepInterval, func() {
			e.Table.Sweep()
			e.Entries.Sweep()
		}),
		limiter.Every(e.clock, saveInterval, e.Save),
		limiter.Every(e.clock, entrySaveInterval, func() {
			if e.State.LacksEntries() {
				e.Save()
			}
		}),
	}
}

// SetCaps bounds the keys of each zone and the requests that wait. 0 stands for the default.
func (e *Engine) SetCaps(maxKeys, maxWaiting int) {
	e.Table.SetMaxKeys(cmp.Or(maxKeys, table.DefaultMaxKeys))
	e.Queue.SetCapacity(cmp.Or(maxWaiting, limiter.DefaultCapacity))
}

// LogUnsent says what Redis has missed, if anything. It is for a process that exits.
func (e *Engine) LogUnsent() {
	if unsent := e.node.Unsent(); unsent.Keys > 0 {
		e.options.Log().Warn("exiting before Redis has been told all that was counted here", zap.Int64("keys", unsent.Keys),
			zap.Int64("units", unsent.Units), zap.Int64("settlements", unsent.Settlements), zap.Int64("bans", unsent.Bans))
	}
}

// Save writes the state to disk, and logs a failure.
func (e *Engine) Save() { _ = e.State.Save() }

// Close turns away the requests that wait, stops the sweeping, and saves the state. Each
// backend is retired by itself.
func (e *Engine) Close() {
	e.Queue.Close()
	for _, stop := range e.stopUpkeep {
		stop()
	}
	e.Save()
}
