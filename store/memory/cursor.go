package memory

import (
	"hash/maphash"
	"math/bits"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A cursor is where one check's account is in its table, or would be. Its methods
// need the shard's lock.
type cursor struct {
	check  *store.Check
	table  *table
	shard  uint64
	entry  *entry
	stored bool
}

// locate finds where a key belongs. If it may be about to be added, locate
// makes room first, so that a new key is never its own victim.
func (s *Store) locate(check *store.Check, mayAdd bool) cursor {
	c := cursor{check: check, table: s.table(check.Zone.Name), shard: maphash.Comparable(s.seed, check.Key) % shardCount}
	if mayAdd && s.full(c.table) {
		s.locks[c.shard].Lock()
		_, present := c.table.shards[c.shard][check.Key]
		s.locks[c.shard].Unlock()
		if !present {
			s.makeRoom(c.table)
		}
	}
	return c
}

// lock appends a cursor for each result, and locks their shards in ascending order.
// It returns the set of them, for unlock.
func (s *Store) lock(cursors []cursor, results store.Results, mayAdd bool) (_ []cursor, shards uint64) {
	for i := range results {
		c := s.locate(&results[i].Check, mayAdd)
		cursors, shards = append(cursors, c), shards|1<<c.shard
	}
	for rest := shards; rest != 0; rest &= rest - 1 {
		s.locks[bits.TrailingZeros64(rest)].Lock()
	}
	return cursors, shards
}

func (s *Store) unlock(shards uint64) {
	for ; shards != 0; shards &= shards - 1 {
		s.locks[bits.TrailingZeros64(shards)].Unlock()
	}
}

func (c *cursor) load() {
	c.entry, c.stored = c.table.shards[c.shard][c.check.Key]
	if !c.stored {
		c.entry = new(entry)
	}
}

func (c *cursor) look(now algorithms.Micros) algorithms.Result {
	return c.entry.account.Look(c.check.Limit, now, c.check.Cost)
}

// save keeps the account for as long as anything in it counts.
func (c *cursor) save(now algorithms.Micros) {
	c.entry.limit, c.entry.expires = c.check.Limit, c.entry.account.Expires(c.check.Limit)
	switch {
	case c.entry.expires <= now:
		c.table.remove(c.shard, c.check.Key)
		*c.entry, c.stored = entry{}, false
	case !c.stored:
		c.table.add(c.shard, c.check.Key, c.entry)
		c.stored = true
	}
}

func (t *table) add(shard uint64, key store.Key, e *entry) {
	if t.shards[shard] == nil {
		t.shards[shard] = make(map[store.Key]*entry)
	}
	t.shards[shard][key] = e
	t.keys.Add(1)
}

func (t *table) remove(shard uint64, key store.Key) {
	if _, present := t.shards[shard][key]; present {
		delete(t.shards[shard], key)
		t.keys.Add(-1)
	}
}
