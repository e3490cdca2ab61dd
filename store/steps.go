package store

// A Step is the part of a request that one store decides at once.
type Step struct {
	Store Store
	// Picks reports whether check i belongs to the step.
	Picks func(i int) bool
}

// ReserveInSteps completes a reservation that no one store can make by itself.
// results has the answers so far. Each step reserves its checks, or only judges them
// once stops says that the request cannot go on. If it cannot in the end, all that
// was reserved is refunded through whole.
//
// That never admits too many. Until its refund, a reservation may keep out another request.
func ReserveInSteps(whole Store, checks []Check, results Results, stops func(Results) bool, steps ...Step) {
	for _, step := range steps {
		verb := step.Store.Reserve
		if stops(results) {
			verb = step.Store.Judge
		}
		Fill(results, verb, checks, step.Picks)
	}
	if stops(results) {
		Cancel(whole, results)
	}
}

// Cancel refunds every reservation in results, and brings their usage up to date.
func Cancel(s Store, results Results) {
	var refunds []Settlement
	var cancelled []*Result
	for i := range results {
		if result := &results[i]; result.Reserved {
			refunds = append(refunds, result.Receipt().Refund())
			cancelled = append(cancelled, result)
		}
	}
	if len(refunds) == 0 {
		return
	}
	for n, after := range s.Settle(refunds) {
		result := cancelled[n]
		result.Reserved = false
		if after.Err == nil {
			result.Used, result.Pending, result.Reset, result.Reply = after.Used, after.Pending, after.Reset, after.Reply
		}
	}
}
