package fallback

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
)

const (
	maxDebts     = 250_000
	maxPostponed = 10_000
	payBatch     = 64
	payInterval  = 100 * time.Millisecond
)

// A ledger holds what the shared store missed in an outage, and sends it once
// it can. It errs towards charging too little: what may have arrived is not
// sent again, and what does not fit in the ledger is dropped.
type ledger struct {
	shared store.Store
	local  *memory.Store

	mu        sync.Mutex
	debts     map[store.Key]*debt
	indebted  atomic.Bool // spares healthy requests the lock
	postponed []settlement

	closing, closed chan struct{}
}

type debt struct {
	check  store.Check   // its cost is the sum owed
	paying chan struct{} // set while on its way, and closed on arrival
}

type settlement struct {
	op    store.Op
	check store.Check
}

func newLedger(shared store.Store, local *memory.Store) *ledger {
	l := &ledger{shared: shared, local: local, closing: make(chan struct{}), closed: make(chan struct{})}
	go l.run()
	return l
}

func (l *ledger) run() {
	defer close(l.closed)
	ticker := time.NewTicker(payInterval)
	defer ticker.Stop()
	for open := true; open; {
		select {
		case <-ticker.C:
		case <-l.closing:
			open = false
		}
		l.sendPostponed()
		for progress := true; progress; {
			progress = l.pay(l.anyDebts())
		}
	}
}

func (l *ledger) close() {
	close(l.closing)
	<-l.closed
}

// owe adds cost to a key's debt. A cost of 0 notes that it has a ban to send.
func (l *ledger) owe(check store.Check, cost int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := l.debts[check.Key]
	if d == nil {
		if len(l.debts) >= maxDebts {
			return
		}
		if l.debts == nil {
			l.debts = map[store.Key]*debt{}
			l.indebted.Store(true)
		}
		d = &debt{check: store.Check{Zone: check.Zone, Key: check.Key}}
		l.debts[check.Key] = d
	}
	d.check.Limit, d.check.Cost = check.Limit, max(0, d.check.Cost+cost)
}

// settle follows a local charge that was kept or refunded. A provisional one
// is owed only once it is kept.
func (l *ledger) settle(op store.Op, check store.Check) {
	switch provisional := check.Limit.Provisional; {
	case op == store.Keep && provisional:
		l.owe(check, check.Cost)
	case op == store.Refund && !provisional:
		l.owe(check, -check.Cost)
	}
}

func (l *ledger) forgive(checks []store.Check) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range checks {
		l.remove(checks[i].Key)
	}
}

func (l *ledger) remove(key store.Key) {
	delete(l.debts, key)
	if len(l.debts) == 0 {
		l.debts = nil
		l.indebted.Store(false)
	}
}

// payFirst keeps a request from overtaking the debts of its own keys, which
// would give it the quota that it has already spent.
func (l *ledger) payFirst(checks []store.Check) {
	if !l.indebted.Load() {
		return
	}
	var due []*debt
	var arrivals []chan struct{}
	l.mu.Lock()
	for i := range checks {
		if d := l.debts[checks[i].Key]; d != nil && d.paying != nil {
			arrivals = append(arrivals, d.paying)
		} else if d != nil {
			due, d.paying = append(due, d), make(chan struct{})
		}
	}
	l.mu.Unlock()
	l.pay(due)
	for _, arrival := range arrivals {
		<-arrival
	}
}

func (l *ledger) anyDebts() (due []*debt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range l.debts {
		if d.paying == nil {
			due, d.paying = append(due, d), make(chan struct{})
		}
		if len(due) == payBatch {
			break
		}
	}
	return due
}

// pay sends as much of each debt as still counts here, and reports whether any
// was cleared.
func (l *ledger) pay(due []*debt) (progress bool) {
	if len(due) == 0 {
		return false
	}
	checks, sums := make([]store.Check, len(due)), make([]int64, len(due))
	l.mu.Lock()
	for i, d := range due {
		checks[i], sums[i] = d.check, d.check.Cost
		checks[i].Cost = 0
	}
	l.mu.Unlock()

	results := l.local.Do(store.Peek, checks)
	for i, here := range results {
		checks[i].Cost, checks[i].Age, checks[i].Ban = min(sums[i], here.Used), checks[i].Limit.Age(here.Result), here.Ban
	}
	store.DoSome(l.shared, store.Restore, checks, results, func(i int) bool { return checks[i].Cost > 0 || checks[i].Ban > 0 })

	l.mu.Lock()
	defer l.mu.Unlock()
	for i, d := range due {
		close(d.paying)
		d.paying = nil
		if errors.Is(results[i].Err, store.ErrNotApplied) {
			continue
		}
		progress = true
		if d.check.Cost -= sums[i]; d.check.Cost <= 0 && l.debts[d.check.Key] == d {
			l.remove(d.check.Key)
		}
	}
	return progress
}

func (l *ledger) postpone(op store.Op, check store.Check) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.postponed) < maxPostponed {
		l.postponed = append(l.postponed, settlement{op, check})
	}
}

// sendPostponed stops at the first failure, and puts that one last, since the
// others may be for a shard that is back.
func (l *ledger) sendPostponed() {
	for {
		l.mu.Lock()
		if len(l.postponed) == 0 {
			l.postponed = nil
			l.mu.Unlock()
			return
		}
		next := l.postponed[0]
		l.postponed = l.postponed[1:]
		l.mu.Unlock()

		if errors.Is(l.shared.Do(next.op, []store.Check{next.check})[0].Err, store.ErrNotApplied) {
			l.postpone(next.op, next.check)
			return
		}
	}
}
