package algorithms

// A Verdict says whether a cost fits.
type Verdict uint8

const (
	// Allowed fits, perhaps after a wait.
	Allowed Verdict = iota
	// Refused does not fit yet, or the key is banned.
	Refused
	// Busy would fit if the pending reservations were refunded.
	Busy
	// TooCostly can never fit.
	TooCostly
	// Leased cannot be judged until the leases on the key are back. Only Redis says it,
	// and only the store that holds leases hears it.
	Leased
)

// A Result is a verdict and the key's state after it. A token bucket of 100 at
// 2 a second that has 10 left answers a cost of 13 with Refused, Used 90,
// Wait 1.5 s and Reset 45 s.
type Result struct {
	Verdict Verdict
	// Reserved is set if the cost was taken, and so is part of Used.
	Reserved bool
	// Used is the units that count now, rounded up. Pending of them are unsettled.
	Used, Pending int64
	// Wait is the time until the cost fits or, if Allowed, until its turn.
	Wait Micros
	// Reset is the time until Used is 0. It is 0 for slots, which end at any time.
	Reset Micros
	// Ban is how long the key stays banned.
	Ban Micros
}

// RetryAfter is the wait to advise. A busy key gets a short one, since its pending
// reservations may be refunded at any moment.
func (r *Result) RetryAfter() Micros {
	if r.Verdict == Busy {
		return Second
	}
	return r.Wait
}
