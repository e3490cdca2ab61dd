// Package table keeps accounts in this process: a capped table for each zone.
//
// It is not a cache. A miss would hand a client a fresh allowance, so a new key is always
// kept, and a full table drops the keys that have the least to gain from it. Most keys are
// one entry without pointers, which the garbage collector need not read.
package table

import (
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// DefaultMaxKeys caps each zone until SetMaxKeys says otherwise.
const DefaultMaxKeys = 250_000

// A set of shards fits in one uint64, which makes it cheap to lock in order.
const shardCount = 64

// A Table has the keys of all zones.
type Table struct {
	clock   store.Clock // nil for the system's
	started time.Time
	seed    seed // keeps clients from aiming at one shard
	maxKeys atomic.Int64
	// zones is replaced whole when one is added, so that it is read without a lock.
	zones  atomic.Pointer[map[string]*zone]
	adding sync.Mutex
	// wallAhead is how far the wall clock was ahead of the steady time at wallReadAt.
	wallAhead, wallReadAt atomic.Int64

	// Lock i guards shard i of every zone, so that one request can hold all of its keys at once.
	locks [shardCount]struct {
		sync.Mutex
		_ [56]byte // one cache line each
	}
}

type zone struct {
	shards    [shardCount]*shard
	keys      atomic.Int64
	notes     atomic.Int64
	evictions atomic.Int64

	// unchanged is set by an export, and exported is the keys that the zone had then.
	durable, unchanged atomic.Bool
	exported           atomic.Int64

	evicting  sync.Mutex
	nextShard int // where eviction looks next
}

// New returns an empty table. Call Sweep now and then to free expired keys.
func New(clock store.Clock) *Table {
	t := &Table{clock: clock, started: time.Now(), seed: seed{rand.Uint64(), rand.Uint64()}}
	t.zones.Store(&map[string]*zone{})
	t.SetMaxKeys(DefaultMaxKeys)
	return t
}

// Now is the steady time: it starts as the wall clock's, and does not follow its steps.
func (t *Table) Now() algorithms.Micros {
	if t.clock != nil {
		return t.clock()
	}
	return algorithms.Micros(t.started.UnixMicro() + time.Since(t.started).Microseconds())
}

// wallInterval is how soon a step of the wall clock is followed.
const wallInterval = algorithms.Second / 10

func (t *Table) readClocks() (steady, wall algorithms.Micros) {
	steady = t.Now()
	if t.clock == nil && steady-algorithms.Micros(t.wallReadAt.Load()) > wallInterval {
		now := time.Now()
		t.wallAhead.Store((now.Round(0).Sub(t.started) - now.Sub(t.started)).Round(time.Millisecond).Microseconds())
		t.wallReadAt.Store(int64(steady))
	}
	return steady, steady + algorithms.Micros(t.wallAhead.Load())
}

// SetMaxKeys caps the keys of each zone.
func (t *Table) SetMaxKeys(n int) { t.maxKeys.Store(int64(n)) }

// Size returns the keys that a zone holds, and how many it has had to drop
// before they expired.
func (t *Table) Size(name string) (keys, evictions int64) {
	z := t.zone(name)
	return z.keys.Load(), z.evictions.Load()
}

// crowdedFrom is the fewest keys with which a zone can be blamed for a full store.
const crowdedFrom = 1000

// Crowded reports whether a zone has many keys, and not far fewer than any other.
func (t *Table) Crowded(name string) bool {
	keys := t.zone(name).keys.Load()
	if keys < min(crowdedFrom, t.maxKeys.Load()*9/10) {
		return false
	}
	for _, other := range *t.zones.Load() {
		if other.keys.Load() > 4*keys {
			return false
		}
	}
	return true
}

// Banned returns the keys of a zone that this node knows to be banned. It leaves out those
// from before a change of the zone's algorithm.
func (t *Table) Banned(name string, algorithm *algorithms.Algorithm) (keys []store.Key) {
	z := t.zone(name)
	for i := range shardCount {
		steady, wall := t.readClocks()
		t.each(z, i, func(s *shard, e *entry) {
			now := wall
			if e.copy.HasReply() {
				now = steady + e.copy.Skew
			}
			account := s.extraOf(e).account
			if account != nil && account.IsBanned(now) && account.Algorithm() == algorithm {
				keys = append(keys, e.key)
			}
		})
	}
	return keys
}

// each holds the lock of shard i while it visits that shard's entries.
func (t *Table) each(z *zone, i int, visit func(*shard, *entry)) {
	t.locks[i].Lock()
	defer t.locks[i].Unlock()
	if s := z.shards[i]; s != nil {
		for n := range s.length {
			visit(s, s.at(n))
		}
	}
}

func (t *Table) zone(name string) *zone {
	if z := (*t.zones.Load())[name]; z != nil {
		return z
	}
	t.adding.Lock()
	defer t.adding.Unlock()
	if z := (*t.zones.Load())[name]; z != nil {
		return z
	}
	grown := maps.Clone(*t.zones.Load())
	grown[name] = new(zone)
	t.zones.Store(&grown)
	return grown[name]
}
