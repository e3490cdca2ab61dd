package debts

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/store"
)

const maxDebts, maxSettlements = 250_000, 10_000

// A Ledger is what the shared store has missed, by key. The zero value is empty. Past
// its caps, further keys and settlements are not recorded.
type Ledger struct {
	mu          sync.Mutex
	byKey       map[store.Key]*debt
	settlements int         // in all debts and payments
	hasDebts    atomic.Bool // spares healthy requests the lock
	payers      []payer     // those that are open
	lastPayer   payer
}

// A payer numbers the stores of one ledger, in the order of their opening.
type payer int

// A claim is what one key is owed.
type claim struct {
	// settlements go first, since a refund may have made the room that the cost was spent in.
	settlements []store.Settlement
	check       store.Check // its cost is the sum owed
	// spent is set if the key was used in the shared store's place, and so may have earned a ban.
	spent bool
}

type debt struct {
	claim
	payer   payer    // the latest that has added to it
	payment *payment // set while one is on its way
}

// A payment is one attempt to clear a debt. It takes over the debt's settlements, and
// gives back those that it has not sent.
type payment struct {
	claim
	debt  *debt
	taken int // settlements
	done  chan struct{}
	err   error // why the debt still stands, once done is closed
}

func (l *Ledger) join() payer {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastPayer++
	l.payers = append(l.payers, l.lastPayer)
	return l.lastPayer
}

func (l *Ledger) leave(p payer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.payers = slices.DeleteFunc(l.payers, func(other payer) bool { return other == p })
}

// isFor keeps a store that has been replaced from taking what its successor is owed.
func (l *Ledger) isFor(p payer, d *debt) bool {
	return d.payer <= p || !slices.Contains(l.payers, d.payer)
}

func (l *Ledger) isEmpty() bool { return !l.hasDebts.Load() }

// debtOf starts one if there is none.
func (l *Ledger) debtOf(check store.Check, p payer) *debt {
	d := l.byKey[check.Key]
	if d == nil {
		if l.byKey == nil {
			l.byKey = map[store.Key]*debt{}
			l.hasDebts.Store(true)
		}
		check.Cost = 0
		d = &debt{claim: claim{check: check}}
		l.byKey[check.Key] = d
	}
	d.payer = max(d.payer, p)
	return d
}

func (l *Ledger) add(p payer, check store.Check, cost int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byKey[check.Key] == nil && len(l.byKey) >= maxDebts {
		return
	}
	d := l.debtOf(check, p)
	check.Cost = max(0, d.check.Cost+cost)
	d.check, d.spent = check, true
}

func (l *Ledger) addSettlement(p payer, settlement store.Settlement) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.settlements < maxSettlements {
		l.settlements++
		d := l.debtOf(settlement.Check, p)
		d.settlements = append(d.settlements, settlement)
	}
}

// forgive leaves the settlements, which are still due if the reset fails.
func (l *Ledger) forgive(checks []store.Check) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range checks {
		if d := l.byKey[checks[i].Key]; d != nil {
			l.remove(checks[i].Key)
			l.putBack(d.settlements, d.payer)
		}
	}
}

// putBack takes settlements of one key.
func (l *Ledger) putBack(settlements []store.Settlement, p payer) {
	if len(settlements) > 0 {
		d := l.debtOf(settlements[0].Check, p)
		d.settlements = append(settlements, d.settlements...)
	}
}

func (l *Ledger) remove(key store.Key) {
	delete(l.byKey, key)
	if len(l.byKey) == 0 {
		l.byKey = nil
		l.hasDebts.Store(false)
	}
}

// paymentsFor returns the payment, if any, that each result's key has to wait for, and
// those of them that the caller has to make.
func (l *Ledger) paymentsFor(p payer, results store.Results) (awaited, due []*payment) {
	awaited = make([]*payment, len(results))
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range results {
		d := l.byKey[results[i].Key]
		if d == nil || !l.isFor(p, d) {
			continue
		}
		if d.payment == nil {
			due = append(due, d.beginPayment())
		}
		awaited[i] = d.payment
	}
	return awaited, due
}

// anyPayments returns up to n payments for the caller to make.
func (l *Ledger) anyPayments(p payer, n int) (due []*payment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range l.byKey {
		if d.payment == nil && l.isFor(p, d) {
			due = append(due, d.beginPayment())
		}
		if len(due) == n {
			break
		}
	}
	return due
}

func (d *debt) beginPayment() *payment {
	d.payment = &payment{claim: d.claim, debt: d, taken: len(d.settlements), done: make(chan struct{})}
	d.settlements = nil
	return d.payment
}

// finish takes the payments that have no error off their debts, which may have grown meanwhile.
func (l *Ledger) finish(payments []*payment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range payments {
		p.debt.payment = nil
		close(p.done)
		l.settlements -= p.taken - len(p.settlements)
		l.putBack(p.settlements, p.debt.payer)
		if p.err != nil {
			continue
		}
		p.debt.check.Cost -= p.check.Cost
		if p.debt.check.Cost <= 0 && len(p.debt.settlements) == 0 && l.byKey[p.check.Key] == p.debt {
			l.remove(p.check.Key)
		}
	}
}
