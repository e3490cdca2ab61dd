package redis

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/store"
)

const (
	// maxCallWeight bounds how long one script holds the server. Where keys turn out to
	// have long journals or logs, the script stops at maxCallWork, and the rest is sent again.
	maxCallWeight, maxCallWork = 80, 400
	// maxRoundWeight bounds one round trip, in which calls are pipelined.
	maxRoundWeight = 20 * maxCallWeight
	queueLength    = 4096
)

// A lane is the one connection to one server. Requests that arrive during a
// round trip leave together in the next; a lone request leaves at once.
type lane struct {
	target  *target
	address string
	client  atomic.Pointer[goredis.Client] // only run may replace it
	breaker *breaker
	clock   serverClock
	warning atomic.Pointer[string]
	// fullAt is when the server last refused a script for want of memory. It is nil once
	// it has taken one again.
	fullAt     atomic.Pointer[time.Time]
	loggedFull time.Time
	// noLeases is what the last probe found in the way of leases, and mayListen is set if that is nothing.
	noLeases             atomic.Pointer[string]
	mayListen, listening atomic.Bool
	// cannotListen is set once several subscriptions in a row have failed.
	cannotListen atomic.Bool
	// probed wakes the listener, and unheard makes it subscribe again.
	probed, unheard, listened chan struct{}
	// sentinelLogin is the password that client was made with.
	sentinelLogin string
	// owns reports whether a key is this server's, as far as is known.
	owns func(store.Key) bool
	// onShards is called when a server that was taken for whole turns out to have shards.
	onShards func()
	// onRedirection is called when a probe is sent to another server.
	onRedirection func()

	queue    chan *request
	errands  chan *errand
	probeNow chan chan struct{}
	once     sync.Once
	closing  chan struct{}
	closed   chan struct{}
}

func newLane(t *target, address string) *lane {
	l := &lane{
		clock:  serverClock{injected: t.Clock != nil},
		probed: make(chan struct{}, 1), unheard: make(chan struct{}), listened: make(chan struct{}),
		target: t, address: address, breaker: newBreaker(t, address),
		sentinelLogin: t.current().SentinelPassword, probeNow: make(chan chan struct{}), errands: make(chan *errand),
		queue: make(chan *request, queueLength), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	l.client.Store(t.primary(address))
	return l
}

func (l *lane) start() {
	l.once.Do(func() {
		go l.run()
		go l.listen()
	})
}

func (l *lane) health() Health {
	health := Health{Address: l.address, Err: l.breaker.cause(), Full: l.fullAt.Load() != nil}
	if warning := l.warning.Load(); warning != nil {
		health.Warning = *warning
	}
	if noLeases := l.noLeases.Load(); noLeases != nil {
		health.NoLeases = *noLeases
	} else if health.Err == nil && l.cannotListen.Load() && !l.listening.Load() {
		health.NoLeases = "the server keeps no subscription that its scripts can reach: use one with pub/sub, or set leases off"
	}
	return health
}

func (l *lane) close() {
	l.breaker.retire()
	close(l.closing)
	l.once.Do(func() {
		close(l.closed)
		close(l.listened)
	})
	<-l.closed
	_ = l.client.Load().Close() // nothing is left to do about a failure
	<-l.listened
}

func (l *lane) run() {
	defer close(l.closed)
	l.watchSentinels()
	l.probe()
	for {
		select {
		case r := <-l.queue:
			l.serve(l.gather(r))
		case e := <-l.errands:
			l.serveErrand(e)
		case <-l.breaker.probeDue.C:
			l.probe()
		case done := <-l.probeNow:
			l.probe()
			close(done)
		case <-l.closing:
			for len(l.queue) > 0 {
				l.gather(<-l.queue)
			}
			return
		}
	}
}

// serve sends calls until none is deferred. Other requests stay in the queue until there is a
// new connection: one that times out there is known to be unsent, and can be charged later.
func (l *lane) serve(calls []*call) {
	for len(calls) > 0 {
		deferred, inDoubt := l.exchange(calls)
		if inDoubt && l.breaker.err() == nil {
			l.probe()
		}
		calls = deferred
	}
}

// gather sorts the waiting requests into calls. A sharded server runs a script on
// one hash slot only, so there each key gets a call of its own.
func (l *lane) gather(r *request) []*call {
	// Lets the requests that are ready to run join, at no cost to a lone one.
	runtime.Gosched()

	var calls []*call
	open := map[callGroup]*call{}
	for weight := 0; ; r = <-l.queue {
		if l.take(r) {
			group := callGroup{asking: r.asking}
			if l.target.sharded.Load() {
				group.key = r.items[0].Key
			}
			if c := open[group]; c == nil || c.weight+r.weight() > maxCallWeight {
				open[group] = new(call)
				calls = append(calls, open[group])
			}
			open[group].add(r)
			weight += r.weight()
		}
		if weight >= maxRoundWeight || len(l.queue) == 0 {
			return calls
		}
	}
}

// take reports whether r is still to be sent.
func (l *lane) take(r *request) bool {
	if !r.taken.CompareAndSwap(false, true) {
		return false
	}
	err := l.breaker.err()
	if err == nil && len(r.items) > 1 && l.target.sharded.Load() {
		err = store.NotApplied(errMisrouted) // it was queued before that was known
	}
	if err != nil {
		r.finish(err)
	}
	return err == nil
}

type callGroup struct {
	key    store.Key
	asking bool
}

// exchange answers the requests in calls, but for those that the script has deferred. It
// reports whether any is left in doubt, as when the connection breaks.
func (l *lane) exchange(calls []*call) (deferred []*call, inDoubt bool) {
	began := time.Now()
	failures := l.send(calls)
	took := time.Since(began)
	if l.target.Observe != nil {
		l.target.Observe(took)
	}

	for i, c := range calls {
		err := failures[i]
		// The callers of a slow call have counted it as a failure already. One connection that
		// breaks is no outage, however many it carried: the probe that follows will tell.
		isBroken := c.written && lacksReply(err)
		if took <= l.target.Timeout && !isBroken {
			l.breaker.record(err, c.callers())
		}
		if err != nil && !c.written || refusedWhole(err) {
			err = store.NotApplied(err)
		} else if err != nil {
			inDoubt = true
		}
		if c.unheard {
			signal(l.unheard)
		}
		deferred = append(deferred, c.finish(err)...)
	}
	return deferred, inDoubt
}

// finish answers the requests that the script has not deferred, and returns new calls for the rest.
func (c *call) finish(err error) (deferred []*call) {
	ran := slices.IndexFunc(c.requests, (*request).wasDeferred)
	if ran < 0 || err != nil {
		ran = len(c.requests)
	}
	for _, r := range c.requests[:ran] {
		r.finish(err)
	}
	// The rest are likely to be as much work as these.
	for rest := range slices.Chunk(c.requests[ran:], max(1, ran)) {
		next := new(call)
		for _, r := range rest {
			fail(r.results, nil) // clears errDeferred
			next.add(r)
		}
		deferred = append(deferred, next)
	}
	return deferred
}

// lacksReply is true of an error that is not Redis's answer.
func lacksReply(err error) bool {
	_, isReply := errors.AsType[goredis.Error](err)
	return err != nil && !isReply
}

// refusedWhole reports whether the server answered without running the script.
// A script that fails halfway keeps the writes that it has made.
func refusedWhole(err error) bool {
	reply, isReply := errors.AsType[goredis.Error](err)
	return isReply && !strings.Contains(reply.Error(), "user_script")
}
