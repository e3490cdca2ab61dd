package fallback

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
)

// refusals remembers what the shared store has just refused, so that a flood
// does not reach it. Only time gives such a key room again, so the answer is the
// one that Redis would give, except for a second after a reset. A refusal that
// is pushed out of its place is merely asked for again.
type refusals [8192]atomic.Pointer[refusal]

// The cost must be the same: a higher one would have a longer wait.
type refusal struct {
	key                   store.Key
	limit                 *algorithms.Limit
	cost                  int64
	result                store.Result
	sent, received, until algorithms.Micros
}

func (r *refusals) place(check *store.Check) *atomic.Pointer[refusal] {
	return &r[(binary.LittleEndian.Uint64(check.Key[:])+uint64(check.Cost))%uint64(len(r))]
}

func (r *refusals) note(check *store.Check, result *store.Result, sent algorithms.Micros, local *memory.Store) {
	refunds := check.Limit.Provisional || check.Limit.Algorithm.Leased
	if result.Verdict != algorithms.Refused || refunds || check.Dry {
		return
	}
	lasts := min(result.Wait, algorithms.Second)
	if result.Ban > 0 {
		lasts = min(lasts, result.Ban) // a knock after it starts the next one
	}
	r.place(check).Store(&refusal{
		key: check.Key, limit: check.Limit, cost: check.Cost, result: *result,
		sent: sent, received: local.Now(), until: sent + lasts,
	})
}

func (r *refusals) recall(check *store.Check, now algorithms.Micros) *refusal {
	known := r.place(check).Load()
	if known == nil || known.key != check.Key || known.limit != check.Limit || known.cost != check.Cost ||
		now < known.sent || now >= known.until {
		return nil
	}
	return known
}

func (r *refusals) clear() {
	for i := range r {
		r[i].Store(nil)
	}
}

func (r *refusal) resultAt(now algorithms.Micros) store.Result {
	result, passed := r.result, max(0, now-r.received)
	result.Wait, result.Reset, result.Ban = result.Wait-passed, max(0, result.Reset-passed), max(0, result.Ban-passed)
	return result
}
