package limiter

import (
	"context"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A Reservation is what one request has in all its zones, or why it has nothing. The
// zero value is that of a request without checks, which is admitted.
type Reservation struct {
	// Results has one for each check, in order.
	Results store.Results
	// At is when the spans in Results begin.
	At time.Time
	// Waited is how long the request waited after that. Held is all that it has waited, and been paced.
	Waited, Held time.Duration
	// Abandoned is set if the client left while it waited.
	Abandoned bool
	// CouldNotWait is set if the request was refused because the wait queue was full or closed.
	CouldNotWait bool
	// Queued is set if it has waited for a slot, and Banned if that ended in a ban.
	Queued, Banned bool

	limiter        *Limiter
	slots, pending *renewal
	settled        bool
	stopFreeing    func() bool
}

func (r *Reservation) ask(verb func([]store.Check) store.Results, checks []store.Check) {
	r.At = r.limiter.clock.Now()
	r.Results = verb(checks)
}

func (r *Reservation) startRenewing() {
	r.slots = r.limiter.renewer.add(r.Results, algorithms.Slot)
	r.pending = r.limiter.renewer.add(r.Results, algorithms.Pending)
}

// Admitted reports whether the request may go on.
func (r *Reservation) Admitted() bool { return !r.Abandoned && !r.Results.BlockedOrFailed() }

// Refused reports whether the request is out for good: a limit refuses it or cannot be
// checked. It is false if it only lacks what it may wait for: a slot, or the end of pending reservations.
func (r *Reservation) Refused() bool {
	for i := range r.Results {
		result := &r.Results[i]
		if result.Failed() || result.Blocks() && !mayWaitOut(result) {
			return true
		}
	}
	return false
}

// mayWaitOut reports whether a result that blocks can change while the request waits.
func mayWaitOut(result *store.Result) bool {
	return result.Verdict == algorithms.Busy || lacksSlot(result)
}

// onlyBusy returns a busy result if no other verdict blocks the request, or else nil.
func (r *Reservation) onlyBusy() (busy *store.Result) {
	for i := range r.Results {
		switch result := &r.Results[i]; {
		case !result.Blocks():
		case result.Verdict != algorithms.Busy:
			return nil
		default:
			busy = result
		}
	}
	return busy
}

// Failure returns a result that no store could decide, or nil.
func (r *Reservation) Failure() *store.Result {
	for i := range r.Results {
		if r.Results[i].Failed() {
			return &r.Results[i]
		}
	}
	return nil
}

// Blocker returns the result that keeps the request out the longest, or nil.
func (r *Reservation) Blocker() (blocker *store.Result) {
	for i := range r.Results {
		switch result := &r.Results[i]; {
		case !result.Blocks():
		case result.Verdict == algorithms.TooCostly:
			return result
		case blocker == nil || result.RetryAfter() > blocker.RetryAfter():
			blocker = result
		}
	}
	return blocker
}

// Delay is how long an admitted request has to wait before it goes on.
func (r *Reservation) Delay() algorithms.Micros {
	_, delay := r.slowest(nil)
	return delay
}

// slowest returns the result, other than except, with the longest delay, or nil if none has one.
func (r *Reservation) slowest(except *store.Result) (slowest *store.Result, delay algorithms.Micros) {
	for i := range r.Results {
		if result := &r.Results[i]; result != except && !result.Zone.DryRun && result.Delay() > delay {
			slowest, delay = result, result.Delay()
		}
	}
	return slowest, delay
}

// NextWait is how long a second request like this admitted one would be kept out.
func (r *Reservation) NextWait() (wait algorithms.Micros) {
	var usedUp []store.Check
	for i := range r.Results {
		result := &r.Results[i]
		staysSpent := !result.Zone.DryRun && result.Limit.Reserves == algorithms.Final
		if staysSpent && result.Used+result.Cost > result.Limit.Capacity() {
			usedUp = append(usedUp, result.Check)
		}
	}
	if len(usedUp) == 0 {
		return 0
	}
	for _, next := range r.limiter.store.Peek(usedUp) {
		if next.Verdict == algorithms.Refused {
			wait = max(wait, next.Wait)
		}
	}
	return wait
}

// IsUnsettled reports whether result i waits for Settle.
func (r *Reservation) IsUnsettled(i int) bool { return isUnsettled(&r.Results[i]) }

func isUnsettled(result *store.Result) bool {
	return result.Reserved && !result.Settled && result.Limit.Reserves == algorithms.Pending
}

// MayBeUnsettled is false once nothing waits for Settle.
func (r *Reservation) MayBeUnsettled() bool { return !r.settled }

// Settle settles each pending result whose amount is known, in one call and only once.
// It brings Results up to date.
func (r *Reservation) Settle(amountOf func(i int) (amount int64, known bool)) {
	if r.settled {
		return
	}
	var settled []*store.Result
	var settlements []store.Settlement
	r.settled = true
	for i := range r.Results {
		result := &r.Results[i]
		if !isUnsettled(result) {
			continue
		}
		amount, known := amountOf(i)
		if !known {
			r.settled = false
			continue
		}
		result.Settled = true
		settled = append(settled, result)
		settlements = append(settlements, result.Receipt().At(amount))
	}
	if len(settled) == 0 {
		return
	}

	l := r.limiter
	l.renewer.remove(r.pending)
	r.pending = l.renewer.add(r.Results, algorithms.Pending)
	r.send(settled, settlements)
	for _, result := range settled {
		l.onSettled(result.Key)
	}
}

// send settles in the store, and brings the result of each settlement up to date.
func (r *Reservation) send(results []*store.Result, settlements []store.Settlement) {
	passed := algorithms.Micros(r.limiter.clock.Now().Sub(r.At).Microseconds())
	for n, after := range r.limiter.store.Settle(settlements) {
		result := results[n]
		result.Spent += settlements[n].Amount
		result.Used, result.Pending, result.Reset = after.Used, after.Pending, after.Reset+passed
	}
}

// FreeSlotsAfter frees the request's slots when ctx ends, unless End comes first.
func (r *Reservation) FreeSlotsAfter(ctx context.Context) {
	if r.slots != nil && r.stopFreeing == nil {
		slots, renewer := r.slots, r.limiter.renewer
		r.stopFreeing = context.AfterFunc(ctx, func() { renewer.remove(slots) })
	}
}

// End frees the request's slots. What is still pending stays spent.
func (r *Reservation) End() {
	if r.limiter == nil {
		return
	}
	r.Settle(func(i int) (int64, bool) { return r.Results[i].Cost, true })
	r.limiter.renewer.remove(r.pending) // set if the request was turned away while it waited
	if r.slots != nil && (r.stopFreeing == nil || r.stopFreeing()) {
		r.limiter.renewer.remove(r.slots)
	}
	r.limiter.end()
}
