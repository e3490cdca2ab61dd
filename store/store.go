// Package store defines where counts are kept.
package store

import (
	"errors"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// A Store keeps accounts, and owns the clock that they are judged by. It is
// safe for concurrent use.
type Store interface {
	// Do applies op to all checks and returns one result for each. The keys of
	// a Take or Knock must be distinct. There is no context: a store bounds its
	// own time, and a client that hangs up must not leave a charge in doubt.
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
	// Restore records what was granted elsewhere, and renews leases and
	// pending attempts.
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
	// Owed is copied from the Result that this check settles.
	Owed bool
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
	// Owed is set if it charged in place of a shared store that never saw the check.
	Owed bool
	// Sequence orders the results of a shared store, which reach their callers
	// in any order.
	Sequence uint64
}

// ErrNotApplied marks a failure after which the store is known to be unchanged.
// After any other, the operation may have run and must not be sent again.
var ErrNotApplied = errors.New("not applied")

// A Clock tells the time. Tests inject one; nil stands for the store's own.
type Clock func() algorithms.Micros
