package store

import (
	"errors"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// The rules that nodes and a shared store both keep to.
const (
	// LeasedPart says that a lease takes at most an eighth of what is left.
	LeasedPart = 8
	// SharedFrom is the smallest limit on which several nodes may hold leases at once.
	SharedFrom = 1000
	// MaxSpends is the most that one report has.
	MaxSpends = 48
)

// ErrCrowded is the failure of a new key that a full store has no room for.
var ErrCrowded = errors.New("the store is full, and takes no new keys of this zone")

// Shared is a store that several nodes use, and that lends them units. Its verbs answer
// algorithms.Leased for a key whose leases have to come back first, and recall those.
type Shared interface {
	Store
	// Sync takes what was spent without the store, and ends, renews or starts leases.
	Sync(reports []Report) Results
	// GiveUp stops waiting for the leases that were recalled. They go on holding their units.
	GiveUp(checks []Check) Results
	// Listen sets who hears of recalls. It is called once, before any verb.
	Listen(Listener)
	// Lends reports whether it is of any use to ask for a lease.
	Lends() bool
}

// A Listener holds leases. Its methods must not block.
type Listener interface {
	Recalled(lease int64)
	// Disconnected says that recalls may have been missed.
	Disconnected()
}

// A Spend is some units, and when they were spent.
type Spend struct {
	At    algorithms.Micros
	Units int64
}

// A Report is a node's account of one key. Its times are on the shared store's clock.
type Report struct {
	Check
	// OwnTime is set by a node that has never heard that clock for this key. It is the
	// node's own time, and all others are then on the node's clock.
	OwnTime algorithms.Micros
	// Lease is a random number that names the node's lease, or the one that it asks for.
	Lease int64
	// Spends are in order. They follow Before units that were reported under this lease.
	Spends []Spend
	Before int64
	// InDoubt is how many of their first units may have arrived already. It only matters
	// if the store does not know the lease, and so cannot tell.
	InDoubt int64
	// Debt is the least that the key is to have in use after them.
	Debt int64
	// BannedUntil is the end of a ban that the node has started.
	BannedUntil algorithms.Micros
	// Keep is what the node may yet spend or report of the lease. With 0 the lease is back.
	Keep int64

	// Want is the size that the lease should have from now on, and Least the smallest
	// that is of use. Without Want, it is not renewed.
	Want, Least int64
	// Life is how long it should last if no other node has one, and SharedLife otherwise.
	Life, SharedLife algorithms.Micros
	// Shared asks for a lease that leaves room for other nodes' in any case.
	Shared bool
	// Sent is the earliest time of anything that later reports will have.
	Sent algorithms.Micros
}

// A Reply is what a shared store adds to a result.
type Reply struct {
	// Sequence orders replies, which reach their callers in any order.
	Sequence uint64
	// At is the store's time. Asked is the node's steady time just before that.
	At, Asked algorithms.Micros
	// Snapshot is the account after this and the other requests of its Sequence. It may be empty.
	Snapshot algorithms.Snapshot
	// Grant answers a report.
	Grant Grant
}

// A Grant is a lease as it stands. Without Units, the node must spend no more of it.
type Grant struct {
	Units  int64
	Ends   algorithms.Micros
	Shared bool
}
