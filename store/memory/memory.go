// Package memory keeps accounts in this process.
package memory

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

// Store is a capped table for each zone. It is not a cache: a miss would hand a
// client a fresh allowance, so a new key is always kept, and a full table drops
// the keys that have the least to gain from it.
type Store struct {
	clock   store.Clock
	seed    maphash.Seed // keeps clients from aiming at one shard
	maxKeys atomic.Int64
	tables  sync.Map // zone name to *table

	// Lock i guards shard i of every table, so that one request can hold all
	// its zones at once.
	locks [shardCount]struct {
		sync.Mutex
		_ [56]byte // one cache line each
	}
}

type table struct {
	shards    [shardCount]map[store.Key]*entry
	keys      atomic.Int64
	evictions atomic.Int64

	evicting  sync.Mutex
	nextShard int // where eviction looks next
}

type entry struct {
	account  algorithms.Account
	limit    *algorithms.Limit // of the last change
	expires  algorithms.Micros
	sequence uint64 // of the last result copied
	refused  bool   // since the last reservation
}

// New returns an empty store. Call Sweep now and then to free expired keys.
func New(clock store.Clock) *Store {
	if clock == nil {
		clock = func() algorithms.Micros { return algorithms.Micros(time.Now().UnixMicro()) }
	}
	s := &Store{clock: clock, seed: maphash.MakeSeed()}
	s.SetMaxKeys(DefaultMaxKeys)
	return s
}

// Now reads the store's clock.
func (s *Store) Now() algorithms.Micros { return s.clock() }

// SetMaxKeys caps the keys of each zone.
func (s *Store) SetMaxKeys(n int) { s.maxKeys.Store(int64(n)) }

// Size returns the keys that a zone holds, and how many it has had to drop
// before they expired.
func (s *Store) Size(zone string) (keys, evictions int64) {
	t := s.table(zone)
	return t.keys.Load(), t.evictions.Load()
}

func (s *Store) table(zone string) *table {
	t, ok := s.tables.Load(zone)
	if !ok {
		t, _ = s.tables.LoadOrStore(zone, new(table))
	}
	return t.(*table)
}
