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
	// What a limit in an error route says after a refusal is left out.
	outcomes := t.outcomes
	var refusal *Refusal
	if i := slices.IndexFunc(outcomes, func(o *Outcome) bool { return o.Refusal != nil }); i >= 0 {
		outcomes, refusal = outcomes[:i+1], outcomes[i].Refusal
	}

	switch name {
	case "exceeded.name":
		if refusal == nil {
			return "", true
		}
		return refusal.Zone.Name, true
	case "retry_after":
		if refusal == nil || refusal.RetryAfter == 0 {
			return blank(0), true
		}
		return refusal.RetryAfter.Seconds(), true
	case "limit", "remaining":
		standings := appendStandings(nil, outcomes)
		if len(standings) == 0 {
			return blank(math.MaxInt64), true
		}
		tightest := slices.MinFunc(standings, Tighter)
		if name == "limit" {
			return tightest.Limit.Quota(), true
		}
		return tightest.Remaining, true
	}
	return nil, true
}
