package decide

import (
	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// Usage is where a caller stands in one zone, as it is told in JSON.
type Usage struct {
	Limit     int64 `json:"limit"`
	Used      int64 `json:"used"`
	Remaining int64 `json:"remaining"`
	// Reset is in seconds.
	Reset  int64 `json:"reset"`
	Banned bool  `json:"banned,omitempty"`
}

// findUsage keeps of a zone's keys the one that has the least left.
func (o *Outcome) findUsage() {
	d, now := o.Demand, algorithms.Micros(o.waiter.Now().UnixMicro())
	if unreadable := d.Unreadable(); unreadable != nil {
		o.Err = unreadable
		return
	}
	bans := map[store.Key]algorithms.Micros{}
	for _, ban := range d.Bans {
		bans[ban.Check.Key] = ban.Left
	}

	o.Usage = map[string]Usage{}
	for _, result := range o.waiter.Peek(d.Checks) {
		limit, reset := result.Limit, result.Reset
		if limit.Algorithm == algorithms.FixedWindow && result.Used == 0 {
			_, end := limit.WindowAt(now)
			reset = end - now
		}
		usage := Usage{Limit: limit.Quota(), Used: result.Used, Remaining: limit.Remaining(result.Used), Reset: reset.Seconds()}
		if ban := max(result.Ban, bans[result.Key]); ban > 0 {
			usage.Remaining, usage.Reset, usage.Banned = 0, max(ban, result.Wait).Seconds(), true
		}
		if other, found := o.Usage[result.Zone.Name]; !found || usage.Remaining < other.Remaining {
			o.Usage[result.Zone.Name] = usage
		}
	}
}
