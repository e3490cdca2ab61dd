package limiter

import (
	"sync"
	"time"
)

// A Clock tells the time, and wakes those who wait for one.
type Clock interface {
	Now() time.Time
	// At calls f in a goroutine of its own once it is t, unless stop is called first.
	At(t time.Time, f func()) (stop func())
}

// SystemClock is the real time.
type SystemClock struct{}

// Now implements Clock.
func (SystemClock) Now() time.Time { return time.Now() }

// At implements Clock.
func (SystemClock) At(t time.Time, f func()) (stop func()) {
	timer := time.AfterFunc(time.Until(t), f)
	return func() { timer.Stop() }
}

// A Scheduler is a clock that runs one request at a time, and moves on only once all of them
// wait. What it decides is then the same on every run. Its At calls f between requests.
type Scheduler interface {
	Clock
	// Suspend stops the running request until a deadline, unless that is zero.
	Suspend(deadline time.Time)
	// Waker returns what ends the running request's next Suspend early.
	Waker() (wake func())
}

// IsScheduler reports whether a clock is one. Its requests are then all that there are: no other node has any.
func IsScheduler(clock Clock) bool {
	_, ok := clock.(Scheduler)
	return ok
}

// Every calls f with a pause of interval before each call. stop waits for a call that is running.
func Every(clock Clock, interval time.Duration, f func()) (stop func()) {
	var mu sync.Mutex
	var stopNext, tick func()
	stopped := false
	tick = func() {
		mu.Lock()
		defer mu.Unlock()
		if !stopped {
			f()
			stopNext = clock.At(clock.Now().Add(interval), tick)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	stopNext = clock.At(clock.Now().Add(interval), tick)
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		stopNext()
	}
}
