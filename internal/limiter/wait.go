package limiter

import "time"

// A signal calls one waiting request. Several calls that come before it wakes count as one.
type signal struct {
	sent chan struct{}
	// wake is set while a Scheduler has the request suspended.
	wake func()
}

func newSignal() *signal { return &signal{sent: make(chan struct{}, 1)} }

func (s *signal) send() {
	select {
	case s.sent <- struct{}{}:
	default:
	}
	if s.wake != nil {
		s.wake()
	}
}

// A wait ends with the first of its parts. Any of them may be zero.
type wait struct {
	call         *signal
	deadline     time.Time
	left, closed <-chan struct{}
}

type wakeUp int

const (
	called wakeUp = iota
	timeUp
	interrupted // the client has left, or the queue is closed
)

// on is the only place where a request waits, so that a Scheduler knows of it.
func (w wait) on(clock Clock) wakeUp {
	if scheduler, ok := clock.(Scheduler); ok {
		return w.suspend(scheduler)
	}
	var call, expired chan struct{}
	if w.call != nil {
		call = w.call.sent
	}
	if !w.deadline.IsZero() {
		expired = make(chan struct{})
		defer clock.At(w.deadline, func() { close(expired) })()
	}
	select {
	case <-call:
		return called
	case <-expired:
		return timeUp
	case <-w.left:
	case <-w.closed:
	}
	return interrupted
}

// suspend is never interrupted: a scheduler's clients do not leave.
func (w wait) suspend(scheduler Scheduler) wakeUp {
	if w.call == nil {
		scheduler.Suspend(w.deadline)
		return timeUp
	}
	if len(w.call.sent) == 0 {
		w.call.wake = scheduler.Waker()
		scheduler.Suspend(w.deadline)
		w.call.wake = nil
	}
	select {
	case <-w.call.sent:
		return called
	default:
		return timeUp
	}
}
