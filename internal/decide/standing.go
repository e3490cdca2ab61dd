package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
)

// A Standing is where a request leaves its client in one zone.
type Standing struct {
	Zone  string
	Limit *algorithms.Limit
	// Style is how the client is told. It is config.Off for a zone that is hidden.
	Style config.QuotaStyle
	// Remaining units pay for Remaining/Cost more requests like this one.
	Remaining, Cost int64
	// Reset is counted from From.
	Reset algorithms.Micros
	From  time.Time
	// Refused is set for the zone that refused the request.
	Refused bool
}

// Tighter puts first the standing that is closest to a refusal.
func Tighter(a, b Standing) int {
	switch {
	case a.Refused && !b.Refused:
		return -1
	case b.Refused && !a.Refused:
		return 1
	}
	return cmp.Or(cmp.Compare(a.Remaining/a.Cost, b.Remaining/b.Cost), cmp.Compare(a.Remaining, b.Remaining), cmp.Compare(b.Reset, a.Reset))
}

// AppendStandings lists those of all enforced zones on the trail, the latest handler's first.
func (t *Trail) AppendStandings(list []Standing) []Standing { return appendStandings(list, t.outcomes) }

func appendStandings(list []Standing, outcomes []*Outcome) []Standing {
	for _, o := range slices.Backward(outcomes) {
		for answer := range o.Answers {
			if !answer.Zone.DryRun && answer.Result.Err == nil {
				list = append(list, o.standingOf(answer))
			}
		}
	}
	return list
}

func (o *Outcome) standingOf(answer Answer) Standing {
	result, limit := answer.Result, answer.Result.Limit
	s := Standing{
		Zone: answer.Zone.Name, Limit: limit, Style: o.Demand.Policy.QuotaStyle,
		Remaining: limit.Remaining(result.Used), Cost: result.Cost,
		Reset: max(0, result.Reset-algorithms.MicrosOf(o.Waited)), From: o.At.Add(o.Waited),
		Refused: o.Refusal != nil && o.Refusal.Result == result,
	}
	switch {
	case s.Refused && o.Refusal.RetryAfter > 0:
		s.Reset = o.Refusal.RetryAfter
	case result.Verdict == algorithms.Refused:
		s.Reset = result.Wait
	case limit.Reserves == algorithms.Slot:
		s.Reset = algorithms.Second
	case limit.Algorithm == algorithms.SlidingCounter:
		s.Reset = min(s.Reset, limit.Window) // its tail is longer than the window that clients are told
	}
	if result.Ban > 0 {
		s.Remaining = 0
	}
	if answer.Zone.Options.HideHeaders {
		s.Style = config.Off
	}
	return s
}
