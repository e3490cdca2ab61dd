package redis

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddysluice/caddy-sluice/store"
)

var (
	errTimeout = errors.New("no answer within the timeout")
	errUnsent  = store.NotApplied(errTimeout)
	errClosed  = store.NotApplied(errors.New("the store is closed"))
)

// A request is one verb on its way through a lane.
type request struct {
	op       op
	items    []item
	results  store.Results
	deadline time.Time // as it stands if this process is not held up
	asking   bool      // its hash slot is being moved to this lane's server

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

func (r *request) weight() (sum int) {
	for i := range r.items {
		sum += r.items[i].weight(r.op)
	}
	return sum
}

func (r *request) wasDeferred() bool { return errors.Is(r.results[0].Err, errDeferred) }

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

// submit queues r. Every submit is followed by an await, with the same patience.
func (l *lane) submit(r *request, patience *store.Patience) {
	l.start()
	r.deadline = time.Now().Add(patience.Left())
	if err := l.breaker.err(); err != nil {
		r.finish(err)
		return
	}
	select {
	case l.queue <- r:
		return
	default:
	}
	for patience.Step() > 0 {
		began := r.startStep(patience)
		select {
		case l.queue <- r:
			return
		case <-r.timer.C:
			patience.Waited(patience.Step(), time.Since(began))
		}
	}
}

func (r *request) startStep(patience *store.Patience) (began time.Time) {
	began = time.Now()
	r.timer.Reset(patience.Step())
	return began
}

func (l *lane) await(r *request, patience *store.Patience) store.Results {
	// Of the reports that time out together, the first stands for all.
	isFailure := r.op != opSync || patience.Step() > 0
	for {
		began := r.startStep(patience)
		select {
		case <-r.done:
			r.timer.Stop()
		case <-l.closed:
			if r.taken.CompareAndSwap(false, true) && len(r.done) == 0 {
				return fail(r.results, errClosed) // it joined the queue as the lane was closing
			}
			<-r.done
		case <-r.timer.C:
			patience.Waited(patience.Step(), time.Since(began))
			if patience.Step() > 0 {
				continue
			}
			select {
			case <-r.done:
			default:
				return l.giveUp(r, isFailure)
			}
		}
		results := r.results
		// The server skipped it for a caller that had left, but that was only held up.
		wasSkipped := len(results) > 0 && errors.Is(results[0].Err, errLate)
		if wasSkipped && patience.Step() > 0 {
			patience.Waited(patience.Step(), patience.Step())
			r.results = store.ResultsFor(r.items)
			r.taken.Store(false)
			l.submit(r, patience)
			continue
		}
		requests.Put(r)
		return results
	}
}

// giveUp leaves r to the lane, which may still write to it.
func (l *lane) giveUp(r *request, isFailure bool) store.Results {
	err := errTimeout
	if r.taken.CompareAndSwap(false, true) {
		err = errUnsent
	}
	if isFailure {
		l.breaker.failed(errTimeout)
	}
	return fail(store.ResultsFor(r.items), err)
}

// sendAll makes one request of a decision's items. Others are cut into requests that
// each fit in a call.
func (l *lane) sendAll(op op, items []item) store.Results {
	patience := store.NewPatience(l.target.Timeout)
	sent := make([]*request, 0, 1)
	for rest := items; len(rest) > 0; {
		n := fitting(op, rest)
		r := newRequest(op, rest[:n])
		l.submit(r, &patience)
		sent = append(sent, r)
		rest = rest[n:]
	}
	if len(sent) == 1 {
		return l.await(sent[0], &patience)
	}
	results := make(store.Results, 0, len(items))
	for _, r := range sent {
		results = append(results, l.await(r, &patience)...)
	}
	return results
}

// maxRequestWeight is small, since the script can stop only between requests.
const maxRequestWeight = 8

// fitting is how many of the first items go in one request.
func fitting(op op, items []item) int {
	switch op {
	case opSync:
		return 1
	case opSettle, opRenew:
		weight := 0
		for i := range items {
			weight += items[i].weight(op)
			if weight > maxRequestWeight {
				return max(1, i)
			}
		}
	}
	return len(items)
}
