// Package testclock is a clock for the engine that stands still until it is moved.
package testclock

import (
	"sync"
	"time"

	"github.com/caddysluice/caddy-sluice/store/storetest"
)

// A Clock is a limiter.Clock. The zero value shows storetest.Midnight.
type Clock struct {
	mu     sync.Mutex
	passed time.Duration
	alarms map[*alarm]struct{}
}

type alarm struct {
	at   time.Time
	ring func()
}

// Now implements limiter.Clock.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now()
}

func (c *Clock) now() time.Time { return time.UnixMicro(int64(storetest.Midnight)).Add(c.passed) }

// At implements limiter.Clock.
func (c *Clock) At(t time.Time, f func()) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.alarms == nil {
		c.alarms = map[*alarm]struct{}{}
	}
	a := &alarm{t, f}
	c.alarms[a] = struct{}{}
	c.ringDue()
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.alarms, a)
	}
}

// Advance jumps ahead. It does not wait for those whom that wakes.
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.passed += d
	c.ringDue()
}

func (c *Clock) ringDue() {
	for a := range c.alarms {
		if !a.at.After(c.now()) {
			delete(c.alarms, a)
			go a.ring()
		}
	}
}
