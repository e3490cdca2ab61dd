package explain

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/terminal"
)

// mostAnswers keeps a long run of different waits within a screen.
const mostAnswers = 20

// String is the report for a terminal.
func (r *Report) String() string {
	w := new(strings.Builder)
	w.WriteString(r.title + "\n\n")
	r.printAnswers(w)

	var others, elsewhere []string
	for _, name := range slices.Sorted(maps.Keys(r.Zones)) {
		switch z := r.Zones[name]; {
		case z.Applies:
			z.print(w, name)
		case z.isElsewhere:
			elsewhere = append(elsewhere, name)
		default:
			others = append(others, terminal.Wrap("  "+name+": ", z.Reason))
		}
	}
	if len(elsewhere) > 0 {
		others = append(others, terminal.Wrap("  in other sites: ", strings.Join(elsewhere, ", ")))
	}
	if len(others) > 0 {
		w.WriteString("\nZones that do not apply:\n" + strings.Join(others, ""))
	}
	if len(r.Notes) > 0 {
		w.WriteString("\n")
	}
	for _, note := range r.Notes {
		w.WriteString(terminal.Wrap("Note: ", note))
	}
	return w.String()
}

func (r *Report) printAnswers(w *strings.Builder) {
	first, width := 1, 2*len(fmt.Sprint(len(r.Statuses)))+1
	for i, a := range r.Answers {
		numbers := fmt.Sprint(first)
		first += a.Times
		if a.Times > 1 {
			numbers += fmt.Sprint("-", first-1)
		}
		if fromEdge := min(i, len(r.Answers)-1-i); fromEdge < mostAnswers/2 {
			w.WriteString(terminal.Wrap(fmt.Sprintf("  %-*s  ", width, numbers), a.String()))
		} else if i == mostAnswers/2 {
			w.WriteString("  …\n")
		}
	}
}

func (a Answer) String() string {
	text := strings.TrimSpace(fmt.Sprint(a.Status, " ", http.StatusText(a.Status)))
	if a.Status == 0 {
		text = "the connection is cut"
	}
	if a.Held > 0 {
		text += ", after a wait of " + config.FormatDuration(time.Duration(a.Held*1000+0.5)*time.Millisecond, time.Hour)
	}
	if a.RefusedBy != "" {
		text += ", by zone " + a.RefusedBy
	}
	if a.RetryAfter > 0 {
		text += fmt.Sprint(", Retry-After: ", a.RetryAfter)
	}
	if a.Message != "" {
		text += ": " + a.Message
	}
	return text
}

func (z *Zone) print(w *strings.Builder, name string) {
	row := func(label, text string) { w.WriteString(terminal.Wrap(fmt.Sprintf("  %-9s", label), text)) }
	fmt.Fprintf(w, "\nzone %s\n", name)
	if z.Reason != "" {
		row("key", "none: "+z.Reason)
	}
	for _, each := range z.Keys {
		if z.lacksKey != "" {
			each += ", since the request has no " + z.lacksKey
		}
		row("key", each)
	}
	if z.Role != "" {
		row("role", z.Role)
	}
	row("limit", z.Rule+", "+z.Algorithm)
	if z.Cost != "" {
		row("cost", z.Unit.Show(z.Cost))
	}
	if z.DryRun {
		row("dry run", fmt.Sprintf("it would refuse %d and delay %d", z.Refused, z.Delayed))
	}
}
