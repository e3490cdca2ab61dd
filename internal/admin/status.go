package admin

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
)

type statusReport struct {
	Store   storeReport `json:"store"`
	Waiting int64       `json:"waiting"`
	// Entries counts the bans and overrides. EntriesError is why they may be out of date.
	Entries      int    `json:"entries"`
	EntriesError string `json:"entries_error,omitempty"`
	// StateError is why the state cannot be saved.
	StateError string       `json:"state_error,omitempty"`
	Zones      []zoneReport `json:"zones"`
}

type storeReport struct {
	Type    string         `json:"type"`
	Up      bool           `json:"up"`
	Sharded bool           `json:"sharded,omitempty"`
	Servers []serverReport `json:"servers,omitempty"`
	// Decisions counts by source, as the metric does.
	Decisions map[string]int64 `json:"decisions,omitempty"`
	Leases    int              `json:"leases,omitempty"`
	// Nodes is how many are alive, under on_failure split.
	Nodes int64 `json:"nodes,omitempty"`
}

type serverReport struct {
	Address string `json:"address"`
	Up      bool   `json:"up"`
	Error   string `json:"error,omitempty"`
	Warning string `json:"warning,omitempty"`
	Full    bool   `json:"full,omitempty"`
	// NoLeases is why the server lends nothing.
	NoLeases string `json:"no_leases,omitempty"`
}

type zoneReport struct {
	Name       string                  `json:"name"`
	Algorithm  string                  `json:"algorithm"`
	Events     json.Number             `json:"events"`
	Unit       config.Unit             `json:"unit,omitempty"`
	Window     float64                 `json:"window,omitempty"` // seconds
	Calendar   algorithms.CalendarUnit `json:"calendar,omitempty"`
	TimeZone   string                  `json:"time_zone,omitempty"`
	Burst      json.Number             `json:"burst,omitempty"`
	Roles      []string                `json:"roles,omitempty"`
	Store      string                  `json:"store"`
	DryRun     bool                    `json:"dry_run"`
	Keys       int64                   `json:"keys"`
	Evictions  int64                   `json:"evictions"`
	CrowdedOut bool                    `json:"crowded_out,omitempty"`
	Totals     map[string]int64        `json:"totals"`
}

// storeName says where a zone's counts are kept.
func (n *Node) storeName(perNode bool) string {
	if perNode || n.Backend.Redis == nil {
		return config.Memory
	}
	return "redis"
}

func (n *Node) status() statusReport {
	report := statusReport{Store: storeReport{Type: n.storeName(false)}, Waiting: n.Engine.Queue.Len(), Zones: []zoneReport{}}
	if redis := n.Backend.Redis; redis != nil {
		redis.Probe()
		report.Store.Sharded, report.Store.Decisions = redis.Sharded(), n.Engine.Sources.Totals()
		report.Store.Leases, report.Store.Nodes = n.Backend.Leases.Leases(), n.Backend.Leases.Nodes()
		for _, health := range redis.Health() {
			server := serverReport{Address: health.Address, Up: health.Err == nil, Warning: health.Warning, Full: health.Full, NoLeases: health.NoLeases}
			if health.Err != nil {
				server.Error = health.Err.Error()
			}
			report.Store.Servers = append(report.Store.Servers, server)
		}
	}
	if err := n.Backend.Entries.Sync(); err != nil {
		report.EntriesError = err.Error()
	}
	if err := n.Engine.State.Failure(); err != nil {
		report.StateError = err.Error()
	}
	n.Engine.Entries.Sweep()
	report.Store.Up, report.Entries = n.Backend.Up(), n.Engine.Entries.Len()

	full := n.Backend.Full()
	for _, name := range n.Zones.Names() {
		zone := n.Zones.Uses(name)[0]
		limit := zone.Limit
		keys, evictions := n.Engine.Table.Size(name)
		report.Zones = append(report.Zones, zoneReport{
			Name: name, Algorithm: limit.Algorithm.Name, Events: zone.Unit.Number(limit.Events), Unit: zone.Unit,
			Window: float64(limit.Window) / float64(algorithms.Second), Roles: slices.Sorted(maps.Keys(zone.Roles)),
			Store: n.storeName(zone.PerNode), DryRun: zone.DryRun, Keys: keys, Evictions: evictions, Totals: n.Counters.Zone(name).Totals(),
			CrowdedOut: full && !zone.PerNode && n.Engine.Table.Crowded(name),
		})
		added := &report.Zones[len(report.Zones)-1]
		if limit.Burst > 0 {
			added.Burst = zone.Unit.Number(limit.Burst)
		}
		if limit.Calendar != nil {
			added.Calendar, added.TimeZone = limit.Calendar.Unit, limit.Calendar.Location.String()
		}
	}
	return report
}
