package admin

import (
	"encoding/json"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/entry"
)

// An entryReport is an entry as operators see it.
type entryReport struct {
	ID   string     `json:"id"`
	Kind entry.Kind `json:"kind"`
	Zone string     `json:"zone,omitempty"`
	// Key is masked.
	Key string `json:"key,omitempty"`
	IP  string `json:"ip,omitempty"`

	Events json.Number `json:"events,omitempty"`
	Times  float64     `json:"times,omitempty"`
	Add    json.Number `json:"add,omitempty"`
	Unit   config.Unit `json:"unit,omitempty"`

	Reason  string    `json:"reason,omitempty"`
	Created time.Time `json:"created,omitzero"`
	// Ends is in seconds from now, and 0 for an entry that stays. With EndsWithWindow it may end sooner.
	Ends           int64 `json:"ends,omitempty"`
	EndsWithWindow bool  `json:"ends_with_window,omitempty"`
	// Warning says why it may do less than it seems to.
	Warning string `json:"warning,omitempty"`
}

func (n *Node) reportOf(e *entry.Entry) entryReport {
	report := entryReport{
		ID: e.ID, Kind: e.Kind, Zone: e.Zone, Key: e.Label, Times: e.Factor, Reason: e.Reason,
		Created: time.UnixMicro(int64(e.At)).UTC().Truncate(time.Second), EndsWithWindow: e.WithWindow,
	}
	uses := n.Zones.Uses(e.Zone)
	if uses != nil && e.Units != 0 {
		report.Unit = uses[0].Unit
	}
	switch e.Kind {
	case entry.Add:
		report.Add = report.Unit.Number(e.Units)
	case entry.Events:
		report.Events = report.Unit.Number(e.Units)
	}
	if e.Until != 0 {
		report.Ends = max(1, (e.Until - n.Engine.Entries.Now()).Seconds())
	}
	switch {
	case e.Range.IsValid():
		report.IP = e.Range.String()
	case uses == nil:
		report.Warning = "this node has no such zone"
	case uses[0].DryRun:
		report.Warning = "the zone is a dry run, so it refuses nobody"
	}
	return report
}

func (n *Node) reportsOf(entries []*entry.Entry) (reports []entryReport) {
	for _, e := range entries {
		reports = append(reports, n.reportOf(e))
	}
	return reports
}
