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

// A request is one verb on its way through a lane.
type request struct {
	op       op
	items    []item
	results  store.Results
	deadline time.Time
	asking   bool // its hash slot is being moved to this lane's server

	// taken is set by whoever is first: the lane, to send it, or the caller,
	// to give up on it.
	taken atomic.Bool
	done  chan struct{}
	timer *time.Timer
}

var requests = sync.Pool{New: func() any {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return &request{done: make(chan struct{}, 1), timer: timer}
}}

// newRequest keeps items, which the lane may read after the caller has left.
func newRequest(op op, items []item) *request {
	r := requests.Get().(*request)
	r.op, r.items, r.results, r.asking = op, items, store.ResultsFor(items), false
	r.deadline = time.Time{}
	r.taken.Store(false)
	return r
}

func (r *request) finish(err error) {
	if err != nil {
		fail(r.results, err)
	}
	r.done <- struct{}{}
}

func fail(results store.Results, err error) store.Results {
	for i := range results {
		results[i] = store.Result{Check: results[i].Check, Err: err}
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

func (l *lane) await(r *request) store.Results {
	r.timer.Reset(time.Until(r.deadline))
	select {
	case <-r.done:
		r.timer.Stop()
	case <-l.closed:
		if r.taken.CompareAndSwap(false, true) && len(r.done) == 0 {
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
func (l *lane) giveUp(r *request) store.Results {
	err := errTimeout
	if r.taken.CompareAndSwap(false, true) {
		err = errUnsent
	}
	l.breaker.failed(errTimeout)
	return fail(store.ResultsFor(r.items), err)
}
