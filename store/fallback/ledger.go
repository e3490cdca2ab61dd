package fallback

import (
	"errors"
	"sync"
	"time"

	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
)

const (
	maxPostponed = 10_000
	payBatch     = 64
	payInterval  = 100 * time.Millisecond
)

// A ledger holds what the shared store missed in an outage, and sends it once
// it can. It errs towards charging too little: what may have arrived is not
// sent again, and what does not fit in the ledger is dropped.
type ledger struct {
	*Debts
	shared store.Store
	local  *memory.Store

	mu        sync.Mutex
	postponed []settlement

	closing, closed chan struct{}
}

type settlement struct {
	op    store.Op
	check store.Check
}

func newLedger(shared store.Store, local *memory.Store, debts *Debts) *ledger {
	l := &ledger{Debts: debts, shared: shared, local: local, closing: make(chan struct{}), closed: make(chan struct{})}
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
			progress = l.pay(l.claimAny(payBatch))
		}
	}
}

func (l *ledger) close() {
	close(l.closing)
	<-l.closed
}

// payFirst keeps a request from overtaking the debts of its own keys, which
// would give it the quota that it has already spent. If any of them owed, it
// returns a result for each check, with an Err where the debt still stands.
func (l *ledger) payFirst(checks []store.Check) []store.Result {
	awaited, due := l.claim(checks)
	if awaited == nil {
		return nil
	}
	l.pay(due)
	results := make([]store.Result, len(checks))
	for i, p := range awaited {
		if p != nil {
			<-p.done
			results[i].Err = p.err
		}
	}
	return results
}

// pay sends as much of each debt as still counts here, and reports whether any
// was cleared.
func (l *ledger) pay(due []*payment) (progress bool) {
	if len(due) == 0 {
		return false
	}
	checks := make([]store.Check, len(due))
	for i, p := range due {
		checks[i] = p.check
		checks[i].Cost = 0
	}
	results := l.local.Do(store.Peek, checks)
	for i, here := range results {
		checks[i].Cost, checks[i].Age, checks[i].Ban = min(due[i].check.Cost, here.Used), checks[i].Limit.Age(here.Result), here.Ban
	}
	store.DoSome(l.shared, store.Restore, checks, results, func(i int) bool { return checks[i].Cost > 0 || checks[i].Ban > 0 })

	for i, p := range due {
		if errors.Is(results[i].Err, store.ErrNotApplied) {
			p.err = results[i].Err
		} else {
			progress = true
		}
	}
	l.finish(due)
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
