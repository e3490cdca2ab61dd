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
	Unit  config.Unit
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
func Tighter(a, b *Standing) int {
	switch {
	case a.Refused && !b.Refused:
		return -1
	case b.Refused && !a.Refused:
		return 1
	case a.Cost != b.Cost && a.Remaining/a.Cost != b.Remaining/b.Cost:
		return cmp.Compare(a.Remaining/a.Cost, b.Remaining/b.Cost)
	}
	return cmp.Or(cmp.Compare(a.Remaining, b.Remaining), cmp.Compare(b.Reset, a.Reset))
}

// Tightest returns the first by Tighter of the standings that clients are told.
func (t *Trail) Tightest() (_ Standing, found bool) { return tightestOf(t.outcomes, true) }

// Standings lists those that clients are told, the latest handler's first.
func (t *Trail) Standings() (list []Standing) {
	for _, o := range slices.Backward(t.outcomes) {
		for i := range o.Results {
			if s := new(Standing); o.fillStanding(i, s) && s.Style != config.Off {
				list = append(list, *s)
			}
		}
	}
	return list
}

func tightestOf(outcomes []*Outcome, onlyTold bool) (tightest Standing, found bool) {
	var s Standing
	for _, o := range slices.Backward(outcomes) {
		for i := range o.Results {
			counts := o.fillStanding(i, &s) && (!onlyTold || s.Style != config.Off)
			if counts && (!found || Tighter(&s, &tightest) < 0) {
				tightest, found = s, true
			}
		}
	}
	return tightest, found
}

// fillStanding reports false for a result that has none: a dry run's, or a failure.
func (o *Outcome) fillStanding(i int, s *Standing) bool {
	result, zone, limit := &o.Results[i], o.Demand.Origins[i].Zone, o.Results[i].Limit
	if zone.DryRun || result.Err != nil {
		return false
	}
	s.Zone, s.Limit, s.Unit, s.Style = zone.Name, limit, zone.Unit, o.Demand.Policy.QuotaStyle
	s.Remaining, s.Cost, s.Reset, s.From = limit.Remaining(result.Used), result.Cost, result.Reset, o.At
	s.Refused = o.Refusal != nil && o.Refusal.Result == result
	if o.Waited != 0 {
		s.Reset, s.From = max(0, s.Reset-algorithms.MicrosOf(o.Waited)), o.At.Add(o.Waited)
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
	if zone.Options.HideHeaders || zone.Unit == config.Money {
		s.Style = config.Off
	}
	return true
}
