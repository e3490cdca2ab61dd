// Package timeline runs requests one at a time on a clock of its own, which jumps from one
// event to the next. A request that waits for an hour takes no longer than one that does not.
package timeline

import (
	"container/heap"
	"iter"
	"time"
)

// A Clock is a limiter.Scheduler. It is not safe for concurrent use, and its time never goes back.
type Clock struct {
	now     time.Time
	events  queue
	ordered uint64

	running   *task
	suspended int
	// idle tasks are used again, since a new one would have to grow its stack.
	idle []*task
}

// A task is a coroutine that runs one job after another.
type task struct {
	event
	job   func()
	yield func(struct{}) bool
	wake  func()
}

// New returns a clock that shows the Unix epoch.
func New() *Clock { return &Clock{now: time.Unix(0, 0)} }

// Now implements limiter.Clock.
func (c *Clock) Now() time.Time { return c.now }

// At implements limiter.Clock.
func (c *Clock) At(t time.Time, f func()) (stop func()) {
	e := &event{run: f}
	c.schedule(e, t)
	return func() { c.cancel(e) }
}

// Go runs a job until it ends or is suspended. It must not be called from a job.
func (c *Clock) Go(job func()) {
	if len(c.idle) == 0 {
		c.idle = append(c.idle, c.newTask())
	}
	t := c.idle[len(c.idle)-1]
	c.idle = c.idle[:len(c.idle)-1]
	t.job = job
	t.run()
}

func (c *Clock) newTask() *task {
	t := new(task)
	resume, _ := iter.Pull(func(yield func(struct{}) bool) {
		t.yield = yield
		for {
			t.job()
			t.job = nil
			c.idle = append(c.idle, t)
			yield(struct{}{})
		}
	})
	t.run = func() {
		c.running = t
		resume()
		c.running = nil
	}
	t.wake = func() { c.schedule(&t.event, c.now) }
	return t
}

// Suspend implements limiter.Scheduler.
func (c *Clock) Suspend(deadline time.Time) {
	t := c.running
	if !deadline.IsZero() {
		c.schedule(&t.event, deadline)
	}
	c.suspended++
	t.yield(struct{}{})
	c.suspended--
}

// Waker implements limiter.Scheduler.
func (c *Clock) Waker() (wake func()) { return c.running.wake }

// AdvanceTo runs all that is due up to and at t. While no job is suspended it jumps straight
// there, so a ticker does not tick through an empty night.
func (c *Clock) AdvanceTo(t time.Time) {
	for len(c.events) > 0 && !c.events[0].at.After(t) {
		if c.suspended == 0 {
			c.moveTo(t)
		}
		c.runNext()
	}
	c.moveTo(t)
}

// Drain advances until every job has ended.
func (c *Clock) Drain() {
	for c.suspended > 0 {
		c.runNext()
	}
}

func (c *Clock) moveTo(t time.Time) {
	if t.After(c.now) {
		c.now = t
	}
}

func (c *Clock) runNext() {
	e := heap.Pop(&c.events).(*event)
	c.moveTo(e.at)
	e.run()
}

func (c *Clock) schedule(e *event, at time.Time) {
	c.cancel(e)
	c.ordered++
	e.at, e.order = at, c.ordered
	heap.Push(&c.events, e)
}

func (c *Clock) cancel(e *event) {
	if e.isQueued {
		heap.Remove(&c.events, e.index)
	}
}
