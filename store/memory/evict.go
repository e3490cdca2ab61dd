package memory

import (
	"cmp"
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// Eviction ranks a sample and drops a part of it, so that a flood of new keys
// costs the same for each key however large the table is.
const (
	sampleSize = 1024
	batchSize  = sampleSize / 16
)

// A key goes only if the sample has none in a lower class.
type class uint8

const (
	hasRoom class = iota
	spentUp
	limited
)

type candidate struct {
	key     store.Key
	shard   uint64
	class   class
	spent   float64
	expires algorithms.Micros
}

func (s *Store) full(t *table) bool { return t.keys.Load() >= s.maxKeys.Load() }

func (s *Store) makeRoom(t *table) {
	t.evicting.Lock()
	defer t.evicting.Unlock()
	for s.full(t) {
		sample := s.sample(t)
		if !s.full(t) || len(sample) == 0 {
			return
		}
		for _, victim := range victims(sample) {
			s.locks[victim.shard].Lock()
			t.remove(victim.shard, victim.key)
			s.locks[victim.shard].Unlock()
			t.evictions.Add(1)
		}
	}
}

// sample drops the expired keys that it meets, and returns the others. Keys
// that hold slots never go: open connections bound their number.
func (s *Store) sample(t *table) []candidate {
	now := s.clock()
	sample := make([]candidate, 0, min(sampleSize, t.keys.Load()))
	for visited, met := 0, 0; visited < shardCount && met < sampleSize; visited++ {
		t.nextShard = (t.nextShard + 1) % shardCount
		shard := uint64(t.nextShard)
		s.locks[shard].Lock()
		for key, e := range t.shards[shard] {
			if e.expires <= now {
				t.remove(shard, key)
			} else if e.limit.Reserves != algorithms.Slot {
				sample = append(sample, e.rank(key, shard, now))
			}
			if met++; met == sampleSize {
				break
			}
		}
		s.locks[shard].Unlock()
	}
	return sample
}

func (e *entry) rank(key store.Key, shard uint64, now algorithms.Micros) candidate {
	state := e.account.Look(e.limit, now, 1)
	c := candidate{key: key, shard: shard, expires: e.expires, spent: float64(state.Used) / float64(e.limit.Capacity())}
	switch {
	case state.Ban > 0 || e.refused:
		c.class, c.spent = limited, 1 // a ban may outlast the usage
	case state.Verdict != algorithms.Allowed:
		c.class = spentUp
	}
	return c
}

// victims are the least spent and, among equals, the newest: a flood then
// pushes out its own keys.
func victims(sample []candidate) []candidate {
	lowest := slices.MinFunc(sample, func(a, b candidate) int { return cmp.Compare(a.class, b.class) }).class
	count := min(batchSize, len(sample)/16+1)
	if lowest == limited {
		count = 1
	}
	sample = slices.DeleteFunc(sample, func(c candidate) bool { return c.class > lowest })
	slices.SortFunc(sample, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.spent, b.spent), cmp.Compare(b.expires, a.expires))
	})
	return sample[:min(count, len(sample))]
}

// Sweep frees the keys that no longer count. It leaves each for a second more,
// in case the clock steps back.
func (s *Store) Sweep() {
	cutoff := s.clock() - algorithms.Second
	for _, value := range s.tables.Range {
		t := value.(*table)
		for shard := range uint64(shardCount) {
			s.locks[shard].Lock()
			for key, e := range t.shards[shard] {
				if e.expires <= cutoff {
					t.remove(shard, key)
				}
			}
			if len(t.shards[shard]) == 0 {
				t.shards[shard] = nil // a map never shrinks by itself
			}
			s.locks[shard].Unlock()
		}
	}
}
