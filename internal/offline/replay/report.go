package replay

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/offline/accesslog"
	"github.com/caddysluice/caddy-sluice/internal/offline/peak"
	"github.com/caddysluice/caddy-sluice/internal/terminal"
)

const worstShown = 5

// A Report is also the command's JSON. All that it has from a log is plain text.
type Report struct {
	Requests     int64                  `json:"requests"`
	Refused      int64                  `json:"refused"`
	SkippedLines int64                  `json:"skipped_lines"`
	Zones        map[string]*ZoneReport `json:"zones"`
	Delayed      int64                  `json:"delayed"`
	OtherLines   int64                  `json:"other_lines"`
	From         time.Time              `json:"from"`
	To           time.Time              `json:"to"`
	Skipped      []accesslog.Skipped    `json:"skipped,omitempty"`
	Notes        []string               `json:"notes,omitempty"`
}

// A ZoneReport counts as the metrics do: a request that two zones refuse counts in both.
type ZoneReport struct {
	Refused int64 `json:"refused"`
	Delayed int64 `json:"delayed"`
	Invalid int64 `json:"invalid"`
	// Requests are those that it has judged.
	Requests int64 `json:"requests"`
	// Judged is false if it would have applied to some, and could judge none.
	Judged    bool        `json:"judged"`
	NotJudged int64       `json:"not_judged"`
	DryRun    bool        `json:"dry_run,omitempty"`
	Algorithm string      `json:"algorithm"`
	Limit     string      `json:"limit"`
	Unit      config.Unit `json:"unit,omitempty"`

	Clients        int64 `json:"clients"`
	ClientsRefused int64 `json:"clients_refused"`
	ClientsDelayed int64 `json:"clients_delayed"`
	// Sampled is set if counts of clients are estimates.
	Sampled bool    `json:"sampled,omitempty"`
	Worst   []Worst `json:"worst,omitempty"`

	// Peaks are those of the clients that have the zone's own limit.
	*Peaks
	Roles map[string]*Peaks `json:"roles,omitempty"`
	Notes []string          `json:"notes,omitempty"`
}

// A Worst is one of the clients that were hit most.
type Worst struct {
	Key     string `json:"key"`
	Refused int64  `json:"refused"`
	Delayed int64  `json:"delayed"`
	Peak    Events `json:"peak"`
}

// Peaks are those of the clients that have one limit.
type Peaks struct {
	Events    Events      `json:"events"`
	Histogram []Bar       `json:"histogram"`
	Suggested *Suggestion `json:"suggested,omitempty"`

	limit   string
	clients int64
	// burst is 0 unless it stays as it is under the suggested events.
	burst Events
}

// A Bar counts the clients whose peak is from From to To.
type Bar struct {
	From    Events `json:"from"`
	To      Events `json:"to"`
	Clients int64  `json:"clients"`
}

// A Suggestion has the least events that leave 99%, 99.9% and all of the clients untouched.
type Suggestion struct {
	P99  Events `json:"p99"`
	P999 Events `json:"p99_9"`
	All  Events `json:"all"`
}

// Events are in a zone's unit, and null in JSON if no events would do.
type Events int64

// MarshalJSON implements json.Marshaler.
func (e Events) MarshalJSON() ([]byte, error) {
	if e == algorithms.NoEvents {
		return []byte("null"), nil
	}
	return json.Marshal(int64(e))
}

func (r *replay) report() *Report {
	report := &Report{
		Requests: r.intake.requests + r.intake.log.Overdue, Refused: r.refused, Delayed: r.delayed, OtherLines: r.intake.log.OtherLines, Zones: map[string]*ZoneReport{},
		From: time.UnixMicro(r.intake.first).UTC(), To: time.UnixMicro(r.intake.last).UTC(), Notes: r.notes(),
	}
	report.SkippedLines, report.Skipped = r.intake.log.Skipped()
	for i := range report.Skipped {
		report.Skipped[i].Text = terminal.Plain(report.Skipped[i].Text)
	}
	for name, zone := range r.zones {
		report.Zones[name] = r.reportOf(zone)
	}
	return report
}

func (r *replay) reportOf(zone *tally) *ZoneReport {
	report := &ZoneReport{
		Refused: zone.refused, Delayed: zone.delayed, Invalid: zone.invalid, Requests: zone.requests, DryRun: zone.DryRun,
		Algorithm: zone.Limit.Algorithm.Name, Limit: zone.Unit.FormatLimit(zone.Limit), Unit: zone.Unit,
	}
	for _, count := range zone.lacks {
		report.NotJudged += count
	}
	report.Judged = zone.requests > 0 || report.NotJudged == 0 && !zone.isInResponseRoute()

	zone.clients.Close()
	clients, isExact := zone.clients.Clients()
	report.Clients, report.Sampled = clients, !isExact
	report.ClientsRefused, report.ClientsDelayed = zone.clients.ClientsHit()
	for _, hit := range zone.clients.Worst(worstShown) {
		if zone.isPaced() {
			hit.Peak = algorithms.NoEvents
		}
		report.Worst = append(report.Worst, Worst{terminal.Plain(hit.Name), hit.Refused, hit.Delayed, Events(hit.Peak)})
	}
	report.Roles = map[string]*Peaks{}
	for _, group := range zone.clients.Groups {
		switch {
		case group == zone.ownLimits || zone.isPaced():
		case group.Role == "":
			report.Peaks = r.peaksOf(zone, group)
		default:
			report.Roles[group.Role] = r.peaksOf(zone, group)
		}
	}
	report.Notes = r.notesOn(zone, report)
	return report
}

func (r *replay) peaksOf(zone *tally, group *peak.Group) *Peaks {
	spread := group.Spread()
	peaks := &Peaks{Events: Events(group.Limit.Events), limit: zone.Unit.FormatLimit(group.Limit), clients: spread.Clients()}
	for _, bar := range spread.Histogram() {
		peaks.Histogram = append(peaks.Histogram, Bar{Events(bar.From), Events(bar.To), bar.Clients})
	}
	if r.options.Suggest {
		peaks.Suggested = &Suggestion{Events(spread.Covering(990)), Events(spread.Covering(999)), Events(spread.Highest)}
	}
	if group.KeepsBurst {
		peaks.burst = Events(cmp.Or(group.Limit.Burst, 1))
	}
	return peaks
}
