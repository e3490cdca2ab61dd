package decide

import (
	"encoding/json"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/store"
)

// Usage is where a caller stands in one zone, as it is told in JSON.
type Usage struct {
	Limit     json.Number `json:"limit"`
	Used      json.Number `json:"used"`
	Remaining json.Number `json:"remaining"`
	Unit      config.Unit `json:"unit,omitempty"`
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
	least := map[string]int64{}
	for i, result := range o.waiter.Peek(d.Checks) {
		zone, limit, reset := d.Origins[i].Zone, result.Limit, result.Reset
		if limit.Algorithm == algorithms.FixedWindow && result.Used == 0 {
			_, end := limit.WindowAt(now)
			reset = end - now
		}
		remaining, ban := limit.Remaining(result.Used), max(result.Ban, bans[result.Key])
		if ban > 0 {
			remaining, reset = 0, max(ban, result.Wait)
		}
		if other, found := least[zone.Name]; !found || remaining < other {
			unit := zone.Unit
			least[zone.Name] = remaining
			o.Usage[zone.Name] = Usage{unit.Number(limit.Quota()), unit.Number(result.Used), unit.Number(remaining), unit, reset.Seconds(), ban > 0}
		}
	}
}
