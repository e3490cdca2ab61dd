package redis

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/store"
)

const (
	// maxCallItems bounds how long one script holds the server.
	maxCallItems = 96
	// maxRoundItems bounds one round trip, in which calls are pipelined.
	maxRoundItems = 16 * maxCallItems
	queueLength   = 4096
)

// A lane is the one connection to one server. Requests that arrive during a
// round trip leave together in the next; a lone request leaves at once.
type lane struct {
	target  *target
	address string
	client  *goredis.Client // only run may use or replace it
	breaker *breaker
	clock   serverClock
	warning atomic.Pointer[string]
	// sentinelLogin is the password that client was made with.
	sentinelLogin string
	// owns reports whether a key is this server's, as far as is known.
	owns func(store.Key) bool
	// onShards is called when a server that was taken for whole turns out to have shards.
	onShards func()
	// onRedirection is called when a probe is sent to another server.
	onRedirection func()

	queue    chan *request
	probeNow chan chan struct{}
	once     sync.Once
	closing  chan struct{}
	closed   chan struct{}
}

func newLane(t *target, address string) *lane {
	return &lane{
		clock:  serverClock{injected: t.Clock != nil},
		target: t, address: address, client: t.primary(address), breaker: newBreaker(t, address),
		sentinelLogin: t.current().SentinelPassword, probeNow: make(chan chan struct{}),
		queue: make(chan *request, queueLength), closing: make(chan struct{}), closed: make(chan struct{}),
	}
}

func (l *lane) start() { l.once.Do(func() { go l.run() }) }

func (l *lane) health() Health {
	health := Health{Address: l.address, Err: l.breaker.cause()}
	if warning := l.warning.Load(); warning != nil {
		health.Warning = *warning
	}
	return health
}

func (l *lane) close() {
	l.breaker.retire()
	close(l.closing)
	l.once.Do(func() { close(l.closed) })
	<-l.closed
	_ = l.client.Close() // nothing is left to do about a failure
}

func (l *lane) run() {
	defer close(l.closed)
	l.watchSentinels()
	l.probe()
	for {
		select {
		case r := <-l.queue:
			// Requests stay in the queue until there is a new connection: one that
			// times out there is known to be unsent, and can be charged later.
			if inDoubt := l.exchange(l.gather(r)); inDoubt && l.breaker.err() == nil {
				l.probe()
			}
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

// gather sorts the waiting requests into calls. A sharded server runs a script on
// one hash slot only, so there each key gets a call of its own.
func (l *lane) gather(r *request) []*call {
	// Lets the requests that are ready to run join, at no cost to a lone one.
	runtime.Gosched()

	var calls []*call
	open := map[callGroup]*call{}
	for items := 0; ; r = <-l.queue {
		if l.take(r) {
			group := callGroup{asking: r.asking}
			if l.target.sharded.Load() {
				group.key = r.items[0].Key
			}
			if c := open[group]; c == nil || c.items+len(r.items) > maxCallItems {
				open[group] = new(call)
				calls = append(calls, open[group])
			}
			open[group].add(r)
			items += len(r.items)
		}
		if items >= maxRoundItems || len(l.queue) == 0 {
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
		err = notApplied(errMisrouted) // it was queued before that was known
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

// exchange answers the requests in calls, and reports whether any is left in
// doubt, as when the connection breaks.
func (l *lane) exchange(calls []*call) (inDoubt bool) {
	if len(calls) == 0 {
		return false
	}
	began := time.Now()
	failures := l.send(calls)
	took := time.Since(began)
	if l.target.Observe != nil {
		l.target.Observe(took)
	}

	for i, c := range calls {
		err := failures[i]
		// The callers of a slow call have counted it as a failure already.
		if took <= l.target.Timeout {
			l.breaker.record(err, len(c.requests))
		}
		if err != nil && !c.written || refusedWhole(err) {
			err = notApplied(err)
		} else if err != nil {
			inDoubt = true
		}
		for _, r := range c.requests {
			r.finish(err)
		}
	}
	return inDoubt
}

// refusedWhole reports whether the server answered without running the script.
// A script that fails halfway keeps the writes that it has made.
func refusedWhole(err error) bool {
	reply, isReply := errors.AsType[goredis.Error](err)
	return isReply && !strings.Contains(reply.Error(), "user_script")
}

// send makes one round trip, and a second if the server has lost the script.
func (l *lane) send(calls []*call) []error {
	failures := make([]error, len(calls))
	commands := make([][]any, len(calls))
	for i, c := range calls {
		commands[i] = c.command(l.target, &l.clock)
	}
	l.pipeline(calls, commands, failures)

	var again bool
	for i, err := range failures {
		if !goredis.HasErrorPrefix(err, "NOSCRIPT") {
			commands[i] = nil
			continue
		}
		commands[i][0], commands[i][1] = "eval", script
		calls[i].written, again = false, true
	}
	if again {
		l.pipeline(calls, commands, failures)
	}
	return failures
}

func (l *lane) pipeline(calls []*call, commands [][]any, failures []error) {
	ctx, pipe := context.Background(), l.client.Pipeline()
	replies := make([]*goredis.Cmd, len(calls))
	for i, command := range commands {
		if command == nil {
			continue
		}
		if calls[i].requests[0].asking {
			pipe.Do(ctx, "asking")
		}
		replies[i] = pipe.Do(ctx, command...)
	}
	_, pipeErr := pipe.Exec(ctx)
	for i, reply := range replies {
		if reply == nil {
			continue
		}
		text, err := reply.Text()
		switch {
		case !calls[i].written:
			err = pipeErr // a failed login is not reported on the commands
		case err == nil:
			err = calls[i].read([]byte(text), &l.clock)
		}
		failures[i] = err
	}
}
