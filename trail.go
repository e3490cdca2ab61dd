package sluice

import (
	"context"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/quota"
	"github.com/caddysluice/caddy-sluice/internal/request/reading"
)

// trailName is how one handler finds those before it. No template can name this
// placeholder, for its brace.
const trailName = "}rate_limit"

// A trail is one request's way through all handlers, and what their placeholders say.
type trail struct {
	first, latest *passage
	// client ends when the client leaves, which the request's own context may not.
	client         context.Context
	outlivesClient bool
}

func trailOf(r *http.Request) *trail {
	repl := reading.ReplacerOf(r)
	if found, ok := repl.Get(trailName); ok {
		return found.(*trail)
	}
	t := &trail{client: r.Context()}
	repl.Map(t.placeholder)
	return t
}

// A blank is a number that does not apply. It is written as nothing, but an
// expression can compare it, where no value at all would be an error.
type blank int64

func (blank) String() string { return "" }

// placeholder provides {http.rate_limit.*}. They tell of the zone that refused
// or, if none did, of the one closest to it.
func (t *trail) placeholder(name string) (any, bool) {
	if name == trailName {
		return t, true
	}
	name, ours := strings.CutPrefix(name, "http."+moduleName+".")
	if !ours {
		return nil, false
	}
	last := t.first // a limit in an error route may have run after the refusal
	for last != nil && last.refusal == nil && last.next != nil {
		last = last.next
	}
	refused := last != nil && last.refusal != nil

	switch name {
	case "exceeded.name":
		if refused {
			return last.claims[last.refusal.check].zone.name, true
		}
		return "", true
	case "retry_after":
		if refused && last.refusal.wait > 0 {
			return last.refusal.wait.Seconds(), true
		}
		return blank(0), true
	case "limit", "remaining":
		all := last.standings(nil, true)
		if len(all) == 0 {
			return blank(math.MaxInt64), true
		}
		tightest := slices.MinFunc(all, quota.Compare)
		if name == "remaining" {
			return tightest.Remaining, true
		}
		limit, _ := strconv.ParseInt(tightest.Policy.Limit, 10, 64)
		return limit, true
	}
	return nil, true
}
