package sluice

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/metrics"
	"github.com/caddysluice/caddy-sluice/store/memory"
)

// App holds what all rate_limit handlers share. It needs no configuration
// unless counts are to be shared through Redis.
type App struct {
	// Where counts are kept. Default: in this process.
	Store *StoreConfig `json:"store,omitempty"`

	// The most keys that this process keeps for each zone. Default: 250000.
	MaxKeys int `json:"max_keys,omitempty"`

	// The most requests that this process holds at once. Default: 10000.
	MaxWaiting int `json:"max_waiting,omitempty"`

	backend *backend
	servers map[*caddyhttp.Server]*serverInfo

	// The admin endpoint is up while handlers still add their zones.
	mu       sync.Mutex
	zones    map[string][]*Zone // every use of each name
	measured map[string]bool    // the zones that have metrics
}

// CaddyModule returns the Caddy module information.
func (*App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: moduleName, New: func() caddy.Module { return new(App) }}
}

// Provision opens the store, or takes it over from the previous config. It does
// not connect, so that Redis cannot fail a load.
func (a *App) Provision(caddy.Context) (err error) {
	a.servers, a.zones, a.measured = map[*caddyhttp.Server]*serverInfo{}, map[string][]*Zone{}, map[string]bool{}
	if err := a.check(); err != nil {
		return err
	}
	if a.backend, err = acquireBackend(a.Store); err != nil {
		return fmt.Errorf("store: %w", err)
	}
	return nil
}

func (a *App) check() error {
	switch {
	case a.MaxKeys < 0:
		return mistake("max_keys", "must be at least 1")
	case a.MaxWaiting < 0:
		return mistake("max_waiting", "must be at least 1")
	case a.Store != nil:
		return within("store", a.Store.check())
	}
	return nil
}

// Start applies the settings of the whole process, which a config that is only
// validated, or fails to load, must not change.
func (a *App) Start() error {
	process().table.SetMaxKeys(cmp.Or(a.MaxKeys, memory.DefaultMaxKeys))
	process().room.SetCapacity(cmp.Or(a.MaxWaiting, limiter.DefaultCapacity))
	if a.backend.redis != nil {
		a.backend.redis.Connect()
	}
	return nil
}

// Stop does nothing: requests may still be running.
func (*App) Stop() error { return nil }

// Cleanup lets go of the store, which stays open if the next config uses it.
func (a *App) Cleanup() error {
	if a.backend == nil {
		return nil
	}
	return a.backend.release()
}

// register makes a zone known to the admin API and, if measured, to Prometheus.
func (a *App) register(ctx caddy.Context, zone *Zone, measured bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if others := a.zones[zone.name]; len(others) > 0 && !others[0].rules.equal(zone.rules) {
		return errTwoLimits("elsewhere")
	}
	a.zones[zone.name] = append(a.zones[zone.name], zone)
	if !measured {
		return nil
	}
	first := len(a.measured) == 0
	a.measured[zone.name] = true
	if !first {
		return nil
	}
	return ctx.GetMetricsRegistry().Register(metrics.Collector{
		Counters: process().counters, TableSize: process().table.Size, Waiting: process().room.Waiting,
		Zones: a.measuredZones, StoreUp: a.backend.up,
	})
}

func (a *App) measuredZones() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Keys(a.measured))
}

var (
	_ caddy.App          = (*App)(nil)
	_ caddy.Provisioner  = (*App)(nil)
	_ caddy.CleanerUpper = (*App)(nil)
)
