package observe

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/internal/top"
)

// A Tally counts what one zone has done to requests.
type Tally struct {
	effects [decide.EffectCount]atomic.Int64
	// notHeld counts the refusals for which the wait queue is the cause.
	notHeld atomic.Int64
	Top     top.Zone
}

func (t *Tally) count(e decide.Effect) { t.effects[e].Add(1) }

// Totals returns the counts by their label.
func (t *Tally) Totals() map[string]int64 {
	totals := make(map[string]int64, decide.EffectCount)
	for e := range decide.EffectCount {
		totals[e.String()] = t.effects[e].Load()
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
			Name: prefix + "store_errors_total", Help: "Operations that Redis failed, or was not asked because it is down or full.",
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
