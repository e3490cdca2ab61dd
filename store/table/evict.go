package table

import (
	"cmp"
	"math/rand/v2"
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
	// holdsSlots never goes: open connections bound the number of such keys.
	holdsSlots
)

type candidate struct {
	key     store.Key
	expires algorithms.Micros
	spent   uint16
	shard   uint8
	class   class
}

func (t *Table) full(z *zone) bool { return z.keys.Load() >= t.maxKeys.Load() }

func (s *shard) isPinned(e *entry, now algorithms.Micros) bool {
	note := s.extraOf(e).note
	return note != nil && note.Pins(now)
}

func (t *Table) makeRoom(z *zone) {
	z.evicting.Lock()
	defer z.evicting.Unlock()
	for t.full(z) {
		sample := t.sample(z)
		if !t.full(z) || len(sample) == 0 {
			return
		}
		now := t.Now()
		for _, victim := range victims(sample) {
			t.evict(z, victim, now)
		}
	}
}

func (t *Table) evict(z *zone, victim candidate, now algorithms.Micros) {
	t.locks[victim.shard].Lock()
	defer t.locks[victim.shard].Unlock()
	if s := z.shards[victim.shard]; s != nil {
		if e, _ := s.find(victim.key, s.hashOf(victim.key)); e != nil && !s.isPinned(e, now) {
			z.remove(s, e)
			z.evictions.Add(1)
		}
	}
}

// sample drops the expired keys that it meets, and returns the others that may go. It
// takes them from all over a shard, whose entries are roughly in the order of their age.
func (t *Table) sample(z *zone) []candidate {
	now := t.Now()
	sample := make([]candidate, 0, min(sampleSize, z.keys.Load()))
	for visited := 0; visited < shardCount && len(sample) < sampleSize; visited++ {
		z.nextShard = (z.nextShard + 1) % shardCount
		t.locks[z.nextShard].Lock()
		if s := z.shards[z.nextShard]; s != nil {
			stride := int(s.length)/sampleSize + 1
			for n := int(s.length) - 1 - rand.IntN(stride); n >= 0; n -= stride {
				switch e := s.at(uint32(n)); {
				case s.isPinned(e, now):
				case e.expires <= now:
					z.remove(s, e)
				case e.class != holdsSlots && len(sample) < sampleSize:
					sample = append(sample, candidate{e.key, e.expires, e.spent, uint8(z.nextShard), e.class})
				}
			}
		}
		t.locks[z.nextShard].Unlock()
	}
	return sample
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
		if a.spent != b.spent {
			return cmp.Compare(a.spent, b.spent)
		}
		return cmp.Compare(b.expires, a.expires)
	})
	return sample[:min(count, len(sample))]
}

// Sweep frees the keys that no longer count. It leaves each for a second more,
// in case the clock steps back.
func (t *Table) Sweep() {
	now := t.Now()
	for _, z := range *t.zones.Load() {
		for i := range shardCount {
			t.locks[i].Lock()
			z.sweep(i, now)
			t.locks[i].Unlock()
		}
	}
}

func (z *zone) sweep(i int, now algorithms.Micros) {
	s := z.shards[i]
	if s == nil {
		return
	}
	for n := s.length; n > 0; n-- {
		if e := s.at(n - 1); e.expires <= now-algorithms.Second && !s.isPinned(e, now) {
			z.remove(s, e)
		}
	}
	if s.length == 0 {
		z.shards[i] = nil
	} else if int(s.length)*16 < len(s.index) {
		s.reindex()
	}
}
