// Package memory keeps accounts in this process.
package memory

import (
	"hash/maphash"
	"math/bits"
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
	sequence uint64 // of the last result mirrored
	refused  bool   // since the last charge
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

// Do implements store.Store. It never fails.
func (s *Store) Do(op store.Op, checks []store.Check) []store.Result {
	var few [8]slot
	slots := few[:0]
	var shards uint64
	for i := range checks {
		place := s.locate(&checks[i], op == store.Take || op == store.Restore)
		slots, shards = append(slots, place), shards|1<<place.shard
	}
	s.lock(shards)
	defer s.unlock(shards)

	now := s.clock()
	results := make([]store.Result, len(checks))
	for i := range checks {
		slots[i].load()
		slots[i].settle(op, now)
		results[i] = store.Result{Result: slots[i].look(now), Local: true}
	}
	if op == store.Take || op == store.Knock {
		admitted := op == store.Take && !store.Blocked(checks, results)
		for i := range slots {
			slots[i].decide(admitted, now, &results[i].Result)
		}
	}
	return results
}

// Mirror makes the account of check agree with what a shared store said of it,
// unless something newer has been mirrored already.
func (s *Store) Mirror(check *store.Check, seen *store.Result) {
	place := s.locate(check, seen.Used > 0 || seen.Ban > 0)
	s.locks[place.shard].Lock()
	defer s.locks[place.shard].Unlock()

	now := s.clock()
	place.load()
	if seen.Charged && check.Limit.Algorithm.Leased {
		place.entry.account.Restore(check.Limit, now, check.Claim)
	}
	if seen.Sequence >= place.entry.sequence {
		place.entry.account.Align(check.Limit, now, seen.Result)
		place.entry.sequence, place.entry.refused = seen.Sequence, seen.Verdict == algorithms.Refused
	}
	place.save(now)
}

func (s *Store) table(zone string) *table {
	t, ok := s.tables.Load(zone)
	if !ok {
		t, _ = s.tables.LoadOrStore(zone, new(table))
	}
	return t.(*table)
}

// locate finds where a key belongs. If it may be about to be added, locate
// makes room first, so that a new key is never its own victim.
func (s *Store) locate(check *store.Check, mayAdd bool) slot {
	place := slot{check: check, table: s.table(check.Zone), shard: maphash.Comparable(s.seed, check.Key) % shardCount}
	if mayAdd && s.full(place.table) {
		s.locks[place.shard].Lock()
		_, present := place.table.shards[place.shard][check.Key]
		s.locks[place.shard].Unlock()
		if !present {
			s.makeRoom(place.table)
		}
	}
	return place
}

func (s *Store) lock(shards uint64) {
	for ; shards != 0; shards &= shards - 1 {
		s.locks[bits.TrailingZeros64(shards)].Lock()
	}
}

func (s *Store) unlock(shards uint64) {
	for ; shards != 0; shards &= shards - 1 {
		s.locks[bits.TrailingZeros64(shards)].Unlock()
	}
}
