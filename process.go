package sluice

import (
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/metrics"
	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
	"github.com/caddysluice/caddy-sluice/store/memory"
)

// processState outlives every config. The table is both the memory store and
// the mirror of Redis.
type processState struct {
	table    *memory.Store
	room     *limiter.Room
	bodies   *buffer.Pool
	counters *metrics.Counters
}

var process = sync.OnceValue(func() *processState {
	p := &processState{table: memory.New(nil), room: limiter.NewRoom(), bodies: buffer.NewPool(), counters: metrics.New()}
	go p.keepHouse()
	return p
})

func (p *processState) keepHouse() {
	sweep, watch := time.Tick(10*time.Second), time.Tick(200*time.Millisecond)
	for {
		select {
		case <-sweep:
			p.table.Sweep()
		case <-watch:
			// Caddy waits for requests before it exits, and has no hook that
			// reaches those that an earlier config still holds.
			if caddy.Exiting() {
				p.room.Close()
			}
		}
	}
}

// processLog is the current config's log, for what outlives a config.
func processLog() *zap.Logger { return caddy.Log().Named(moduleName) }
