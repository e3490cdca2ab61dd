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
		fmt.Fprintf(w, "decided without Redis: %d%% (%d of %d), and %d more in an outage; leases held: %d\n",
			100*spared/max(1, all), spared, all, d["fallback"], report.Leases)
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

// nextRequest says what would become of one, as far as the query lets that be known.
func (report keyReport) nextRequest() string {
	const unknownLimit = "depends on the limit that authentication gives the client, which is unknown: give --events"
	next := "would pass"
	switch {
	case !report.Banned && report.LimitUnknown && report.RoleUnknown:
		next = unknownLimit + " or --role. The figures above leave it out"
	case !report.Banned && report.LimitUnknown:
		next = unknownLimit + ". The figures above leave it out"
	case !report.Banned && report.RoleUnknown:
		next = "depends on the client's role, which is unknown: give --role. The figures above are for a client without one"
	case report.Hold > 0:
		next = "would pass after a wait of " + formatSeconds(report.Hold)
	case report.RetryAfter > 0:
		next = "is refused for " + formatSeconds(report.RetryAfter)
	}
	if report.LastLimit != "" && !report.Banned {
		next += "; on this node it last had the limit " + report.Unit.Show(report.LastLimit)
	}
	if report.DryRun {
		return "would pass, since the zone is a dry run; if enforced, it " + next
	}
	return next
}

func printKey(w io.Writer, report keyReport) {
	limit, remaining := report.exactly(report.Limit), report.exactly(report.Remaining)
	if report.Unlimited {
		limit, remaining = "none", "any"
	}
	row := func(label, text string) { fmt.Fprintf(w, "%s\t%s\n", label, text) }
	row("zone", report.Zone)
	row("key", terminal.Plain(report.Key))
	row("limit", limit)
	row("used", report.exactly(report.Used))
	row("remaining", remaining)
	row("reset", "in "+formatSeconds(report.Reset))
	row("banned", bannedFor(report.BanEnds))
	row("next request", report.nextRequest())
	row("store", report.Store)
	if report.Unit != config.Requests {
		row("unit", string(report.Unit))
	}
	for _, e := range report.Entries {
		row("entry", e.summary())
	}
}

func printReset(w io.Writer, before keyReport) {
	bans := slices.DeleteFunc(before.Entries, func(e entryReport) bool { return e.Kind != entry.Ban })
	liftedBan := before.Banned && len(bans) == 0
	whom := terminal.Plain(before.Key) + " in zone " + before.Zone
	if before.Used == before.Unit.Number(0) && !liftedBan {
		fmt.Fprintf(w, "nothing was stored for this key: %s\n", whom)
	} else {
		what := "it had used " + before.Unit.Show(before.Used)
		hasKnownLimit := !before.RoleUnknown && !before.LimitUnknown && !before.Unlimited
		if hasKnownLimit {
			what += " of " + before.Unit.Show(before.Limit)
		}
		if liftedBan {
			what += " and was banned"
		}
		fmt.Fprintf(w, "reset %s, %s: %s\n", whom, whereOf(before.Store), what)
	}
	for _, ban := range slices.Backward(bans) {
		printWarning(w, `a ban that an operator made stays: end it with "caddy rate-limit lift `+ban.ID+`"`)
	}
	printWarning(w, before.Warning)
}
