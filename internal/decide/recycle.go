package decide

import (
	"slices"
	"sync"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/store"
)

var outcomes = sync.Pool{New: func() any { return new(Outcome) }}

// A summary is what placeholders tell of some outcomes.
type summary struct {
	// limit is nil if no zone applied. It and remaining are the tightest zone's.
	limit     *algorithms.Limit
	remaining int64
	// refusedBy is nil if none refused.
	refusedBy  *policy.Zone
	retryAfter algorithms.Micros
}

type payment struct {
	key  store.Key
	cost int64
}

// recycle lets other requests have the memory of the trail's outcomes, once the response is
// out. The trail itself lives on, for the access log and any handler that still runs, so
// it keeps what those can ask.
func (t *Trail) recycle() {
	if slices.ContainsFunc(t.outcomes, (*Outcome).mayBeInUse) {
		return
	}
	t.past = t.summarize()
	for _, o := range t.outcomes {
		t.paid = slices.Grow(t.paid, len(o.Results))
		for i := range o.Results {
			if result := &o.Results[i]; result.Reserved && result.Limit.Reserves != algorithms.Slot {
				t.paid = append(t.paid, payment{result.Key, result.Cost})
			}
		}
		o.Results.Recycle()
		o.Demand.Recycle()
		*o = Outcome{}
		outcomes.Put(o)
	}
	clear(t.outcomes)
	t.outcomes = t.outcomes[:0]
}

// mayBeInUse is true wherever an error route or another goroutine might come to it.
func (o *Outcome) mayBeInUse() bool {
	return !o.ended || !o.answered || o.grace != nil || o.Abandoned || !o.Demand.Request.IsSelfContained()
}
