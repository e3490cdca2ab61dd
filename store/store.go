// Package store defines where counts are kept.
package store

import (
	"errors"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// A Store keeps accounts, and owns the clock that they are judged by. It is
// safe for concurrent use.
type Store interface {
	// Do applies op to all checks of one request, whose keys are distinct, and
	// returns one result for each. It takes no context: a store bounds its own
	// time, and a client that hangs up must not leave a charge in doubt.
	Do(op Op, checks []Check) []Result
}

// An Op is something to do with accounts.
type Op uint8

const (
	// Take charges every check, or none if one is not allowed. It starts the
	// bans that are due.
	Take Op = iota
	// Knock is a Take that something else has already refused.
	Knock
	// Peek says how a Take would fare, and changes nothing.
	Peek
	// Keep makes provisional charges final.
	Keep
	// Refund undoes charges and frees leases.
	Refund
	// Restore records what was granted elsewhere, and renews leases.
	Restore
	// Reset forgets usage and bans.
	Reset
)

// A Key names one account. It is a hash, which covers the algorithm and the
// window: the stored state means nothing under any other.
type Key [16]byte

// A Check is one request's claim on one key.
type Check struct {
	Zone  string
	Key   Key
	Limit *algorithms.Limit
	algorithms.Claim
	// Dry checks are counted like any other, but never stop the rest.
	Dry bool
	// Local checks stay in this process.
	Local bool
}

// A Result answers a Check. After Keep, Refund, Restore and Reset it is what a
// Peek would say next.
type Result struct {
	algorithms.Result
	// Err is set if the store failed for this key. The other checks are decided
	// as if this one had been allowed.
	Err error
	// Local is set if this process decided.
	Local bool
	// Sequence orders the results of a shared store, which reach their callers
	// in any order.
	Sequence uint64
}

// ErrNotApplied marks a failure after which the store is known to be unchanged.
// After any other, the operation may have run and must not be sent again.
var ErrNotApplied = errors.New("not applied")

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
	check.Ticket, check.Patient = result.Ticket, false
	return check
}

// A Clock tells the time. Tests inject one; nil stands for the store's own.
type Clock func() algorithms.Micros
