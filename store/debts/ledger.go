package debts

import (
	"sync"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/store"
)

const maxDebts = 250_000

// A Ledger is what a node has admitted in the shared store's place, by key. The zero
// value is empty. Past maxDebts keys, further ones are not recorded.
type Ledger struct {
	mu       sync.Mutex
	byKey    map[store.Key]*debt
	hasDebts atomic.Bool // spares healthy requests the lock
}

type debt struct {
	check   store.Check // its cost is the sum owed
	payment *payment    // set while one is on its way
}

// A payment is one attempt to clear a debt.
type payment struct {
	debt  *debt
	check store.Check // the debt when the attempt began
	done  chan struct{}
	err   error // why the debt still stands, once done is closed
}

func (l *Ledger) isEmpty() bool { return !l.hasDebts.Load() }

func (l *Ledger) add(check store.Check, cost int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := l.byKey[check.Key]
	if d == nil {
		if len(l.byKey) >= maxDebts {
			return
		}
		if l.byKey == nil {
			l.byKey = map[store.Key]*debt{}
			l.hasDebts.Store(true)
		}
		d = new(debt)
		l.byKey[check.Key] = d
	}
	check.Cost = max(0, d.check.Cost+cost)
	d.check = check
}

func (l *Ledger) forgive(checks []store.Check) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range checks {
		l.remove(checks[i].Key)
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
func (l *Ledger) paymentsFor(results store.Results) (awaited, due []*payment) {
	awaited = make([]*payment, len(results))
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range results {
		d := l.byKey[results[i].Key]
		if d == nil {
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
func (l *Ledger) anyPayments(n int) (due []*payment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range l.byKey {
		if d.payment == nil {
			due = append(due, d.beginPayment())
		}
		if len(due) == n {
			break
		}
	}
	return due
}

func (d *debt) beginPayment() *payment {
	d.payment = &payment{debt: d, check: d.check, done: make(chan struct{})}
	return d.payment
}

// finish takes the payments that have no error off their debts, which may have grown meanwhile.
func (l *Ledger) finish(payments []*payment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range payments {
		p.debt.payment = nil
		close(p.done)
		if p.err != nil {
			continue
		}
		p.debt.check.Cost -= p.check.Cost
		if p.debt.check.Cost <= 0 && l.byKey[p.check.Key] == p.debt {
			l.remove(p.check.Key)
		}
	}
}
