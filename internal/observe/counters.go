package observe

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddysluice/caddy-sluice/internal/top"
)

// An effect is what one zone did to one request. Metrics call it the outcome.
type effect int

// The effects go from the mildest to the one that matters most.
const (
	allowed effect = iota
	delayed
	dryRunDelayed
	dryRunRefused
	invalid
	unavailable
	refused
	effectCount
)

var effectLabels = [effectCount]string{
	"allowed", "delayed", "dry_run_delayed", "dry_run_refused", "invalid", "unavailable", "refused",
}

// A Tally counts what one zone has done to requests.
type Tally struct {
	effects [effectCount]atomic.Int64
	Top     top.Zone
}

func (t *Tally) count(e effect) { t.effects[e].Add(1) }

// Totals returns the counts by their label.
func (t *Tally) Totals() map[string]int64 {
	totals := make(map[string]int64, effectCount)
	for e, label := range effectLabels {
		totals[label] = t.effects[e].Load()
	}
	return totals
}

// Counters are the numbers that outlive a config. Each config has a new Prometheus
// registry, so its Exporter only reads them.
type Counters struct {
	tallies       sync.Map // zone name to *Tally
	storeErrors   prometheus.Counter
	storeDuration prometheus.Histogram
}

const prefix = "caddy_rate_limit_"

// NewCounters returns counters at zero.
func NewCounters() *Counters {
	return &Counters{
		storeErrors: prometheus.NewCounter(prometheus.CounterOpts{
			Name: prefix + "store_errors_total", Help: "Operations that Redis failed, or was not asked because it is down.",
		}),
		storeDuration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "store_duration_seconds", Help: "Round trips to Redis, each for one or more requests.",
			Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1},
		}),
	}
}

// Zone returns the tally of a zone.
func (c *Counters) Zone(name string) *Tally {
	tally, _ := c.tallies.LoadOrStore(name, new(Tally))
	return tally.(*Tally)
}

// StoreFailed counts one failed operation.
func (c *Counters) StoreFailed() { c.storeErrors.Inc() }

// StoreAnswered records one round trip.
func (c *Counters) StoreAnswered(took time.Duration) { c.storeDuration.Observe(took.Seconds()) }
