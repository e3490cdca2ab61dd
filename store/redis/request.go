package redis

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddysluice/caddy-sluice/store"
)

var (
	errTimeout = errors.New("no answer within the timeout")
	errUnsent  = notApplied(errTimeout)
	errClosed  = notApplied(errors.New("the store is closed"))
)

func notApplied(cause error) error { return fmt.Errorf("%w (%w)", cause, store.ErrNotApplied) }

// A request is one Do on its way through a lane.
type request struct {
	op       store.Op
	checks   []store.Check
	results  []store.Result
	deadline time.Time
	asking   bool // its slot is being moved to this lane's server

	// claimed goes to whoever is first: the lane, to send it, or the caller,
	// to give up on it.
	claimed atomic.Bool
	done    chan struct{}
	timer   *time.Timer
}

var requests = sync.Pool{New: func() any {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return &request{done: make(chan struct{}, 1), timer: timer}
}}

// newRequest copies checks, since the lane may read them after the caller has left.
func newRequest(op store.Op, checks []store.Check) *request {
	r := requests.Get().(*request)
	r.op, r.checks, r.results, r.asking = op, append(r.checks[:0], checks...), make([]store.Result, len(checks)), false
	r.deadline = time.Time{}
	r.claimed.Store(false)
	return r
}

func (r *request) finish(err error) {
	if err != nil {
		fail(r.results, err)
	}
	r.done <- struct{}{}
}

func fail(results []store.Result, err error) []store.Result {
	for i := range results {
		results[i] = store.Result{Err: err}
	}
	return results
}

// submit queues r. Every submit is followed by an await.
func (l *lane) submit(r *request, deadline time.Time) {
	l.start()
	r.deadline = deadline
	if err := l.breaker.err(); err != nil {
		r.finish(err)
		return
	}
	select {
	case l.queue <- r:
		return
	default:
	}
	r.timer.Reset(time.Until(deadline))
	select {
	case l.queue <- r:
	case <-r.timer.C:
	}
}

func (l *lane) await(r *request) []store.Result {
	r.timer.Reset(time.Until(r.deadline))
	select {
	case <-r.done:
		r.timer.Stop()
	case <-l.closed:
		if r.claimed.CompareAndSwap(false, true) && len(r.done) == 0 {
			return fail(r.results, errClosed) // it joined the queue as the lane was closing
		}
		<-r.done
	case <-r.timer.C:
		select {
		case <-r.done:
		default:
			return l.giveUp(r)
		}
	}
	results := r.results
	requests.Put(r)
	return results
}

// giveUp leaves r to the lane, which may still write to it.
func (l *lane) giveUp(r *request) []store.Result {
	err := errTimeout
	if r.claimed.CompareAndSwap(false, true) {
		err = errUnsent
	}
	l.breaker.failed(errTimeout)
	return fail(make([]store.Result, len(r.checks)), err)
}
