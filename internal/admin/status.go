package admin

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/policy"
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
	report := statusReport{Waiting: n.Engine.Queue.Len(), Store: n.reportOfStore(), Zones: []zoneReport{}}
	report.EntriesError = messageOf(n.Backend.Entries.Sync())
	report.StateError = messageOf(n.Engine.State.Failure())
	report.Store.Up = n.Backend.Up() // the sync may have found that it is not
	n.Engine.Entries.Sweep()
	report.Entries = n.Engine.Entries.Len()

	isFull := n.Backend.Full()
	for _, name := range n.Zones.Names() {
		use := n.Zones.Uses(name)[0]
		zone := n.reportOfZone(use)
		zone.CrowdedOut = isFull && !use.PerNode && n.Engine.Table.Crowded(name)
		report.Zones = append(report.Zones, zone)
	}
	return report
}

func (n *Node) reportOfStore() storeReport {
	report := storeReport{Type: n.storeName(false)}
	redis := n.Backend.Redis
	if redis == nil {
		return report
	}
	redis.Probe()
	report.Sharded, report.Decisions = redis.Sharded(), n.Engine.Sources.Totals()
	report.Leases, report.Nodes = n.Backend.Leases.Leases(), n.Backend.Leases.Nodes()
	for _, health := range redis.Health() {
		report.Servers = append(report.Servers, serverReport{
			Address: health.Address, Up: health.Err == nil, Error: messageOf(health.Err),
			Warning: health.Warning, Full: health.Full, NoLeases: health.NoLeases,
		})
	}
	return report
}

func (n *Node) reportOfZone(zone *policy.Zone) zoneReport {
	limit := zone.Limit
	report := zoneReport{
		Name: zone.Name, Algorithm: limit.Algorithm.Name, Events: zone.Unit.Number(limit.Events), Unit: zone.Unit,
		Window: float64(limit.Window) / float64(algorithms.Second), Roles: slices.Sorted(maps.Keys(zone.Roles)),
		Store: n.storeName(zone.PerNode), DryRun: zone.DryRun, Totals: n.Counters.Zone(zone.Name).Totals(),
	}
	report.Keys, report.Evictions = n.Engine.Table.Size(zone.Name)
	if limit.Burst > 0 {
		report.Burst = zone.Unit.Number(limit.Burst)
	}
	if limit.Calendar != nil {
		report.Calendar, report.TimeZone = limit.Calendar.Unit, limit.Calendar.Location.String()
	}
	return report
}

func messageOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
