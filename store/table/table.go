// Package table keeps accounts in this process: a capped table for each zone.
//
// It is not a cache. A miss would hand a client a fresh allowance, so a new key is always
// kept, and a full table drops the keys that have the least to gain from it. Most keys are
// one entry without pointers, which the garbage collector need not read.
package table

import (
	"hash/maphash"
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
	seed    maphash.Seed // keeps clients from aiming at one shard
	maxKeys atomic.Int64
	zones   sync.Map // name to *zone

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

	evicting  sync.Mutex
	nextShard int // where eviction looks next
}

// New returns an empty table. Call Sweep now and then to free expired keys.
func New(clock store.Clock) *Table {
	t := &Table{clock: clock, started: time.Now(), seed: maphash.MakeSeed()}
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

func (t *Table) read() (steady, wall algorithms.Micros) {
	if t.clock != nil {
		steady = t.clock()
		return steady, steady
	}
	now := time.Now()
	return algorithms.Micros(t.started.UnixMicro() + now.Sub(t.started).Microseconds()), algorithms.Micros(now.UnixMicro())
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
	for _, other := range t.zones.Range {
		if other.(*zone).keys.Load() > 4*keys {
			return false
		}
	}
	return true
}

func (t *Table) zone(name string) *zone {
	z, ok := t.zones.Load(name)
	if !ok {
		z, _ = t.zones.LoadOrStore(name, new(zone))
	}
	return z.(*zone)
}
