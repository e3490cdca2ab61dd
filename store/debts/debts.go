// Package debts sends a shared store what it has missed in an outage, once it is back.
package debts

import (
	"errors"
	"slices"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

const (
	payBatch    = 64
	settleBatch = 16
	payInterval = 100 * time.Millisecond
)

// Store pays a key's debt before any call for that key, which would otherwise get the
// quota that it has already spent. A debt includes the settlements that failed. It pays
// the other debts in the background.
//
// It can err towards admitting: what may have arrived is not sent again, and what does
// not fit in the ledger is dropped. A refund that is dropped errs the other way.
type Store struct {
	shared store.Recorder
	local  store.Store
	ledger *Ledger
	payer  payer
	freed  freedSlots

	closing, closed chan struct{}
}

// New returns a store that must be closed. local is where the debts were run up, and
// says how much of each still counts. The ledger may outlive the store, so that the
// next one pays what this one could not.
func New(shared store.Recorder, local store.Store, ledger *Ledger) *Store {
	s := &Store{shared: shared, local: local, ledger: ledger, payer: ledger.join(), closing: make(chan struct{}), closed: make(chan struct{})}
	go s.payInBackground()
	return s
}

// Close makes a last attempt to pay. It does not close the shared store.
func (s *Store) Close() {
	close(s.closing)
	<-s.closed
	s.ledger.leave(s.payer)
}

// Owe implements mirror.Shared.
func (s *Store) Owe(check store.Check, cost int64) { s.ledger.add(s.payer, check, cost) }

// Pay implements mirror.Shared.
func (s *Store) Pay(check store.Check) {
	if errors.Is(afterPaying(s, s.shared.Record, []store.Record{{Check: check}})[0].Err, store.ErrNotApplied) {
		s.Owe(check, check.Cost)
	}
}

// Reserve implements store.Store.
func (s *Store) Reserve(checks []store.Check) store.Results {
	return afterPaying(s, s.shared.Reserve, checks)
}

// Judge implements store.Store.
func (s *Store) Judge(checks []store.Check) store.Results {
	return afterPaying(s, s.shared.Judge, checks)
}

// Peek implements store.Store.
func (s *Store) Peek(checks []store.Check) store.Results {
	return afterPaying(s, s.shared.Peek, checks)
}

// Renew implements store.Store.
func (s *Store) Renew(receipts []store.Receipt) store.Results {
	return afterPaying(s, s.shared.Renew, receipts)
}

// Settle implements store.Store. What fails is sent later, so that a right password
// does not stay counted as a wrong one.
func (s *Store) Settle(settlements []store.Settlement) store.Results {
	results := afterPaying(s, s.shared.Settle, settlements)
	for i := range results {
		switch err := results[i].Err; {
		case err != nil && results[i].Limit.Reserves == algorithms.Slot:
			s.freed.push(settlements[i])
		case errors.Is(err, store.ErrNotApplied):
			s.ledger.addSettlement(s.payer, settlements[i])
		}
	}
	return results
}

// Reset implements store.Store. It forgives the keys' debts too.
func (s *Store) Reset(checks []store.Check) store.Results {
	s.ledger.forgive(checks)
	return afterPaying(s, s.shared.Reset, checks)
}

// afterPaying fails the items whose debts cannot be paid, and calls verb with the rest.
func afterPaying[T store.Item](s *Store, verb func([]T) store.Results, items []T) store.Results {
	if s.ledger.isEmpty() {
		return verb(items)
	}
	results := store.ResultsFor(items)
	awaited, due := s.ledger.paymentsFor(s.payer, results)
	s.pay(due)
	for i, p := range awaited {
		if p != nil {
			<-p.done
			results[i].Err = p.err
		}
	}
	store.Fill(results, verb, items, func(i int) bool { return results[i].Err == nil })
	return results
}

func (s *Store) payInBackground() {
	defer close(s.closed)
	ticker := time.NewTicker(payInterval)
	defer ticker.Stop()
	for open := true; open; {
		select {
		case <-ticker.C:
		case <-s.closing:
			open = false
		}
		s.freed.sendTo(s.shared)
		for progress := true; progress; {
			progress = s.pay(s.ledger.anyPayments(s.payer, payBatch))
		}
	}
}

// pay sends as much of each debt as still counts here, and reports whether any was cleared.
func (s *Store) pay(due []*payment) (progress bool) {
	if len(due) == 0 {
		return false
	}
	checks := make([]store.Check, len(due))
	for i, p := range due {
		s.settle(p)
		checks[i] = p.check
		checks[i].Cost = 0
	}
	results := s.local.Peek(checks)
	records := make([]store.Record, len(due))
	for i, here := range results {
		records[i] = store.Record{Check: here.Check, Age: here.Limit.Age(here.Result), Ban: here.Ban}
		records[i].Cost = min(due[i].check.Cost, here.Used)
	}
	store.Fill(results, s.shared.Record, records, func(i int) bool {
		return due[i].err == nil && due[i].spent && (records[i].Cost > 0 || records[i].Ban > 0)
	})

	for i, p := range due {
		if errors.Is(results[i].Err, store.ErrNotApplied) {
			p.err = results[i].Err
		}
		progress = progress || p.err == nil
	}
	s.ledger.finish(due)
	return progress
}

// settle stops after a batch that fails, and leaves in the payment what has not arrived.
func (s *Store) settle(p *payment) {
	for len(p.settlements) > 0 && p.err == nil {
		sent := min(len(p.settlements), settleBatch)
		for i, result := range slices.Backward(s.shared.Settle(p.settlements[:sent])) {
			if errors.Is(result.Err, store.ErrNotApplied) {
				sent--
				p.settlements[sent], p.err = p.settlements[i], result.Err
			}
		}
		p.settlements = p.settlements[sent:]
	}
}
