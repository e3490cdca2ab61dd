package store

import "github.com/caddysluice/caddy-sluice/algorithms"

// Blocks reports whether this result stops the request that made check.
func (r *Result) Blocks(check *Check) bool {
	return r.Err == nil && r.Verdict != algorithms.Allowed && !check.Dry
}

// Blocked reports whether any result stops the request.
func Blocked(checks []Check, results []Result) bool {
	for i := range results {
		if results[i].Blocks(&checks[i]) {
			return true
		}
	}
	return false
}

// Receipt is the check that keeps or refunds the charge in result.
func Receipt(check Check, result Result) Check {
	check.Ticket, check.Owed, check.Patient = result.Ticket, result.Owed, false
	// A lease that was granted here reaches the shared store when it is renewed.
	if !check.Limit.Algorithm.Leased {
		check.Local = result.Local
	}
	return check
}

// Undo refunds whatever results say was charged, and brings them up to date.
func Undo(s Store, checks []Check, results []Result) {
	var receipts []Check
	var places []int
	for i := range results {
		if results[i].Charged {
			receipts, places = append(receipts, Receipt(checks[i], results[i])), append(places, i)
		}
	}
	if len(receipts) == 0 {
		return
	}
	for n, after := range s.Do(Refund, receipts) {
		result := &results[places[n]]
		result.Charged, result.Ticket = false, 0
		if after.Err == nil {
			result.Used, result.Pending, result.Reset, result.Sequence = after.Used, after.Pending, after.Reset, after.Sequence
		}
	}
}

// DoSome applies op to the checks that pick chooses, and puts the answers in
// their places in results.
func DoSome(s Store, op Op, checks []Check, results []Result, pick func(i int) bool) {
	var picked []Check
	var places []int
	for i := range checks {
		if pick(i) {
			picked, places = append(picked, checks[i]), append(places, i)
		}
	}
	if len(picked) == 0 {
		return
	}
	for n, result := range s.Do(op, picked) {
		results[places[n]] = result
	}
}
