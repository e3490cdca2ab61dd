// Package store is the contract of every place where counts are kept. It has one
// idea: reserve, then settle. A request reserves its cost in all its zones at once,
// and each reservation has a receipt, with which it is later settled at what it cost.
//
// memory and redis keep accounts. The other packages below this one each wrap a
// store to do one job, and storetest holds them all to the same contract.
package store

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// A Store keeps accounts, and owns the clock that they are judged by. It is safe
// for concurrent use. Each verb returns one result for each item, in order.
//
// No verb takes a context: a store bounds its own time, and a client that hangs up
// must not leave a reservation in doubt.
type Store interface {
	// Reserve takes the cost of every check, or of none if one blocks the request.
	// It starts the bans that are due. The keys must be distinct.
	Reserve(checks []Check) Results
	// Judge is Reserve for a request that cannot go on yet, or at all: it starts
	// the same bans, and reserves nothing.
	Judge(checks []Check) Results
	// Peek says how Reserve would fare, and changes nothing.
	Peek(checks []Check) Results
	// Settle makes reservations final, each at its amount. Like the verbs below, it
	// answers what Peek would say next.
	Settle(settlements []Settlement) Results
	// Renew keeps slots and pending reservations from being taken for a dead node's.
	Renew(receipts []Receipt) Results
	// Reset forgets the usage and the bans of the checks' keys.
	Reset(checks []Check) Results
}

// A Zone is what the keys of one budget have in common. It does not change once in use.
type Zone struct {
	Name string
	// DryRun zones are counted like any other, but never block a request.
	DryRun bool
	// PerNode zones are counted by each node alone, even where there is a shared store.
	PerNode bool
}

// A Key names one account. It is a hash, which covers the algorithm and the
// window: the stored state means nothing under any other.
type Key [16]byte

// A Check asks one key for one request's cost.
type Check struct {
	Zone  *Zone
	Key   Key
	Limit *algorithms.Limit
	Cost  int64
	// Request is a random number from 1 to MaxRequest. It names the request's slot or its
	// metered reservation, so that two stores which are both asked for it agree that it is the same one.
	// A store sets it to 0 in the result of a reservation that it could not keep by that name.
	Request int64
	// Waited is set while the request is in a node's line for this key's slots. A shared store
	// then keeps it a place among the nodes, until it reserves or its slot is refunded.
	Waited algorithms.Micros
}

// An Item is what a verb takes a list of: a check, or anything that has one inside.
type Item interface{ check() Check }

func (c Check) check() Check { return c }

// CheckOf returns the check in an item.
func CheckOf[T Item](item T) Check { return item.check() }

// MaxRequest is within what Lua's numbers hold exactly.
const MaxRequest = 1 << 52

// RandomID returns a number from 1 to MaxRequest, to name a request, a lease or a node.
func RandomID() int64 { return 1 + rand.Int64N(MaxRequest) }

// ErrNotApplied marks a failure after which the store is known to be unchanged.
// After any other, the call may have run and must not be sent again.
var ErrNotApplied = errors.New("not applied")

// NotApplied marks a failure with ErrNotApplied.
func NotApplied(cause error) error { return fmt.Errorf("%w (%w)", cause, ErrNotApplied) }

// A Clock tells the time. Where one is optional, nil stands for the store's own.
type Clock func() algorithms.Micros
