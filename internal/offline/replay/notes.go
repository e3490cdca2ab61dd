package replay

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/offline/sandbox"
	"github.com/caddysluice/caddy-sluice/internal/terminal"
)

// shortSpan is a window in which it matters where in a second a request came.
const shortSpan = 10 * algorithms.Second

type notes []string

// about notes something of some requests, unless there are none.
func (n *notes) about(requests int64, text string) {
	if requests > 0 {
		*n = append(*n, plural(requests, "request")+": "+text)
	}
}

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

func quoted(text string) string { return terminal.Plain(terminal.Cut(text, 60)) }

// notes name what has been assumed, and what was left out.
func (r *replay) notes() []string {
	n := notes(slices.Concat(r.box.Notes, r.logs.notes))
	n.about(r.intake.withoutSite.count, fmt.Sprintf("for a host that no site has, such as %s, so no limit applied. --host sends all to one site.", quoted(r.intake.withoutSite.example)))
	n.about(r.intake.redirected, "redirected to HTTPS, before any limit.")
	n.about(r.intake.throughUntrusted.count, fmt.Sprintf("through a proxy that the config does not trust, such as %s, and counted for the client that the log names. "+
		"On a server, all clients of a proxy share one limit unless it is in trusted_proxies.", quoted(r.intake.throughUntrusted.example)))
	n.about(r.turnedAway, "a 401, a 403 or a redirect with no identity in the log, and taken to have been turned away by the authentication.")
	n.about(r.redirectedPast, "a redirect with no identity in the log, and taken to have passed the authentication.")
	n.about(r.intake.log.Overdue, "left out. They lasted so long that the replay had passed their start when their line came.")
	if r.spendsTime {
		n.about(r.intake.onceRefused, "a 429 in the log, which counts as demand. What the backend would have said is not known. One that a zone refused takes the time and size of the last answer for its path, or else its directory.")
	} else {
		n.about(r.intake.onceRefused, "a 429 in the log, which counts as demand.")
	}
	if len(r.zones) > 1 && slices.ContainsFunc(r.byUse, func(z *tally) bool { return len(z.lacks) > 0 }) {
		n = append(n, "A request that a zone cannot judge passes it, so other zones may refuse more here than on a server.")
	}
	for _, lack := range sorted(r.routedWithout) {
		n = append(n, "A route was chosen without "+r.describe(lack))
	}
	return n
}

func sorted(lacks map[sandbox.Lack]int64) []sandbox.Lack {
	return slices.SortedFunc(maps.Keys(lacks), func(a, b sandbox.Lack) int {
		return strings.Compare(fmt.Sprint(a.Input, a.Why), fmt.Sprint(b.Input, b.Why))
	})
}

// describe ends a sentence with what is lacking, and adds the fix if there is one.
func (r *replay) describe(lack sandbox.Lack) string {
	logIt := func(placeholder string) string {
		if len(r.box.LogFields[placeholder]) > 0 {
			return "The config logs it, so these lines are older than that, or a limit had refused them first."
		}
		return fmt.Sprintf(`To log it, add "log_append %s %s" to the site.`, lack.Name[strings.LastIndex(lack.Name, ".")+1:], key.ShortForm("{"+placeholder+"}"))
	}
	switch {
	case lack.Why == sandbox.Redacted:
		return fmt.Sprintf("%s, which the log has as %s.", lack.Input, redacted)
	case lack.Why == sandbox.Filtered:
		return fmt.Sprintf("%s, which a log filter of the config deletes or replaces.", lack.Input)
	case lack.Why == sandbox.FromForwardAuth:
		return fmt.Sprintf("%s, which forward_auth sets. %s", lack.Input, logIt(key.HeaderPrefix+lack.Name))
	case lack.Kind == sandbox.Matcher:
		return fmt.Sprintf("%s, which is a plugin's.", lack.Input)
	case lack.Why == sandbox.FromPlugin:
		return fmt.Sprintf("%s, which a plugin sets. %s", lack.Input, logIt(lack.Name))
	}
	return fmt.Sprintf("%s, which is not in the log.", lack.Input)
}

func (r *replay) notesOn(zone *tally, report *ZoneReport) []string {
	var n notes
	for _, lack := range sorted(zone.lacks) {
		n.about(zone.lacks[lack], "not judged, since the zone needs "+r.describe(lack))
	}
	if zone.isInResponseRoute() {
		n = append(n, "It is not judged where it stands in a handle_response, since that needs the backend's own answer.")
	}
	if zone.requests == 0 {
		return n
	}
	n.about(zone.invalid, "no readable key, for which the answer is a 400.")
	if !zone.hasHadKey && zone.invalid < zone.requests {
		n = append(n, fmt.Sprintf("No request had a value for the key %s, so each counted by the next template, or by its client IP.", key.ShortForm(zone.Options.Key)))
	}
	if slices.ContainsFunc(zone.uses, (*sandbox.Zone).MayHideStatus) {
		n = append(n, "handle_errors answers some errors with another status. A server counts the error's, and the log has only the other, so this zone may refuse more than it does here.")
	}
	if zone.isPaced() {
		n = append(n, "It slows downloads down, and so has no peaks.")
	}
	if zone.ownLimits != nil {
		n = append(n, "The clients whose limit a placeholder gives are in no histogram.")
	}
	if limit := zone.Limit; !r.intake.hasFractions && (limit.Span() <= shortSpan || limit.Algorithm.Queues) {
		n = append(n, "The log has whole seconds, so the requests of each come at once. A short window then refuses more than it would have.")
	}
	if _, evictions := r.box.Engine.Table.Size(zone.Name); evictions > 0 {
		n = append(n, fmt.Sprintf("Its table was full, and dropped %s that still counted. Raise max_keys.", plural(evictions, "key")))
	}
	if report.Sampled {
		n = append(n, "It has so many clients that they are counted by a sample. Counts of requests, and the highest peak, are exact.")
	}
	return n
}
