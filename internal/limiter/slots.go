package limiter

import (
	"encoding/binary"
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

func queuesForSlots(check store.Check) bool {
	return check.Limit.QueuesForSlots() && !check.Zone.DryRun
}

func lacksSlot(result *store.Result) bool { return result.Blocks() && queuesForSlots(result.Check) }

func (a *admission) rankFor(check *store.Check) rank {
	if a.arrival == 0 {
		a.arrival, a.arrived = a.waiter.Queue.slots.arrivals.Add(1), a.now()
	}
	return rank{check.Limit.Events, a.arrival}
}

// yieldsToLine answers for a request that must not take a slot before those who wait for it.
// Its other zones are still asked, so that it does not wait only to be refused.
func (a *admission) yieldsToLine() bool {
	behind := slices.IndexFunc(a.checks, func(check store.Check) bool {
		return queuesForSlots(check) && check.Waited == 0 && a.waiter.Queue.slots.hasAhead(check.Key, a.rankFor(&check))
	})
	if behind < 0 {
		return false
	}
	a.At, a.Results = a.now(), store.ResultsFor(a.checks)
	store.Fill(a.Results, a.waiter.store.Judge, a.checks, func(i int) bool { return i != behind })
	a.Results[behind].Result = algorithms.Result{Verdict: algorithms.Refused, Used: a.checks[behind].Limit.Events, Wait: algorithms.Second}
	return true
}

// awaitedSlot returns the check whose slot the request should wait for, or -1. Of several
// it is the smallest limit, which is likely the client's own, and so holds up nobody else.
func (a *admission) awaitedSlot() int {
	awaited := -1
	for i := range a.Results {
		if lacksSlot(&a.Results[i]) && (awaited < 0 || a.checks[i].Limit.Events < a.checks[awaited].Limit.Events) {
			awaited = i
		}
	}
	if awaited < 0 || a.Refused() {
		return -1
	}
	return awaited
}

// awaitSlot waits in the line of check i. It reports false if the request has to give up,
// and otherwise has new results, in which that slot is not what is missing.
func (a *admission) awaitSlot(i int) bool {
	check, lines := &a.checks[i], &a.waiter.Queue.slots
	if !a.enterQueue(shareOf(check)) {
		a.CouldNotWait = true
		return false
	}
	a.Queued = true
	p := lines.join(check.Key, a.rankFor(check))
	var latest store.Result
	defer func() { a.leaveSlotLine(i, p, &latest) }()

	deadline := a.arrived.Add(check.Limit.MaxWait.Duration())
	for a.ctx.Err() == nil {
		a.Banned = a.client.Revise()
		if a.Banned {
			return false
		}
		isCalled, isFirst := lines.rerank(check.Key, p, a.rankFor(check))
		if isCalled || isFirst {
			check.Waited = max(1, algorithms.MicrosOf(a.now().Sub(a.arrived)))
		}
		mayBeFree := isCalled || isFirst && a.seesFreeSlot(i, &latest)
		if mayBeFree && a.takeSlot(i, &latest) {
			return true
		}
		if isCalled {
			lines.missed(p)
		}

		now, next := a.now(), deadline
		if !now.Before(deadline) {
			return false
		}
		polls := isFirst && !IsScheduler(a.waiter.clock)
		if poll := lines.pollInterval(); polls && poll < deadline.Sub(now) {
			next = now.Add(poll)
		}
		if a.await(p.wake, next) == interrupted {
			break
		}
	}
	a.Abandoned = a.ctx.Err() != nil
	a.CouldNotWait = !a.Abandoned
	return false
}

// seesFreeSlot looks at the slot alone, which spares the other zones a reservation at each poll.
func (a *admission) seesFreeSlot(i int, latest *store.Result) bool {
	*latest = a.waiter.store.Judge(a.checks[i : i+1])[0]
	return !latest.Blocks()
}

// takeSlot reserves again, and reports whether the wait is over: the slot is there, or the request is refused.
func (a *admission) takeSlot(i int, latest *store.Result) bool {
	a.reserve()
	*latest = a.Results[i]
	return !lacksSlot(latest) || a.Refused()
}

// leaveSlotLine also gives up the place that the store has kept since the latest answer. In
// an outage it has kept none.
func (a *admission) leaveSlotLine(i int, p *place, latest *store.Result) {
	check, result := &a.checks[i], &a.Results[i]
	storeKeepsPlace := check.Waited > 0 && !latest.Reserved && !latest.Unanswered()
	if storeKeepsPlace {
		latest.SetTicket(algorithms.Ticket(check.Request))
		a.waiter.store.Settle([]store.Settlement{latest.Receipt().Refund()})
	}
	var free int64
	if result.Err == nil && result.Verdict == algorithms.Allowed {
		free = check.Limit.Remaining(result.Used)
	}
	check.Waited = 0
	a.waiter.Queue.slots.leave(check.Key, p, free)
}

// shareOf gives each limit of a key a share of the wait queue, so that free callers cannot take the paying ones'.
func shareOf(check *store.Check) store.Key {
	key := check.Key
	binary.LittleEndian.PutUint64(key[:], binary.LittleEndian.Uint64(key[:])^uint64(check.Limit.Events))
	return key
}
