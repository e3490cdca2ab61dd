package sluice

import (
	"maps"
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

type statusReport struct {
	Store   storeReport  `json:"store"`
	Waiting int64        `json:"waiting"`
	Zones   []zoneReport `json:"zones"`
}

type storeReport struct {
	Type    string         `json:"type"`
	Up      bool           `json:"up"`
	Sharded bool           `json:"sharded,omitempty"`
	Servers []serverReport `json:"servers,omitempty"`
}

type serverReport struct {
	Address string `json:"address"`
	Up      bool   `json:"up"`
	Error   string `json:"error,omitempty"`
	Warning string `json:"warning,omitempty"`
}

type zoneReport struct {
	Name      string           `json:"name"`
	Algorithm string           `json:"algorithm"`
	Events    int64            `json:"events"`
	Window    float64          `json:"window,omitempty"` // seconds
	Burst     int64            `json:"burst,omitempty"`
	Roles     []string         `json:"roles,omitempty"`
	Store     string           `json:"store"`
	DryRun    bool             `json:"dry_run"`
	Keys      int64            `json:"keys"`
	Evictions int64            `json:"evictions"`
	Totals    map[string]int64 `json:"totals"`
}

// storeName says where a zone's counts are kept.
func (a *App) storeName(local bool) string {
	if local || a.backend.redis == nil {
		return memoryStore
	}
	return "redis"
}

func (a *App) zoneNames() []string { return slices.Sorted(maps.Keys(a.zones)) }

func (a *App) status() statusReport {
	report := statusReport{Store: storeReport{Type: a.storeName(false)}, Waiting: process().room.Waiting(), Zones: []zoneReport{}}
	if redis := a.backend.redis; redis != nil {
		redis.Probe()
		report.Store.Sharded = redis.Sharded()
		for _, health := range redis.Health() {
			server := serverReport{Address: health.Address, Up: health.Err == nil, Warning: health.Warning}
			if health.Err != nil {
				server.Error = health.Err.Error()
			}
			report.Store.Servers = append(report.Store.Servers, server)
		}
	}
	report.Store.Up = a.backend.up()

	for _, name := range a.zoneNames() {
		zone := a.zones[name][0]
		limit := zone.rules.base
		keys, evictions := process().table.Size(name)
		report.Zones = append(report.Zones, zoneReport{
			Name: name, Algorithm: limit.Algorithm.Name, Events: limit.Events, Burst: limit.Burst,
			Window: float64(limit.Window) / float64(algorithms.Second), Roles: slices.Sorted(maps.Keys(zone.rules.roles)),
			Store: a.storeName(zone.rules.local), DryRun: zone.rules.dry, Keys: keys, Evictions: evictions, Totals: zone.tally.Totals(),
		})
	}
	return report
}
