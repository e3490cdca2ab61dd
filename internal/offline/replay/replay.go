// Package replay runs the requests of access logs through a sandbox, and reports what each zone made of them.
package replay

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/offline/accesslog"
	"github.com/caddysluice/caddy-sluice/internal/offline/peak"
	"github.com/caddysluice/caddy-sluice/internal/offline/sandbox"
)

// leastSweepInterval is in requests. With more live keys than that, it is their number, so that a
// sweep costs each request about the same.
const leastSweepInterval = 1 << 16

// Options are those of Run.
type Options struct {
	Suggest, Reveal bool
	// Host replaces that of every request, unless it is empty.
	Host string
	// Progress is called now and then.
	Progress func(bytes, requests int64)
}

type replay struct {
	options Options
	box     *sandbox.Sandbox
	logs    *logConfig
	// zones are by name, and byUse by the sandbox's index.
	zones map[string]*tally
	byUse []*tally
	// A backend's time and bytes are spent only where a zone could tell.
	spendsTime, spendsBytes bool

	intake *intake
	*running
}

// running is what changes with each request. It is kept apart from what the intake's core reads.
type running struct {
	begun, refused, delayed int64
	// These count the requests without an identity that came to a gate.
	turnedAway, redirectedPast int64
	passesAnyone               map[*sandbox.Gate]bool
	routedWithout              map[sandbox.Lack]int64
	idle                       []*trial
	nextSweep                  int64
}

// Run takes a sandbox for logged requests.
func Run(box *sandbox.Sandbox, sources []accesslog.Source, options Options) (*Report, error) {
	if options.Host != "" && (!httpguts.ValidHostHeader(options.Host) || box.SiteOf(options.Host, true) == nil) {
		return nil, fmt.Errorf("--host: no site of the config has %q: give a name such as example.com", options.Host)
	}
	r := newReplay(box, options)
	log, err := r.open(sources)
	if err != nil {
		return nil, err
	}
	r.intake = &intake{replay: r, log: log, precedents: precedents{}}

	batches := make(chan []logged, batchesAhead)
	go r.intake.run(batches)
	for batch := range batches {
		for i := range batch {
			r.begin(&batch[i])
		}
		r.sweepIfDue()
		options.Progress(log.BytesRead(), r.begun)
	}
	if r.intake.err != nil {
		return nil, r.intake.err
	}
	box.Clock.Drain()
	return r.report(), nil
}

func newReplay(box *sandbox.Sandbox, options Options) *replay {
	r := &replay{
		options: options, box: box, logs: readLogConfig(box), zones: map[string]*tally{},
		spendsBytes: slices.Contains(box.Reads, sandbox.Input{Kind: sandbox.Size}),
		running:     &running{passesAnyone: map[*sandbox.Gate]bool{}, routedWithout: map[sandbox.Lack]int64{}},
	}
	for _, use := range box.Zones {
		zone := r.zones[use.Name]
		if zone == nil {
			zone = &tally{Zone: use, lacks: map[sandbox.Lack]int64{}, clients: peak.Ledger{Exact: options.Suggest}}
			r.zones[use.Name] = zone
		}
		zone.uses = append(zone.uses, use)
		r.byUse = append(r.byUse, zone)
		waitsForAnswer := use.Limit.Reserves != algorithms.Final || use.Limit.Metered || use.InErrorRoute
		r.spendsTime = r.spendsTime || waitsForAnswer
	}
	return r
}

// open reads the logs twice for a zone of slots, in which the longest requests matter most.
func (r *replay) open(sources []accesslog.Source) (*accesslog.Reader, error) {
	if slices.ContainsFunc(r.box.Zones, func(z *sandbox.Zone) bool { return z.Limit.Reserves == algorithms.Slot }) {
		return accesslog.NewTwiceReader(sources, &r.logs.wanted, func(bytes int64) { r.options.Progress(bytes, 0) })
	}
	return accesslog.NewReader(sources, &r.logs.wanted)
}

func (r *replay) begin(request *logged) {
	r.box.Clock.AdvanceTo(time.UnixMicro(request.line.Start))
	if len(r.idle) == 0 {
		r.idle = append(r.idle, newTrial())
	}
	t := r.idle[len(r.idle)-1]
	r.idle = r.idle[:len(r.idle)-1]
	r.begun++
	t.copy(request)
	r.box.Clock.Go(t.job)
}

func (r *replay) now() algorithms.Micros { return algorithms.Micros(r.box.Clock.Now().UnixMicro()) }

func (r *replay) sweepIfDue() {
	if r.begun < r.nextSweep {
		return
	}
	r.box.Engine.Table.Sweep()
	live := 0
	for _, zone := range r.zones {
		zone.clients.Sweep(r.now())
		live = max(live, zone.clients.Live())
	}
	r.nextSweep = r.begun + int64(max(live, leastSweepInterval))
}
