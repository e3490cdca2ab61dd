// Package storetest is the contract that every store keeps. On the memory store
// it exercises the Go algorithms, and on Redis their Lua twins.
package storetest

import (
	"crypto/sha256"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// Midnight is where test time starts: 2090-01-01 UTC. It is far enough ahead
// that a real Redis expires nothing meanwhile.
const Midnight = 3_786_912_000 * algorithms.Second

// A Clock stands still until it is moved.
type Clock struct{ sinceMidnight atomic.Int64 }

// Now is a store.Clock.
func (c *Clock) Now() algorithms.Micros { return Midnight + algorithms.Micros(c.sinceMidnight.Load()) }

// Move goes forward, or back.
func (c *Clock) Move(span algorithms.Micros) { c.sinceMidnight.Add(int64(span)) }

// Key makes a key from a name.
func Key(name string) store.Key {
	sum := sha256.Sum256([]byte(name))
	return store.Key(sum[:len(store.Key{})])
}

// The zones that tests use.
var (
	Zone    = &store.Zone{Name: "zone"}
	DryRun  = &store.Zone{Name: "dry run", DryRun: true}
	PerNode = &store.Zone{Name: "per node", PerNode: true}
)

// Check asks the key called name in Zone for cost.
func Check(name string, limit *algorithms.Limit, cost int64) store.Check {
	return store.Check{Zone: Zone, Key: Key(name), Limit: limit, Cost: cost, Request: 1}
}

// Limit allows events in each window. A token bucket holds as many, and a leaky
// bucket queues as many.
func Limit(algorithm *algorithms.Algorithm, events int64, window time.Duration) *algorithms.Limit {
	l := &algorithms.Limit{Algorithm: algorithm, Events: events, Reserves: algorithm.Reserves}
	if algorithm.Takes("window") {
		l.Window = algorithms.MicrosOf(window)
	}
	if algorithm.Takes("burst") {
		l.Burst = events
	}
	if algorithm.Queues {
		l.MaxWait = l.Window - l.Window/algorithms.Micros(2*events)
	}
	return l
}

// An Opener returns a store that reads clock. Stores may share their data.
type Opener func(t *testing.T, clock store.Clock) store.Store

// Run checks a store against the whole contract.
func Run(t *testing.T, open Opener) {
	run := func(t *testing.T, name string, test func(*story)) {
		t.Run(name, func(t *testing.T) {
			clock := new(Clock)
			test(&story{T: t, clock: clock, store: open(t, clock.Now)})
		})
	}
	for name, test := range timelines {
		run(t, "timeline/"+name, test)
	}
	for name, test := range calendarTimelines {
		run(t, "calendar/"+name, test)
	}
	for name, test := range meterTimelines {
		run(t, "meter/"+name, test)
	}
	for _, rule := range rules {
		for _, algorithm := range algorithms.All {
			if rule.needs == "" || algorithm.Takes(rule.needs) {
				run(t, rule.name+"/"+algorithm.Name, func(s *story) { rule.test(s, algorithm) })
			}
		}
	}
}
