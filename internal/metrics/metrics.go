// Package metrics counts for the life of the process. Each config has a new
// Prometheus registry, so the numbers live here and a collector only reads them.
package metrics

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// An Outcome is what one zone made of one request.
type Outcome int

// The outcomes, from the mildest to the one that matters most.
const (
	Allowed Outcome = iota
	Delayed
	DryRunDelayed
	DryRunRefused
	Invalid
	Unavailable
	Refused
	outcomeCount
)

var outcomeLabels = [outcomeCount]string{
	"allowed", "delayed", "dry_run_delayed", "dry_run_refused", "invalid", "unavailable", "refused",
}

// A Tally counts one zone's outcomes.
type Tally [outcomeCount]atomic.Int64

// Count adds one.
func (t *Tally) Count(o Outcome) { t[o].Add(1) }

// Totals returns the counts by their label.
func (t *Tally) Totals() map[string]int64 {
	totals := make(map[string]int64, outcomeCount)
	for outcome, label := range outcomeLabels {
		totals[label] = t[outcome].Load()
	}
	return totals
}

// Counters are all the numbers that outlive a config.
type Counters struct {
	tallies       sync.Map // zone name to *Tally
	storeErrors   prometheus.Counter
	storeDuration prometheus.Histogram
}

const prefix = "caddy_rate_limit_"

// New returns counters at zero.
func New() *Counters {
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

// A Collector exports the counters, and the gauges of one config.
type Collector struct {
	*Counters
	Zones     func() []string
	TableSize func(zone string) (keys, evictions int64)
	StoreUp   func() bool
	Waiting   func() int64
}

var (
	decisions = prometheus.NewDesc(prefix+"decisions_total", "Requests, by what each zone made of them.", []string{"zone", "outcome"}, nil)
	keys      = prometheus.NewDesc(prefix+"keys", "Keys in this process's table.", []string{"zone"}, nil)
	evictions = prometheus.NewDesc(prefix+"evictions_total", "Keys dropped from a full table before they expired.", []string{"zone"}, nil)
	storeUp   = prometheus.NewDesc(prefix+"store_up", "1 unless Redis, or a shard of it, is out of use.", nil, nil)
	waiting   = prometheus.NewDesc(prefix+"waiting", "Requests held now.", nil, nil)
)

// Describe implements prometheus.Collector.
func (c Collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{decisions, keys, evictions, storeUp, waiting} {
		out <- desc
	}
	c.storeErrors.Describe(out)
	c.storeDuration.Describe(out)
}

// Collect implements prometheus.Collector.
func (c Collector) Collect(out chan<- prometheus.Metric) {
	for _, zone := range c.Zones() {
		for outcome, total := range c.Zone(zone).Totals() {
			out <- prometheus.MustNewConstMetric(decisions, prometheus.CounterValue, float64(total), zone, outcome)
		}
		held, evicted := c.TableSize(zone)
		out <- prometheus.MustNewConstMetric(keys, prometheus.GaugeValue, float64(held), zone)
		out <- prometheus.MustNewConstMetric(evictions, prometheus.CounterValue, float64(evicted), zone)
	}
	up := 0.0
	if c.StoreUp() {
		up = 1
	}
	out <- prometheus.MustNewConstMetric(storeUp, prometheus.GaugeValue, up)
	out <- prometheus.MustNewConstMetric(waiting, prometheus.GaugeValue, float64(c.Waiting()))
	c.storeErrors.Collect(out)
	c.storeDuration.Collect(out)
}
