package admin

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/terminal"
)

func formatSeconds(seconds int64) string {
	return config.FormatDuration(time.Duration(seconds)*time.Second, time.Hour)
}

func printStore(w io.Writer, report storeReport) {
	fmt.Fprintf(w, "store: %s", report.Type)
	if report.Sharded {
		fmt.Fprint(w, ", sharded")
	}
	fmt.Fprintln(w)
	for _, server := range report.Servers {
		switch {
		case !server.Up:
			fmt.Fprintf(w, "  %s is DOWN: %s\n", server.Address, server.Error)
		case server.Full:
			fmt.Fprintf(w, "  %s is up, but FULL: raise its maxmemory\n", server.Address)
		default:
			fmt.Fprintf(w, "  %s is up\n", server.Address)
		}
		if server.Warning != "" {
			fmt.Fprintf(w, "    WARNING: %s\n", server.Warning)
		}
		if server.NoLeases != "" {
			fmt.Fprintf(w, "    leases are off, since %s\n", server.NoLeases)
		}
	}
	if report.Nodes > 0 {
		fmt.Fprintf(w, "nodes: %d, which share new keys in an outage\n", report.Nodes)
	}
	if d := report.Decisions; d != nil {
		spared := d["lease"] + d["repeat"]
		all := spared + d["redis"] + d["fallback"]
		fmt.Fprintf(w, "decided without Redis: %d%% (%d of %d); leases held: %d\n", 100*spared/max(1, all), spared, all, report.Leases)
	}
}

func printStatus(w io.Writer, report statusReport) {
	printStore(w, report.Store)
	for _, zone := range report.Zones {
		if zone.CrowdedOut {
			fmt.Fprintf(w, "WARNING: Redis is full, so each node counts the new keys of zone %s alone\n", zone.Name)
		}
	}
	if report.EntriesError != "" && report.Store.Up {
		printWarning(w, "bans and overrides cannot be read from Redis: "+report.EntriesError)
	}
	if report.StateError != "" {
		printWarning(w, "a restart would lose long counts and entries, since they cannot be saved: "+report.StateError)
	}
	fmt.Fprintf(w, "entries: %d\n", report.Entries)
	fmt.Fprintf(w, "waiting: %d\n\nZONE\tALGORITHM\tLIMIT\tSTORE\tKEYS\tALLOWED\tDELAYED\tREFUSED\n", report.Waiting)
	for _, zone := range report.Zones {
		prefix, note := "", ""
		if zone.DryRun {
			prefix, note = "dry_run_", " (dry run)"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%d\t%d\t%d%s\n", zone.Name, zone.Algorithm, zone.limit(), zone.Store, zone.Keys,
			zone.Totals["allowed"], zone.Totals[prefix+"delayed"], zone.Totals[prefix+"refused"], note)
	}
}

func (z zoneReport) limit() string {
	limit := &algorithms.Limit{
		Events: z.Unit.Of(config.Amount(z.Events)), Burst: z.Unit.Of(config.Amount(z.Burst)),
		Window: algorithms.Micros(math.Round(z.Window * float64(algorithms.Second))),
	}
	if z.Calendar == "" {
		return z.Unit.FormatLimit(limit)
	}
	limit.Calendar = &algorithms.Calendar{Unit: z.Calendar}
	return z.Unit.FormatLimit(limit) + " (" + z.TimeZone + ")"
}

// exactly adds the count to a size or a time.
func (report keyReport) exactly(number json.Number) string {
	if report.Unit == config.Bytes || report.Unit == config.Milliseconds {
		return fmt.Sprintf("%s (%s)", number, report.Unit.Show(number))
	}
	return string(number)
}

func printKey(w io.Writer, report keyReport) {
	limit, remaining, next := report.exactly(report.Limit), report.exactly(report.Remaining), "would pass"
	if report.Unlimited {
		limit, remaining = "none", "any"
	}
	if report.RetryAfter > 0 {
		next = "is refused for " + formatSeconds(report.RetryAfter)
	}
	if report.Hold > 0 {
		next = "would pass after a wait of " + formatSeconds(report.Hold)
	}
	if report.RoleUnknown && !report.Banned {
		next = "depends on the client's role, which is unknown: give --role. The figures above are for a client without one"
	}
	if report.LimitUnknown && !report.Banned {
		next = "depends on the limit that authentication gives the client, which is unknown: give --events"
		if report.RoleUnknown {
			next += " or --role"
		}
		next += ". The figures above leave it out"
	}
	if report.LastLimit != "" && !report.Banned {
		next += fmt.Sprint("; on this node it last had the limit ", report.Unit.Show(report.LastLimit))
	}
	if report.DryRun {
		next = "would pass, since the zone is a dry run; if enforced, it " + next
	}
	fmt.Fprintf(w, "zone\t%s\nkey\t%s\nlimit\t%s\nused\t%s\nremaining\t%s\nreset\tin %s\nbanned\t%s\nnext request\t%s\nstore\t%s\n",
		report.Zone, terminal.Plain(report.Key), limit, report.exactly(report.Used), remaining, formatSeconds(report.Reset), bannedFor(report.BanEnds), next, report.Store)
	if report.Unit != config.Requests {
		fmt.Fprintf(w, "unit\t%s\n", report.Unit)
	}
	for _, e := range report.Entries {
		fmt.Fprintf(w, "entry\t%s\n", e.summary())
	}
}

func printReset(w io.Writer, before keyReport) {
	defer printWarning(w, before.Warning)
	bans := slices.DeleteFunc(before.Entries, func(e entryReport) bool { return e.Kind != entry.Ban })
	for _, ban := range bans {
		defer printWarning(w, `a ban that an operator made stays: end it with "caddy rate-limit lift `+ban.ID+`"`)
	}
	before.Banned, before.Key = before.Banned && len(bans) == 0, terminal.Plain(before.Key)
	if before.Used == before.Unit.Number(0) && !before.Banned {
		fmt.Fprintf(w, "nothing was stored for this key: %s in zone %s\n", before.Key, before.Zone)
		return
	}
	what := "it had used " + before.Unit.Show(before.Used)
	if !before.RoleUnknown && !before.LimitUnknown && !before.Unlimited {
		what += " of " + before.Unit.Show(before.Limit)
	}
	if before.Banned {
		what += " and was banned"
	}
	fmt.Fprintf(w, "reset %s in zone %s, %s: %s\n", before.Key, before.Zone, whereOf(before.Store), what)
}
