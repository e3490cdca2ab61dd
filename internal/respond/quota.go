package respond

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/decide"
)

// Names are in Go's canonical case, so that other handlers find them.
const (
	limitHeader, legacyLimitHeader         = "Ratelimit-Limit", "X-Ratelimit-Limit"
	remainingHeader, legacyRemainingHeader = "Ratelimit-Remaining", "X-Ratelimit-Remaining"
	resetHeader, legacyResetHeader         = "Ratelimit-Reset", "X-Ratelimit-Reset"
	policyHeader                           = "Ratelimit-Policy"
	draft10Header                          = "Ratelimit"
)

// A quota is where a request leaves its client, in the zones that it is told of.
type quota interface {
	Tightest() (_ decide.Standing, found bool)
	Standings() []decide.Standing
}

// writeQuota leaves one set of quota headers in h: those of the tightest standing, unless
// h already has a tighter set from a backend. It reports whether the client is told of any zone.
func writeQuota(h http.Header, q quota) (told bool) {
	s, found := q.Tightest()
	if !found {
		return false
	}
	if hasQuota(h) {
		if theirs, ok := remainingIn(h); ok && theirs <= s.Remaining && !s.Refused {
			return true
		}
		removeQuota(h)
	}
	if s.Style == config.Draft10 {
		writeDraft10(h, q.Standings())
	} else {
		writeStanding(h, &s)
	}
	return true
}

func writeStanding(h http.Header, s *decide.Standing) {
	values := valuesOf(s)
	// Each header's part of the array is capped, so that an Add cannot reach the next.
	limit, remaining, reset, policy := values[0:1:1], values[1:2:2], values[2:3:3], values[3:]
	if s.Style == config.Legacy {
		h[legacyLimitHeader], h[legacyRemainingHeader], h[legacyResetHeader] = limit, remaining, reset
		return
	}
	h[limitHeader], h[remainingHeader], h[resetHeader] = limit, remaining, reset
	if s.Limit.Reserves != algorithms.Slot {
		h[policyHeader] = policy
	}
}

// valuesOf returns the limit, what remains, the reset and the policy. All four are cut
// from one string, since every response pays for this.
func valuesOf(s *decide.Standing) []string {
	reset := s.Reset
	if s.Style != config.Standard {
		reset += algorithms.Micros(s.From.UnixMicro())
	}
	digits := strconv.AppendInt(make([]byte, 0, 64), s.Remaining, 10)
	resetAt := len(digits)
	digits = strconv.AppendInt(digits, reset.Seconds(), 10)
	policyAt := len(digits)
	text := string(appendPolicy(digits, s))
	limit, _, _ := strings.Cut(text[policyAt:], ";")
	return []string{limit, text[:resetAt], text[resetAt:policyAt], text[policyAt:]}
}

// appendPolicy writes a limit as in "100;w=60".
func appendPolicy(text []byte, s *decide.Standing) []byte {
	l := s.Limit
	text = strconv.AppendInt(text, l.Quota(), 10)
	if l.Reserves == algorithms.Slot {
		return append(text, `;qu="concurrent-requests"`...)
	}
	if s.Unit == config.Bytes && s.Style == config.Draft10 {
		text = append(text, `;qu="content-bytes"`...)
	}
	period := l.Period()
	if l.Calendar != nil {
		start, end := l.WindowAt(algorithms.Micros(s.From.UnixMicro()))
		period = end - start
	}
	return strconv.AppendInt(append(text, ";w="...), period.Seconds(), 10)
}

// writeDraft10 lists each zone once, with the tightest of its keys.
func writeDraft10(h http.Header, standings []decide.Standing) {
	slices.SortStableFunc(standings, func(a, b decide.Standing) int { return decide.Tighter(&a, &b) })
	var zones, items, policies []string
	for _, s := range standings {
		if slices.Contains(zones, s.Zone) {
			continue
		}
		name := `"` + url.PathEscape(s.Zone) + `"`
		zones = append(zones, s.Zone)
		items = append(items, fmt.Sprintf("%s;r=%d;t=%d", name, s.Remaining, s.Reset.Seconds()))
		policies = append(policies, name+";q="+string(appendPolicy(make([]byte, 0, 64), &s)))
	}
	h[draft10Header], h[policyHeader] = []string{strings.Join(items, ", ")}, []string{strings.Join(policies, ", ")}
}
