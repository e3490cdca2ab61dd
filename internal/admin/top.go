package admin

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/top"
	"github.com/caddysluice/caddy-sluice/store"
)

const defaultRows, maxRows = 20, 1000

type topReport struct {
	Zones []topZone `json:"zones"`
}

type topZone struct {
	Name    string      `json:"name"`
	Unit    config.Unit `json:"unit,omitempty"`
	Spent   []topRow    `json:"spent"`
	Refused []topRow    `json:"refused"`
	DryRun  bool        `json:"dry_run,omitempty"`
}

type topRow struct {
	Key string `json:"key"`
	// Values are what ban and override take. They are there only if they are revealed.
	Values []string `json:"values,omitempty"`
	// Count is this node's, of units or of refusals. The rest is the fleet's.
	Count   json.Number `json:"count"`
	Used    json.Number `json:"used"`
	Limit   json.Number `json:"limit"`
	Banned  bool        `json:"banned"`
	BanEnds int64       `json:"ban_ends,omitempty"`
}

func (n *Node) top(r *http.Request) (topReport, error) {
	reveal, err := flagOf(r, "reveal")
	if err != nil {
		return topReport{}, err
	}
	rows, err := strconv.Atoi(cmp.Or(r.FormValue("n"), strconv.Itoa(defaultRows)))
	if err != nil || rows < 1 || rows > maxRows {
		return topReport{}, apiError(http.StatusBadRequest, "-n must be from 1 to %d", maxRows)
	}
	names := n.Zones.Names()
	if wanted := strings.TrimSpace(r.FormValue("zone")); wanted != "" {
		uses, err := n.findZone(wanted)
		if err != nil {
			return topReport{}, err
		}
		names = []string{uses[0].Name}
	}

	report, now := topReport{Zones: []topZone{}}, n.Backend.Now()
	for _, name := range names {
		budget, ranks := n.Zones.Uses(name)[0].Budget, &n.Counters.Zone(name).Top
		report.Zones = append(report.Zones, topZone{
			Name: name, Unit: budget.Unit, DryRun: budget.DryRun,
			Spent:   n.topRows(budget, ranks.Spent.Highest(now, rows), budget.Unit, reveal),
			Refused: n.topRows(budget, ranks.Refused.Highest(now, rows), config.Requests, reveal),
		})
	}
	return report, nil
}

func (n *Node) topRows(budget *policy.Budget, ranked []top.Row, rankedBy config.Unit, reveal bool) []topRow {
	checks, rows := make([]store.Check, len(ranked)), make([]topRow, len(ranked))
	for i, row := range ranked {
		checks[i] = store.Check{Zone: &budget.Zone, Key: row.Key, Limit: row.Limit, Cost: 1}
	}
	for i, result := range n.peek(checks) {
		client := ranked[i]
		_, addressBan := n.addressBanOf(client.Name)
		ban := max(result.Ban, addressBan, n.Engine.Entries.Apply(client.Subject, entry.Terms{Limit: client.Limit}).Ban)
		rows[i] = topRow{
			Key: shown(client.Name, reveal), Count: rankedBy.Number(client.Count),
			Used: budget.Unit.Number(result.Used), Limit: budget.Unit.Number(client.Limit.Quota()),
			Banned: ban > 0, BanEnds: ban.Seconds(),
		}
		if reveal {
			rows[i].Values = client.Name.Values()
		}
	}
	return rows
}

func shown(name key.Name, reveal bool) string {
	if reveal {
		return name.String()
	}
	return name.Masked()
}
