// Package lease decides without a shared store whenever that changes no answer, and
// whenever the store fails.
//
// A node that keeps seeing a key takes a lease on it: units that the shared store sets
// aside, and that the node spends from its own copy of the account. It writes down when,
// and the store charges that journal at those times. A request that needs to know what a
// lease has spent has it recalled. An outage is a lease that nobody has granted: what is
// admitted meanwhile goes into the same journal.
package lease

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/table"
)

// A Failure says what becomes of a request that the shared store fails.
type Failure uint8

const (
	// Local decides it here, within this node's share of the key.
	Local Failure = iota
	// Split is Local, but a key that the node has not seen is shared evenly among all nodes.
	Split
	// Deny returns the shared store's error.
	Deny
)

// Options need a Timeout.
type Options struct {
	OnFailure Failure
	// Timeout is how long a request waits for the leases that it has recalled.
	Timeout time.Duration
	// OnError, if set, is called for each verb that the shared store fails.
	OnError func()
	// Sources, if set, counts where reservations were decided.
	Sources *store.Sources
}

// Store is a shared store as one node uses it. A result that was decided in an outage has
// its Outage set, and none has an Err except under Deny.
//
// It can err towards refusing: spending is dated late by up to a grain, and a lease that
// does not come back counts as spent. In an outage it can err both ways, since it has to
// guess what other nodes admit.
type Store struct {
	shared  store.Shared
	table   *table.Table
	node    *Node
	options Options
	// number is higher in a store that was opened later.
	number int64

	// epoch changes when recalls may have been missed, which ends all leases.
	epoch           atomic.Int64
	stopped, closed atomic.Bool

	recalls, renewals queue
	schedule          schedule

	closing chan struct{}
	workers sync.WaitGroup
}

// Open returns a store that must be closed. It takes no lease until it is started.
func (n *Node) Open(shared store.Shared, options Options) *Store {
	if options.Sources == nil {
		options.Sources = new(store.Sources)
	}
	s := &Store{shared: shared, table: n.table, node: n, options: options, number: n.opened.Add(1), closing: make(chan struct{})}
	s.recalls.wake, s.renewals.wake = make(chan struct{}, 1), make(chan struct{}, 1)
	shared.Listen(listener{s})
	return s
}

// HandBack returns all leases, and takes no more. It also sends what the shared store has missed.
func (s *Store) HandBack() {
	s.stopped.Store(true)
	s.epoch.Add(1)
	for batch := range slices.Chunk(s.schedule.all(), batchSize) {
		s.syncDue(batch, routine)
	}
	s.sendBacklog()
}

// Close does not close the shared store.
func (s *Store) Close() {
	close(s.closing)
	s.workers.Wait()
	s.HandBack()
	s.leaveFleet()
	s.closed.Store(true)
}

// Leases counts those that the store holds or has asked for.
func (s *Store) Leases() int { return s.schedule.size() }

func (s *Store) countFailure(results store.Results) {
	if s.options.OnError != nil && results.Unanswered() {
		s.options.OnError()
	}
}

var _ store.Store = (*Store)(nil)
