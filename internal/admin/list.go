package admin

import (
	"encoding/hex"
	"net/http"
	"slices"

	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/store"
)

const (
	// automaticPrefix begins the id of a ban that a zone has started by itself.
	automaticPrefix = "auto-"
	// maxAutomatic caps those that are listed for a zone, since each is confirmed by the store.
	maxAutomatic = 1000
)

type listReport struct {
	Entries []entryReport `json:"entries"`
	// AutomaticBans are those that this node knows, and MoreBans how many of them are left out.
	AutomaticBans []entryReport `json:"automatic_bans"`
	MoreBans      int           `json:"more_bans,omitempty"`
	Warning       string        `json:"warning,omitempty"`
}

func (n *Node) list(r *http.Request) (listReport, error) {
	reveal, err := flagOf(r, "reveal")
	if err != nil {
		return listReport{}, err
	}
	report := listReport{Entries: []entryReport{}, AutomaticBans: []entryReport{}}
	if err := n.Backend.Entries.Sync(); err != nil {
		report.Warning = "these are the entries as this node last had them, since Redis cannot be read: " + err.Error()
	}
	for _, e := range n.Engine.Entries.InForce() {
		report.Entries = append(report.Entries, n.reportOf(e))
	}
	for _, zone := range n.Zones.Names() {
		checks := n.bannedIn(zone)
		report.MoreBans += max(0, len(checks)-maxAutomatic)
		for _, result := range n.peek(checks[:min(len(checks), maxAutomatic)]) {
			if result.Ban > 0 {
				report.AutomaticBans = append(report.AutomaticBans, n.reportOfBan(result, reveal))
			}
		}
	}
	return report, nil
}

// bannedIn goes by the node's table, which may be behind the store.
func (n *Node) bannedIn(zone string) (checks []store.Check) {
	budget := n.Zones.Uses(zone)[0].Budget
	if budget.Limit.Ban == 0 {
		return nil
	}
	for _, key := range n.Engine.Table.Banned(zone, budget.Limit.Algorithm) {
		checks = append(checks, store.Check{Zone: &budget.Zone, Key: key, Limit: budget.Limit, Cost: 1})
	}
	slices.SortFunc(checks, func(a, b store.Check) int { return slices.Compare(a.Key[:], b.Key[:]) })
	return checks
}

func automaticID(key store.Key) string { return automaticPrefix + hex.EncodeToString(key[:8]) }

// reportOfBan has no key for a client that has sent no request since the node started.
func (n *Node) reportOfBan(result store.Result, reveal bool) entryReport {
	report := entryReport{ID: automaticID(result.Key), Kind: entry.Ban, Zone: result.Zone.Name, Ends: result.Ban.Seconds()}
	if name, found := n.Counters.Zone(report.Zone).Top.Banned.Find(result.Key); found {
		report.Key = shown(name, reveal)
	}
	return report
}

// liftAutomatic resets the key, or its next request would start another ban.
func (n *Node) liftAutomatic(id, reason string) (changeReport, error) {
	for _, zone := range n.Zones.Names() {
		checks := slices.DeleteFunc(n.bannedIn(zone), func(c store.Check) bool { return automaticID(c.Key) != id })
		if len(checks) == 0 {
			continue
		}
		report := n.reportOfBan(n.peek(checks)[0], false)
		if err := n.resetKeys(checks); err != nil {
			return changeReport{}, err
		}
		return n.changed("entry lifted", changeReport{entryReport: report}, reason, checks[0].Zone.PerNode), nil
	}
	return changeReport{}, apiError(http.StatusNotFound, `this node knows no ban with the id %.64q: lift it on the node whose "caddy rate-limit list" shows it`, id)
}
