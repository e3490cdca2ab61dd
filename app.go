package sluice

import (
	"fmt"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/audit"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/observe"
	"github.com/caddysluice/caddy-sluice/internal/policy"
)

// App keeps the counts of all rate_limit handlers. It needs no configuration unless
// nodes are to share their counts through Redis.
//
// Counts, bans and waiting requests outlive a reload, and so does the connection to
// Redis while its settings stay the same. Without Redis, those of an hour or more also
// outlive a restart, in Caddy's data directory. Redis cannot fail a load: while it is away,
// each node limits on its own.
type App struct {
	config.AppOptions

	// Clock replaces the time, for a program that provisions the app itself. The apps
	// of later configs take over this one's engine, and so its clock.
	Clock limiter.Clock `json:"-"`

	*nodeState
	backend  *sharedBackend
	zones    *policy.Registry
	exporter *observe.Exporter
	servers  map[*caddyhttp.Server]*server
	warnings *audit.Warnings // nil until there is a server
	// definitions is nil until a zone is used by name.
	definitions   config.Definitions
	shutdownDelay caddy.Duration
	started       sync.Once
}

// CaddyModule returns the Caddy module information.
func (*App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "rate_limit", New: func() caddy.Module { return new(App) }}
}

// Provision takes over the engine from the previous config, and the store if that is
// the same. It does not connect.
func (a *App) Provision(caddy.Context) (err error) {
	// Caddy validates only after provisioning, and a store cannot be opened on bad options.
	if err := a.Validate(); err != nil {
		return err
	}
	a.nodeState = takeOverState(a.Clock)
	a.backend, err = a.acquireBackend(a.Store)
	if err != nil {
		return fmt.Errorf("store: %w", err)
	}
	a.zones, a.servers = new(policy.Registry), map[*caddyhttp.Server]*server{}
	a.exporter = observe.NewExporter(a.counters, a.engine, a.backend.Backend)
	return nil
}

// Validate finds the mistakes that show without the environment.
func (a *App) Validate() error { return a.AppOptions.Validate() }

// Start applies the settings of the whole process, which a config that is only
// validated, or fails to load, must not change.
func (a *App) Start() error {
	a.started.Do(a.start)
	return nil
}

// start may also be called for by a request, since Caddy may start its servers before this app.
func (a *App) start() {
	a.engine.SetCaps(a.MaxKeys, a.MaxWaiting)
	a.exitDelay.Store(int64(a.shutdownDelay))
	a.openState()
	a.backend.Start()
}

// Stop does nothing, since requests may still be running.
func (*App) Stop() error { return nil }

// Cleanup lets go of the store, which stays open if the next config uses it. On exit it saves the state.
func (a *App) Cleanup() error {
	if a.backend == nil {
		return nil
	}
	a.engine.Queue.Revise() // the next config is running by now
	if caddy.Exiting() {
		a.metered.CutOff() // the grace period is over by now
		a.engine.Save()
	}
	return a.releaseBackend(a.backend)
}

// runningZones are a later config's, if that has replaced this one.
func (a *App) runningZones() *policy.Registry {
	if running, err := runningApp(); err == nil {
		return running.zones
	}
	return a.zones
}

// addZones makes a handler's zones known to the admin API and to Prometheus.
func (a *App) addZones(ctx caddy.Context, p *policy.Policy) error {
	for _, zone := range p.Zones {
		if err := a.zones.Add(zone, "elsewhere"); err != nil {
			return err
		}
		if p.Options.DisableMetrics {
			continue
		}
		if err := a.exporter.Add(ctx.GetMetricsRegistry(), &zone.Zone); err != nil {
			return config.InZone(zone.Name, err)
		}
	}
	return nil
}

var (
	_ caddy.App             = (*App)(nil)
	_ caddy.Provisioner     = (*App)(nil)
	_ caddy.Validator       = (*App)(nil)
	_ caddy.CleanerUpper    = (*App)(nil)
	_ caddyfile.Unmarshaler = (*App)(nil)
)
