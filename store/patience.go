package store

import "time"

const (
	// patienceSteps is how many waits a timeout is cut into.
	patienceSteps = 5
	// maxExcused bounds the time that does not count, for a node that stays starved.
	maxExcused = 10 * time.Second
)

// Patience is a timeout that counts only the time in which this process was running. When
// it has been paused or starved of CPU, the answer that it waits for may well be there.
type Patience struct {
	timeout, left, excused time.Duration
}

// NewPatience returns one that has all of its timeout left.
func NewPatience(timeout time.Duration) Patience { return Patience{timeout: timeout, left: timeout} }

// Left is how long it would last from now, if nothing held the process up.
func (p *Patience) Left() time.Duration { return p.left }

// Step is the longest to wait before the next call of Waited. It is 0 when the time is up.
func (p *Patience) Step() time.Duration { return max(0, min(p.left, p.timeout/patienceSteps)) }

// Waited counts a wait that was planned to take so long, unless it ended far too late.
func (p *Patience) Waited(planned, took time.Duration) {
	wasHeldUp := took-planned > max(p.timeout/patienceSteps/2, 2*time.Millisecond)
	if wasHeldUp && p.excused < maxExcused {
		p.excused += took
		return
	}
	p.left -= took
}
