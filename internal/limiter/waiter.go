package limiter

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A Client is who a request waits for.
type Client interface {
	// Subscriber is whose share of the wait queue the request takes.
	Subscriber() netip.Addr
	// Pause is called when the request begins to wait, and resume when it has done.
	Pause() (resume func())
	// BlocksOthers reports whether its waiting may keep pending reservations from being settled.
	BlocksOthers() bool
	// Revise may change the limits of its checks for slots, while it waits for one. It reports
	// whether the client has been banned meanwhile.
	Revise() (banned bool)
}

// A Waiter is a limiter that can also make requests wait.
type Waiter struct {
	*Limiter
	// Queue may be shared with other waiters.
	Queue *WaitQueue
	turns turns
}

// NewWaiter takes over a limiter that is not in use yet.
func NewWaiter(l *Limiter, queue *WaitQueue) *Waiter {
	l.onSettled, l.renewer.onFreed = queue.lines.callFirst, queue.slots.freed
	return &Waiter{Limiter: l, Queue: queue, turns: turns{store: l.store, clock: l.clock, byBucket: map[bucketID]*bucket{}}}
}

// Admit is Reserve with its waits: for slots, for the pending reservations that keep the
// request out, for its delay, and for its gates, if it has any. It returns when the request may
// go on, or has been turned away. It writes the reservation to into, which the caller must End.
func (w *Waiter) Admit(ctx context.Context, client Client, checks, gates []store.Check, into *Reservation) {
	if len(gates) == 0 && !slices.ContainsFunc(checks, mayWaitOrSettle) {
		w.open.Add(1)
		*into = Reservation{limiter: w.Limiter, At: w.clock.Now(), settled: true}
		into.Results = w.store.Reserve(checks)
		return
	}
	*into = w.begin(checks)
	w.admit(ctx, client, checks, gates, into)
}

func (w *Waiter) admit(ctx context.Context, client Client, checks, gates []store.Check, into *Reservation) {
	a := admission{Reservation: into, waiter: w, ctx: ctx, client: client, checks: checks}
	a.setAwaitsPending(true)
	if a.findsQueueFull() {
		return
	}
	a.reserve()
	a.awaitRoom()
	if a.Admitted() {
		a.startRenewing()
		a.awaitDelay()
	}
	if len(gates) > 0 && a.Admitted() {
		a.awaitGates(gates)
	}
	a.leaveQueue()
}

// An admission is one request's way through its waits. It enters the queue at most once.
type admission struct {
	*Reservation
	waiter *Waiter
	ctx    context.Context
	client Client
	checks []store.Check

	// These are set once it is in the queue.
	leave, resume func()
	entered       time.Time
	// arrival and arrived are set once it has met a limit that queues for slots.
	arrival uint64
	arrived time.Time
}

// reserve asks the store for every check but those for which another request has
// left a turn, which is paid for already.
func (a *admission) reserve() {
	if a.yieldsToLine() {
		return
	}
	if spares := a.waiter.turns.takeSpares(a.checks); spares != nil {
		a.reserveBeside(spares)
		return
	}
	a.At = a.now()
	a.Results = a.waiter.store.Reserve(a.checks)
}

// awaitRoom follows a request from one line to the next, since it has to find room in all at once.
func (a *admission) awaitRoom() {
	for !a.Abandoned {
		if i := a.awaitedSlot(); i >= 0 {
			if !a.awaitSlot(i) {
				return
			}
			continue
		}
		if a.onlyBusy() == nil {
			return
		}
		a.awaitPending()
		if a.onlyBusy() != nil {
			return // it has had to give up
		}
	}
}

func (a *admission) now() time.Time { return a.waiter.clock.Now() }

func (a *admission) enterQueue(key store.Key) (entered bool) {
	if a.leave != nil {
		return true
	}
	a.leave = a.waiter.Queue.Enter(key, a.client.Subscriber())
	if a.leave == nil {
		return false
	}
	a.resume, a.entered = a.client.Pause(), a.now()
	return true
}

func (a *admission) leaveQueue() {
	if a.leave != nil {
		a.leave()
		a.resume()
		now := a.now()
		a.Waited, a.Held = now.Sub(a.At), now.Sub(a.entered)
	}
}

// mayWaitOrSettle is false of most checks, which need no more than the store's answer.
func mayWaitOrSettle(check store.Check) bool {
	return check.Limit.Reserves != algorithms.Final || check.Limit.MayDelay()
}

func mayDelay(check store.Check) bool { return !check.Zone.DryRun && check.Limit.MayDelay() }

// findsQueueFull refuses, without reserving, a request that would have to wait and could not.
func (a *admission) findsQueueFull() bool {
	queue := a.waiter.Queue
	if !queue.isCrowded() {
		return false
	}
	couldNotWait := func(check store.Check) bool {
		return mayDelay(check) && !queue.hasSpaceFor(check.Key, a.client.Subscriber())
	}
	if !slices.ContainsFunc(a.checks, couldNotWait) {
		return false
	}
	a.ask(a.waiter.store.Peek, a.checks)
	slowest, delay := a.slowest(nil)
	if slowest == nil || !a.Admitted() || !couldNotWait(slowest.Check) {
		return false
	}
	a.turnAway(slowest, delay)
	return true
}

// turnAway refunds a request that cannot wait, and refuses it in blamed's name.
func (a *admission) turnAway(blamed *store.Result, retryAfter algorithms.Micros) {
	store.Cancel(a.waiter.store, a.Results)
	blamed.Verdict, blamed.Wait = algorithms.Refused, retryAfter
	a.CouldNotWait = true
}

// giveUp follows an interrupted wait. A client that has left is not refunded, or leaving
// would be a way round the delay.
func (a *admission) giveUp(blamed *store.Result, retryAfter algorithms.Micros) {
	if !a.Abandoned {
		a.turnAway(blamed, retryAfter)
	}
}

// await waits for a call, which may be nil, or for a deadline, which may be zero.
func (a *admission) await(call *signal, deadline time.Time) wakeUp {
	woken := wait{call: call, deadline: deadline, left: a.ctx.Done(), closed: a.waiter.Queue.closed}.on(a.waiter.clock)
	a.Abandoned = woken == interrupted && a.ctx.Err() != nil
	return woken
}
