// Package quota tells clients where they stand, in response headers.
package quota

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// A Style is a family of headers.
type Style string

// The styles, by their words in a config.
const (
	Standard Style = "standard"
	Epoch    Style = "epoch"
	Draft10  Style = "draft10"
	Legacy   Style = "legacy"
	Off      Style = "off"
)

// Styles lists them all.
var Styles = []Style{Standard, Epoch, Draft10, Legacy, Off}

// Names are in Go's canonical case, so that other handlers find them.
const (
	limitHeader, legacyLimitHeader         = "Ratelimit-Limit", "X-Ratelimit-Limit"
	remainingHeader, legacyRemainingHeader = "Ratelimit-Remaining", "X-Ratelimit-Remaining"
	resetHeader, legacyResetHeader         = "Ratelimit-Reset", "X-Ratelimit-Reset"
	policyHeader                           = "Ratelimit-Policy"
	draft10Header                          = "Ratelimit"
)

// A Policy is the text that describes one limit of one zone.
type Policy struct {
	// Limit is the quota, in digits.
	Limit                 string
	policy, name, draft10 string
}

// NewPolicy formats once what every response repeats.
func NewPolicy(zone string, l *algorithms.Limit) *Policy {
	p := &Policy{Limit: strconv.FormatInt(l.Quota(), 10), name: `"` + url.PathEscape(zone) + `"`}
	if l.Algorithm.Leased {
		p.draft10 = fmt.Sprintf(`%s;q=%s;qu="concurrent-requests"`, p.name, p.Limit)
		return p
	}
	p.policy = fmt.Sprintf("%s;w=%d", p.Limit, l.Period().Seconds())
	p.draft10 = p.name + ";q=" + p.policy
	return p
}

// A Standing is where one request leaves a client in one zone.
type Standing struct {
	Policy *Policy
	Style  Style
	// Remaining units pay for Remaining/Cost more requests like this one.
	Remaining, Cost int64
	// Reset is counted from From.
	Reset algorithms.Micros
	From  time.Time
	// Fired is set for the zone that refused the request.
	Fired bool
}

// Compare puts first the standing that is closest to a refusal.
func Compare(a, b Standing) int {
	switch {
	case a.Fired && !b.Fired:
		return -1
	case b.Fired && !a.Fired:
		return 1
	}
	return cmp.Or(cmp.Compare(a.Remaining/a.Cost, b.Remaining/b.Cost), cmp.Compare(a.Remaining, b.Remaining), cmp.Compare(b.Reset, a.Reset))
}

// Write leaves one set of quota headers in h: those of the tightest standing,
// unless h already has a tighter set from a backend. It may reorder standings.
func Write(h http.Header, standings []Standing) {
	if len(standings) == 0 {
		return
	}
	s := slices.MinFunc(standings, Compare)
	if hasQuota(h) {
		if theirs, ok := remainingIn(h); ok && theirs <= s.Remaining && !s.Fired {
			return
		}
		removeQuota(h)
	}
	if s.Style == Draft10 {
		writeDraft10(h, standings)
		return
	}

	reset := s.Reset
	if s.Style != Standard {
		reset += algorithms.Micros(s.From.UnixMicro())
	}
	// One array holds all values, each capped so that an Add cannot reach the next.
	values := []string{s.Policy.Limit, strconv.FormatInt(s.Remaining, 10), strconv.FormatInt(reset.Seconds(), 10), s.Policy.policy}
	if s.Style == Legacy {
		h[legacyLimitHeader], h[legacyRemainingHeader], h[legacyResetHeader] = values[0:1:1], values[1:2:2], values[2:3:3]
		return
	}
	h[limitHeader], h[remainingHeader], h[resetHeader] = values[0:1:1], values[1:2:2], values[2:3:3]
	if s.Policy.policy != "" {
		h[policyHeader] = values[3:]
	}
}

// A zone that charged several keys is listed once, with the tightest.
func writeDraft10(h http.Header, standings []Standing) {
	slices.SortStableFunc(standings, Compare)
	var names, items, policies []string
	for _, s := range standings {
		if !slices.Contains(names, s.Policy.name) {
			names, policies = append(names, s.Policy.name), append(policies, s.Policy.draft10)
			items = append(items, fmt.Sprintf("%s;r=%d;t=%d", s.Policy.name, s.Remaining, s.Reset.Seconds()))
		}
	}
	h[draft10Header], h[policyHeader] = []string{strings.Join(items, ", ")}, []string{strings.Join(policies, ", ")}
}
