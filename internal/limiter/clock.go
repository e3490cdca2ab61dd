package limiter

import "time"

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

// alarm returns a channel that is closed at t.
func alarm(clock Clock, t time.Time) (rings <-chan struct{}, stop func()) {
	rung := make(chan struct{})
	return rung, clock.At(t, func() { close(rung) })
}

// Every calls f with a pause of interval before each call, until done is closed.
func Every(clock Clock, interval time.Duration, done <-chan struct{}, f func()) {
	for {
		rings, stop := alarm(clock, clock.Now().Add(interval))
		select {
		case <-rings:
			f()
		case <-done:
			stop()
			return
		}
	}
}
