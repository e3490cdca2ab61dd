package replay

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/terminal"
)

const barWidth, keyWidth = 40, 42

// String is the report for a terminal.
func (r *Report) String() string {
	w := new(strings.Builder)
	fmt.Fprintf(w, "%s, from %s to %s UTC\n", plural(r.Requests, "request"), r.From.Format(time.DateTime), r.To.Format(time.DateTime))
	fmt.Fprintf(w, "%s refused%s, %s delayed%s\n", humanize.Comma(r.Refused), share(r.Refused, r.Requests), humanize.Comma(r.Delayed), share(r.Delayed, r.Requests))
	r.printGaps(w)
	for _, name := range slices.Sorted(maps.Keys(r.Zones)) {
		r.Zones[name].print(w, name)
	}

	if r.SkippedLines > 0 || r.OtherLines > 0 || len(r.Notes) > 0 {
		fmt.Fprintln(w)
	}
	if r.SkippedLines > 0 {
		fmt.Fprintf(w, "%s skipped:\n", plural(r.SkippedLines, "line"))
	}
	for _, line := range r.Skipped {
		w.WriteString(terminal.Wrap("  ", fmt.Sprintf("%s:%d: %s", line.File, line.Line, line.Reason)))
		if line.Text != "" {
			fmt.Fprintf(w, "    %s\n", terminal.Cut(line.Text, terminal.Width-4))
		}
	}
	if r.OtherLines > 0 {
		fmt.Fprintf(w, "%s of other loggers passed over\n", plural(r.OtherLines, "line"))
	}
	for _, note := range r.Notes {
		w.WriteString(terminal.Wrap("Note: ", note))
	}
	return w.String()
}

// printGaps keeps the totals from looking more complete than they are.
func (r *Report) printGaps(w io.Writer) {
	var gaps []string
	var unjudged int64
	for _, zone := range r.Zones {
		if !zone.Judged || zone.NotJudged > 0 {
			unjudged++
		}
	}
	if unjudged > 0 {
		gaps = append(gaps, plural(unjudged, "zone")+" could not judge every request")
	}
	if r.SkippedLines > 0 {
		gaps = append(gaps, plural(r.SkippedLines, "line")+" could not be used")
	}
	if len(gaps) > 0 {
		fmt.Fprintln(w, strings.Join(gaps, ", and "))
	}
}

// share follows a count, and is empty for none.
func share(part, whole int64) string {
	switch percent := 100 * float64(part) / float64(max(part, whole)); {
	case part == 0:
		return ""
	case percent < 0.05:
		return " (<0.1%)"
	case percent >= 99.95 && part < whole:
		return " (>99.9%)"
	default:
		return fmt.Sprintf(" (%.1f%%)", percent)
	}
}

func (z *ZoneReport) print(w *strings.Builder, name string) {
	title := fmt.Sprintf("zone %s: %s, %s", name, z.Limit, z.Algorithm)
	if z.DryRun {
		title += ", dry run"
	}
	w.WriteString("\n" + terminal.Wrap("", title))
	switch {
	case !z.Judged:
		w.WriteString("  not judged\n")
	case z.Requests == 0:
		w.WriteString("  it applied to no request\n")
	default:
		z.printCounts(w)
	}
	for _, note := range z.Notes {
		w.WriteString(terminal.Wrap("  Note: ", note))
	}
	if z.Peaks != nil {
		z.Peaks.print(w, z.Unit, "")
	}
	for _, role := range slices.Sorted(maps.Keys(z.Roles)) {
		z.Roles[role].print(w, z.Unit, role)
	}
	z.printWorst(w)
}

func (z *ZoneReport) printCounts(w *strings.Builder) {
	about := ""
	if z.Sampled {
		about = "about "
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(label string, requests, clients int64) {
		fmt.Fprintf(table, "  %s\t%s\tfrom %s%s%s\n", label, plural(requests, "request")+share(requests, z.Requests), about, plural(clients, "client"), share(clients, z.Clients))
	}
	fmt.Fprintf(table, "  judged\t%s\tfrom %s%s\n", plural(z.Requests, "request"), about, plural(z.Clients, "client"))
	if z.Refused == 0 {
		fmt.Fprint(table, "  refused\tnone\n")
	} else {
		row("refused", z.Refused, z.ClientsRefused)
	}
	if z.Delayed > 0 {
		row("delayed", z.Delayed, z.ClientsDelayed)
	}
	_ = table.Flush() // a builder takes all
}

func (e Events) in(unit config.Unit) string {
	switch {
	case e == algorithms.NoEvents:
		return "none"
	case unit == config.Bytes || unit == config.Milliseconds:
		return unit.Format(int64(e))
	}
	return humanize.Comma(int64(e))
}

// asOption is exact, and can be pasted into a config.
func (e Events) asOption(unit config.Unit) string {
	switch {
	case e == algorithms.NoEvents:
		return "no events would do: raise burst"
	case unit == config.Bytes:
		return fmt.Sprintf("events %d (%s)", e, e.in(unit))
	case unit == config.Milliseconds:
		return fmt.Sprintf("events %dms", e)
	}
	return "events " + strconv.FormatInt(int64(e), 10)
}

func (p *Peaks) print(w *strings.Builder, unit config.Unit, role string) {
	w.WriteString("\n")
	if role != "" {
		w.WriteString(terminal.Wrap("  ", fmt.Sprintf("role %s: %s, %s", role, p.limit, plural(p.clients, "client"))))
	}
	tallest := slices.MaxFunc(p.Histogram, func(a, b Bar) int { return int(a.Clients - b.Clients) }).Clients
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "PEAK\tCLIENTS\t\n")
	for _, bar := range p.Histogram {
		label := bar.To.in(unit)
		if bar.From < bar.To {
			label = "≤ " + label
		}
		length := int((bar.Clients*barWidth + tallest - 1) / tallest)
		fmt.Fprintf(table, "%s\t%s\t%s\n", label, humanize.Comma(bar.Clients), strings.TrimRight("  "+strings.Repeat("█", length), " "))
		if bar.To == p.Events {
			fmt.Fprintf(table, "\t\t  %s limit %s\n", strings.Repeat("─", barWidth/2), p.Events.in(unit))
		}
	}
	_ = table.Flush() // a builder takes all
	if p.Suggested != nil {
		p.printSuggestion(w, unit)
	}
}

func (p *Peaks) printSuggestion(w io.Writer, unit config.Unit) {
	withBurst := ""
	if p.burst > 0 {
		withBurst = ", with burst " + p.burst.in(unit)
	}
	fmt.Fprintf(w, "\n  To leave untouched%s:\n    99%% of the clients    %s\n    99.9%%                 %s\n    all                   %s\n",
		withBurst, p.Suggested.P99.asOption(unit), p.Suggested.P999.asOption(unit), p.Suggested.All.asOption(unit))
}

func (z *ZoneReport) printWorst(w *strings.Builder) {
	if len(z.Worst) == 0 {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	title := "WORST CLIENTS"
	if slices.ContainsFunc(z.Worst, func(client Worst) bool { return strings.Contains(client.Key, key.Ellipsis) }) {
		title += " (--reveal shows them)"
	}
	fmt.Fprintf(table, "\nREFUSED\tDELAYED\tPEAK\t  %s\n", title)
	for _, client := range z.Worst {
		fmt.Fprintf(table, "%s\t%s\t%s\t  %s\n", humanize.Comma(client.Refused), humanize.Comma(client.Delayed), client.Peak.in(z.Unit), terminal.Cut(client.Key, keyWidth))
	}
	_ = table.Flush() // a builder takes all
}
