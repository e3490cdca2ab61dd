package decide

import (
	"math"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/config"
)

// A blank is a number that does not apply. It is written as nothing, but an
// expression can compare it, where no value at all would be an error.
type blank int64

func (blank) String() string { return "" }

// placeholder provides {http.rate_limit.*}. They tell of the zone that refused
// or, if none did, of the one closest to it.
func (t *Trail) placeholder(name string) (any, bool) {
	if name == trailName {
		return t, true
	}
	name, ours := strings.CutPrefix(name, "http."+config.Name+".")
	if !ours {
		return nil, false
	}

	s := t.summarize()
	switch {
	case name == "exceeded.name" && s.refusedBy == nil:
		return "", true
	case name == "exceeded.name":
		return s.refusedBy.Name, true
	case name == "retry_after" && s.retryAfter == 0:
		return blank(0), true
	case name == "retry_after":
		return s.retryAfter.Seconds(), true
	case name != "limit" && name != "remaining":
		return nil, true
	case s.limit == nil:
		return blank(math.MaxInt64), true
	case name == "limit":
		return s.limit.Quota(), true
	}
	return s.remaining, true
}

// summarize leaves out what a limit in an error route says after a refusal.
func (t *Trail) summarize() summary {
	s, outcomes := t.past, t.outcomes
	if s.refusedBy != nil {
		return s
	}
	if i := slices.IndexFunc(outcomes, func(o *Outcome) bool { return o.Refusal != nil }); i >= 0 {
		outcomes, s.refusedBy, s.retryAfter = outcomes[:i+1], outcomes[i].Refusal.Zone, outcomes[i].Refusal.RetryAfter
	}
	if tightest, found := tightestOf(outcomes, false); found && (s.limit == nil || tightest.Refused || tightest.Remaining < s.remaining) {
		s.limit, s.remaining = tightest.Limit, tightest.Remaining
	}
	return s
}
