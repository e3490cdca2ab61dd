package store

import "github.com/caddysluice/caddy-sluice/algorithms"

// A Result is the answer to one check. It carries that check, and so the limit that applied.
type Result struct {
	Check
	algorithms.Result
	// Settled is set by whoever has settled a pending reservation.
	Settled bool
	// MayLag is set if Used may lack what other nodes have spent in the last second.
	MayLag bool
	// Spent adds up what the request has been settled at, and what it has spent since.
	Spent int64
	// Err is set if no store could answer. The request's other checks are decided as
	// if this one had been allowed.
	Err error
	// Outage is the shared store's error, if the node's own copy answered in its place.
	Outage error
	// Reply is set by a shared store, for the store that keeps the node's copy.
	Reply *Reply

	ticket  algorithms.Ticket
	spentAt algorithms.Micros
}

// Blocks reports whether the verdict stops the request.
func (r *Result) Blocks() bool {
	return r.Err == nil && r.Verdict != algorithms.Allowed && (!r.Zone.DryRun || r.Verdict == algorithms.Leased)
}

// Failed reports whether the request lacks an answer that it needs.
func (r *Result) Failed() bool { return r.Err != nil && !r.Zone.DryRun }

// Unanswered reports whether the shared store has failed, even if the node's copy has answered.
func (r *Result) Unanswered() bool { return r.Err != nil || r.Outage != nil }

// Delay is how long an allowed request has to wait before it goes on, or would if
// the zone were no dry run.
func (r *Result) Delay() algorithms.Micros {
	if r.Err != nil || r.Verdict != algorithms.Allowed {
		return 0
	}
	used := r.Used
	if !r.Reserved {
		used += r.Cost
	}
	const finestTimer = algorithms.Second / 1000
	if delay := max(r.Wait, r.Limit.Delay(used)); delay >= finestTimer {
		return delay
	}
	return 0
}

// Results are those of one call.
type Results []Result

// ResultsFor returns a result for each item, with nothing in it but the item's check.
func ResultsFor[T Item](items []T) Results {
	results := newResults(len(items))
	for i := range items {
		results[i].Check = items[i].check()
	}
	return results
}

// Blocked reports whether any verdict stops the request.
func (rs Results) Blocked() bool {
	for i := range rs {
		if rs[i].Blocks() {
			return true
		}
	}
	return false
}

// BlockedOrFailed reports whether the request is blocked, or lacks an answer.
func (rs Results) BlockedOrFailed() bool {
	for i := range rs {
		if rs[i].Blocks() || rs[i].Failed() {
			return true
		}
	}
	return false
}

// Unanswered reports whether the shared store has failed any of them.
func (rs Results) Unanswered() bool {
	for i := range rs {
		if rs[i].Unanswered() {
			return true
		}
	}
	return false
}

// Fill calls a verb with the items that pick chooses, if there are any, and puts
// its answers in their places in results.
func Fill[T Item](results Results, verb func([]T) Results, items []T, pick func(i int) bool) {
	indexes := make([]int, 0, 8)
	for i := range items {
		if pick(i) {
			indexes = append(indexes, i)
		}
	}
	if len(indexes) == 0 {
		return
	}
	picked := items
	if len(indexes) < len(items) {
		picked = make([]T, len(indexes))
		for n, i := range indexes {
			picked[n] = items[i]
		}
	}
	answers := verb(picked)
	for n, i := range indexes {
		results[i] = answers[n]
	}
	answers.Recycle()
}
