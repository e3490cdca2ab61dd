package observe

import (
	"maps"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/internal/engine"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/store"
)

// An Exporter shows Prometheus the counters, and the gauges of one config.
type Exporter struct {
	counters *Counters
	engine   *engine.Engine
	backend  *engine.Backend

	mu    sync.Mutex // a scrape may come while handlers still add their zones
	zones map[string]*store.Zone
}

// NewExporter returns one that exports nothing until a zone is added.
func NewExporter(counters *Counters, e *engine.Engine, backend *engine.Backend) *Exporter {
	return &Exporter{counters: counters, engine: e, backend: backend, zones: map[string]*store.Zone{}}
}

// Add exports a zone. The first one registers the exporter, so that a config in which
// all handlers disable their metrics has none.
func (e *Exporter) Add(registry prometheus.Registerer, zone *store.Zone) error {
	e.mu.Lock()
	isFirst := len(e.zones) == 0
	e.zones[zone.Name] = zone
	e.mu.Unlock()
	if !isFirst {
		return nil
	}
	return registry.Register(e)
}

func (e *Exporter) zonesNow() map[string]*store.Zone {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.zones)
}

var (
	decisions  = prometheus.NewDesc(prefix+"decisions_total", "Requests, by what each zone made of them.", []string{"zone", "outcome"}, nil)
	keys       = prometheus.NewDesc(prefix+"keys", "Keys in this process's table.", []string{"zone"}, nil)
	evictions  = prometheus.NewDesc(prefix+"evictions_total", "Keys dropped from a full table before they expired.", []string{"zone"}, nil)
	storeUp    = prometheus.NewDesc(prefix+"store_up", "1 unless Redis, or a shard of it, is out of use.", nil, nil)
	storeFull  = prometheus.NewDesc(prefix+"store_full", "1 while Redis, or a shard of it, is at its maxmemory.", nil, nil)
	crowded    = prometheus.NewDesc(prefix+"crowded_out", "1 while a full Redis takes no new keys of the zone, so that each node counts those alone.", []string{"zone"}, nil)
	sources    = prometheus.NewDesc(prefix+"store_decisions_total", "Decisions in shared zones, by their source. Those of lease and repeat did not wait for Redis.", []string{"source"}, nil)
	leases     = prometheus.NewDesc(prefix+"leases", "Leases that this process holds.", nil, nil)
	entries    = prometheus.NewDesc(prefix+"entries", "Bans and overrides that operators have made.", nil, nil)
	stateSaved = prometheus.NewDesc(prefix+"state_saved", "0 while long counts and entries cannot be written to disk.", nil, nil)
	waiting    = prometheus.NewDesc(prefix+"waiting", "Requests held now.", nil, nil)
	maxWaiting = prometheus.NewDesc(prefix+"max_waiting", "The most requests that may be held.", nil, nil)
	notHeld    = prometheus.NewDesc(prefix+"cannot_wait_total", "Requests refused because the wait queue, or their share of it, was full.", []string{"zone"}, nil)
)

// Describe implements prometheus.Collector.
func (e *Exporter) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{decisions, keys, evictions, storeUp, storeFull, crowded, sources, leases, entries, stateSaved, waiting, maxWaiting, notHeld} {
		out <- desc
	}
	e.counters.storeErrors.Describe(out)
	e.counters.storeDuration.Describe(out)
}

// Collect implements prometheus.Collector.
func (e *Exporter) Collect(out chan<- prometheus.Metric) {
	zones := e.zonesNow()
	for zone := range zones {
		tally := e.counters.Zone(zone)
		for outcome, total := range tally.Totals() {
			out <- prometheus.MustNewConstMetric(decisions, prometheus.CounterValue, float64(total), zone, outcome)
		}
		out <- prometheus.MustNewConstMetric(notHeld, prometheus.CounterValue, float64(tally.notHeld.Load()), zone)
		kept, evicted := e.engine.Table.Size(zone)
		out <- prometheus.MustNewConstMetric(keys, prometheus.GaugeValue, float64(kept), zone)
		out <- prometheus.MustNewConstMetric(evictions, prometheus.CounterValue, float64(evicted), zone)
	}
	// The series starts with the ban, since rate() misses what it counts before its first sample.
	banned := e.counters.Zone(policy.AddressBans).effects[decide.Refused].Load()
	if (banned > 0 || e.engine.Entries.BansAddresses()) && zones[policy.AddressBans] == nil {
		out <- prometheus.MustNewConstMetric(decisions, prometheus.CounterValue, float64(banned), policy.AddressBans, decide.Refused.String())
	}
	out <- prometheus.MustNewConstMetric(entries, prometheus.GaugeValue, float64(e.engine.Entries.Len()))
	out <- prometheus.MustNewConstMetric(stateSaved, prometheus.GaugeValue, oneIf(e.engine.State.Failure() == nil))
	if e.backend.Redis != nil {
		e.collectShared(out, zones)
	}
	out <- prometheus.MustNewConstMetric(storeUp, prometheus.GaugeValue, oneIf(e.backend.Up()))
	out <- prometheus.MustNewConstMetric(waiting, prometheus.GaugeValue, float64(e.engine.Queue.Len()))
	out <- prometheus.MustNewConstMetric(maxWaiting, prometheus.GaugeValue, float64(e.engine.Queue.Capacity()))
	e.counters.storeErrors.Collect(out)
	e.counters.storeDuration.Collect(out)
}

func (e *Exporter) collectShared(out chan<- prometheus.Metric, zones map[string]*store.Zone) {
	full := e.backend.Full()
	for name, zone := range zones {
		if !zone.PerNode {
			out <- prometheus.MustNewConstMetric(crowded, prometheus.GaugeValue, oneIf(full && e.engine.Table.Crowded(name)), name)
		}
	}
	for source, total := range e.engine.Sources.Totals() {
		out <- prometheus.MustNewConstMetric(sources, prometheus.CounterValue, float64(total), source)
	}
	out <- prometheus.MustNewConstMetric(storeFull, prometheus.GaugeValue, oneIf(full))
	out <- prometheus.MustNewConstMetric(leases, prometheus.GaugeValue, float64(e.backend.Leases.Leases()))
}

func oneIf(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
