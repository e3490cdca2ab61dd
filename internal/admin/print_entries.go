package admin

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/terminal"
	"github.com/caddysluice/caddy-sluice/internal/top"
)

func (e entryReport) effect() string {
	switch e.Kind {
	case entry.Events:
		return "limit " + e.Unit.Show(e.Events)
	case entry.Times:
		return "limit times " + strconv.FormatFloat(e.Times, 'f', -1, 64)
	case entry.Add:
		return "credit " + e.Unit.Show(e.Add)
	}
	return string(e.Kind)
}

func (e entryReport) end() string {
	switch {
	case e.EndsWithWindow:
		return "with the client's window"
	case e.Ends == 0:
		return "when lifted"
	}
	return "in " + formatLong(e.Ends)
}

// formatLong writes 6d23h for a span in which seconds no longer matter.
func formatLong(seconds int64) string {
	hours := (seconds + 1800) / 3600
	if hours < 48 {
		return formatSeconds(seconds)
	}
	return strings.Replace(fmt.Sprintf("%dd%dh", hours/24, hours%24), "d0h", "d", 1)
}

func (e entryReport) String() string {
	whom := e.IP
	if whom == "" {
		whom = terminal.Plain(cmp.Or(e.Key, "a key")) + " in zone " + e.Zone
	}
	return e.effect() + " for " + whom
}

// summary is for where the client is known.
func (e entryReport) summary() string {
	text := fmt.Sprintf("%s: %s, ends %s", e.ID, strings.TrimSpace(e.effect()+" "+e.IP), e.end())
	if e.Reason != "" {
		text += " (" + terminal.Plain(e.Reason) + ")"
	}
	return text
}

func printOthers(w io.Writer, report changeReport) {
	if report.Replaced != nil {
		fmt.Fprintf(w, "it replaces: %s\n", report.Replaced.effect())
	}
	for _, other := range report.Others {
		fmt.Fprintf(w, "also in force: %s\n", other.summary())
	}
	printWarning(w, report.Warning)
}

func whereOf(store string) string {
	if store == config.Memory {
		return "on this node"
	}
	return "on all nodes"
}

func printWarning(w io.Writer, warning string) {
	if warning != "" {
		fmt.Fprintf(w, "WARNING: %s\n", warning)
	}
}

func printMade(w io.Writer, report changeReport) {
	fmt.Fprintf(w, "%s, %s; ends %s\nid: %s\n", report.entryReport, whereOf(report.Store), report.end(), report.ID)
	printOthers(w, report)
}

func printLifted(w io.Writer, report changeReport) {
	fmt.Fprintf(w, "lifted, %s: %s\n", whereOf(report.Store), report.entryReport)
	printOthers(w, report)
}

func printLoaded(w io.Writer, report loadReport) {
	fmt.Fprintf(w, "entries loaded, %s: %d\n", whereOf(report.Store), len(report.IDs))
	printWarning(w, report.Warning)
}

func printList(w io.Writer, report listReport) {
	printWarning(w, report.Warning)
	if len(report.Entries)+len(report.AutomaticBans) == 0 {
		fmt.Fprintln(w, "no ban or override is in force")
		return
	}
	fmt.Fprintln(w, "ID\tDOES\tZONE\tKEY\tENDS\tREASON")
	row := func(e entryReport, reason string) {
		if e.Warning != "" {
			reason += " (" + e.Warning + ")"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", e.ID, e.effect(), cmp.Or(e.Zone, "(all)"), terminal.Plain(cmp.Or(e.IP, e.Key, "?")), e.end(), reason)
	}
	for _, e := range report.Entries {
		row(e, terminal.Plain(e.Reason))
	}
	for _, e := range report.AutomaticBans {
		row(e, "(automatic)")
	}
	if report.MoreBans > 0 {
		fmt.Fprintf(w, "and %d more automatic bans\n", report.MoreBans)
	}
}

func printTop(w io.Writer, report topReport) {
	fmt.Fprintf(w, "SPENT and REFUSED are this node's, in the last %.0f to %.0f minutes; USED is all nodes'\n", top.Period.Minutes(), 2*top.Period.Minutes())
	for _, zone := range report.Zones {
		note := ""
		if zone.DryRun {
			note = " (dry run)"
		}
		if len(zone.Spent)+len(zone.Refused) == 0 {
			note += ": no requests"
		}
		fmt.Fprintf(w, "\nzone %s%s\n", zone.Name, note)
		printRanking(w, "SPENT", zone.Unit, zone.Unit, zone.Spent)
		printRanking(w, "REFUSED", config.Requests, zone.Unit, zone.Refused)
	}
}

func printRanking(w io.Writer, title string, rankedBy, unit config.Unit, rows []topRow) {
	if len(rows) > 0 {
		fmt.Fprintf(w, "  %s\tKEY\tUSED\tLIMIT\tBANNED\n", title)
	}
	for _, row := range rows {
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\t%s\n", rankedBy.Show(row.Count), terminal.Plain(row.Key), unit.Show(row.Used), unit.Show(row.Limit), bannedFor(row.BanEnds))
	}
}

func bannedFor(seconds int64) string {
	if seconds == 0 {
		return "no"
	}
	return "for " + formatSeconds(seconds)
}
