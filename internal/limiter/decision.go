package limiter

import (
	"context"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A Decision is what became of one request's checks.
type Decision struct {
	Checks  []store.Check
	Results []store.Result
	// At is when the spans in Results begin.
	At time.Time
	// Waited is how long the request was held after that.
	Waited time.Duration
	// Abandoned is set if the client left while it was held.
	Abandoned bool
	// NoRoom is set if the request was refused because it could not be held.
	NoRoom bool

	limiter         *Limiter
	slots, attempts *hold
	settled         bool
	stopFreeing     func() bool
}

func (d *Decision) ask(op store.Op) {
	d.At = time.Now()
	d.Results = d.limiter.store.Do(op, d.Checks)
}

// take charges the checks. A turn that another request has left is paid for already.
func (d *Decision) take() {
	var spares map[int]*turn
	for i := range d.Checks {
		if check := &d.Checks[i]; check.Limit.Algorithm.Queues && !check.Dry {
			if spare := d.limiter.queues.takeSpare(check); spare != nil {
				if spares == nil {
					spares = map[int]*turn{}
				}
				spares[i] = spare
			}
		}
	}
	if spares == nil {
		d.ask(store.Take)
		return
	}

	d.At, d.Results = time.Now(), make([]store.Result, len(d.Checks))
	store.DoSome(d.limiter.store, store.Take, d.Checks, d.Results, func(i int) bool { return spares[i] == nil })
	admitted := d.Admitted()
	for i, spare := range spares {
		result, wait := spare.result, max(0, algorithms.MicrosOf(time.Until(spare.at)))
		result.Charged, result.Wait, result.Reset = admitted, wait, max(0, result.Reset-result.Wait+wait)
		if d.Results[i] = result; !admitted {
			d.limiter.queues.putBack(*spare)
		}
	}
}

// keepAlive renews the request's slots and attempts until it ends.
func (d *Decision) keepAlive() {
	d.slots = d.limiter.leases.hold(d.Checks, d.Results, isLeased)
	d.attempts = d.limiter.leases.hold(d.Checks, d.Results, isProvisional)
}

// Refused reports whether more than attempts in flight keep the request out.
func (d *Decision) Refused() bool { return d.Failed() >= 0 || !d.Admitted() && d.busyAt() < 0 }

// Admitted reports whether the request may go on.
func (d *Decision) Admitted() bool {
	return !d.Abandoned && !store.Blocked(d.Checks, d.Results) && d.Failed() < 0
}

// Failed returns a check that no store could decide, or -1.
func (d *Decision) Failed() int {
	for i := range d.Results {
		if d.Results[i].Err != nil && !d.Checks[i].Dry {
			return i
		}
	}
	return -1
}

// Fired returns the check that keeps the request out the longest, or -1.
func (d *Decision) Fired() int {
	fired := -1
	for i := range d.Results {
		switch result := &d.Results[i]; {
		case !result.Blocks(&d.Checks[i]):
		case result.Verdict == algorithms.TooCostly:
			return i
		case fired < 0 || result.RetryAfter() > d.Results[fired].RetryAfter():
			fired = i
		}
	}
	return fired
}

// Hold is how long check i makes the request wait, or would if it were not dry.
func (d *Decision) Hold(i int) algorithms.Micros {
	check, result := &d.Checks[i], &d.Results[i]
	if result.Err != nil || result.Verdict != algorithms.Allowed {
		return 0
	}
	used := result.Used
	if !result.Charged {
		used += check.Cost
	}
	// A timer cannot space requests more finely than this.
	if hold := max(result.Wait, check.Limit.Delay(used)); hold >= algorithms.Second/1000 {
		return hold
	}
	return 0
}

// NextWait is how long a second request like this admitted one would be kept out.
func (d *Decision) NextWait() (wait algorithms.Micros) {
	next := make([]store.Result, len(d.Checks))
	store.DoSome(d.limiter.store, store.Peek, d.Checks, next, func(i int) bool {
		check := &d.Checks[i]
		givenBack := check.Limit.Provisional || check.Limit.Algorithm.Leased
		return !check.Dry && !givenBack && d.Results[i].Used+check.Cost > check.Limit.Capacity()
	})
	for i := range next {
		if next[i].Verdict == algorithms.Refused {
			wait = max(wait, next[i].Wait)
		}
	}
	return wait
}

// Unsettled reports whether any charge waits for Settle.
func (d *Decision) Unsettled() bool {
	for i := range d.Results {
		if d.provisional(i) {
			return true
		}
	}
	return false
}

// AwaitsStatus returns the key of such a charge that is enforced, if there is one.
func (d *Decision) AwaitsStatus() (key store.Key, found bool) {
	for i := range d.Results {
		if d.provisional(i) && !d.Checks[i].Dry {
			return d.Checks[i].Key, true
		}
	}
	return key, false
}

// FreeSlotsAfter frees the request's slots when ctx ends, if it has not ended first.
func (d *Decision) FreeSlotsAfter(ctx context.Context) {
	if slots, leases := d.slots, d.limiter.leases; slots != nil && d.stopFreeing == nil {
		d.stopFreeing = context.AfterFunc(ctx, func() { leases.release(slots) })
	}
}

func (d *Decision) provisional(i int) bool {
	return !d.settled && d.Results[i].Charged && d.Checks[i].Limit.Provisional
}

// Settle keeps or refunds each provisional charge, once, and updates Results.
func (d *Decision) Settle(keep func(i int) bool) {
	if !d.Unsettled() {
		return
	}
	d.limiter.leases.release(d.attempts)
	passed := algorithms.Micros(time.Since(d.At).Microseconds())
	receipts, kept := make([]store.Check, len(d.Checks)), make([]bool, len(d.Checks))
	after := make([]store.Result, len(d.Checks))
	for i := range receipts {
		receipts[i], kept[i] = store.Receipt(d.Checks[i], d.Results[i]), d.provisional(i) && keep(i)
	}
	store.DoSome(d.limiter.store, store.Keep, receipts, after, func(i int) bool { return kept[i] })
	store.DoSome(d.limiter.store, store.Refund, receipts, after, func(i int) bool { return d.provisional(i) && !kept[i] })
	for i := range after {
		if d.provisional(i) {
			d.Results[i].Used, d.Results[i].Reset = after[i].Used, after[i].Reset+passed
			d.limiter.room.announce(d.Checks[i].Key)
		}
	}
	d.settled, d.attempts = true, nil
}

// End frees the request's slots. A charge whose outcome never came stays.
func (d *Decision) End() {
	d.Settle(func(int) bool { return true })
	d.limiter.leases.release(d.attempts)
	if d.stopFreeing == nil || d.stopFreeing() {
		d.limiter.leases.release(d.slots)
	}
	if l := d.limiter; l.users.Add(-1) == 0 && l.retired.Load() {
		go l.close()
	}
}
