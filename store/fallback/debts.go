package fallback

import (
	"sync"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/store"
)

const maxDebts = 250_000

// Debts is what a local store has admitted in place of the shared one, by key.
// The zero value is empty. Past maxDebts keys, further ones are not recorded.
type Debts struct {
	mu       sync.Mutex
	byKey    map[store.Key]*debt
	indebted atomic.Bool // spares healthy requests the lock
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

// owe adds cost to a key's debt. A cost of 0 notes that it has a ban to send.
func (d *Debts) owe(check store.Check, cost int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	owed := d.byKey[check.Key]
	if owed == nil {
		if len(d.byKey) >= maxDebts {
			return
		}
		if d.byKey == nil {
			d.byKey = map[store.Key]*debt{}
			d.indebted.Store(true)
		}
		owed = &debt{check: store.Check{Zone: check.Zone, Key: check.Key}}
		d.byKey[check.Key] = owed
	}
	owed.check.Limit, owed.check.Cost = check.Limit, max(0, owed.check.Cost+cost)
}

// settle follows a local charge that was kept or refunded. A provisional one
// is owed only once it is kept.
func (d *Debts) settle(op store.Op, check store.Check) {
	switch provisional := check.Limit.Provisional; {
	case op == store.Keep && provisional:
		d.owe(check, check.Cost)
	case op == store.Refund && !provisional:
		d.owe(check, -check.Cost)
	}
}

func (d *Debts) forgive(checks []store.Check) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i := range checks {
		d.remove(checks[i].Key)
	}
}

func (d *Debts) remove(key store.Key) {
	delete(d.byKey, key)
	if len(d.byKey) == 0 {
		d.byKey = nil
		d.indebted.Store(false)
	}
}

// claim returns the payment, if any, that each check must wait for, and those
// of them that the caller has to make. Both are nil if none of the keys owes.
func (d *Debts) claim(checks []store.Check) (awaited, due []*payment) {
	if !d.indebted.Load() {
		return nil, nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for i := range checks {
		owed := d.byKey[checks[i].Key]
		if owed == nil || checks[i].Local {
			continue
		}
		if owed.payment == nil {
			due = append(due, owed.beginPayment())
		}
		if awaited == nil {
			awaited = make([]*payment, len(checks))
		}
		awaited[i] = owed.payment
	}
	return awaited, due
}

// claimAny returns up to n payments for the caller to make.
func (d *Debts) claimAny(n int) (due []*payment) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, owed := range d.byKey {
		if owed.payment == nil {
			due = append(due, owed.beginPayment())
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

// finish clears the debts whose payments have no error.
func (d *Debts) finish(payments []*payment) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range payments {
		p.debt.payment = nil
		close(p.done)
		if p.err != nil {
			continue
		}
		if p.debt.check.Cost -= p.check.Cost; p.debt.check.Cost <= 0 && d.byKey[p.check.Key] == p.debt {
			d.remove(p.check.Key)
		}
	}
}
