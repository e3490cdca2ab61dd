package table

import (
	"iter"
	"maps"
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// Saved is a key as it is kept on disk. The names of its fields, and of the account's, are
// part of that format.
type Saved struct {
	Key store.Key
	// Account is set if Packed cannot hold it.
	Packed  algorithms.Packed
	Account *algorithms.Saved
	// Expires is on the wall clock.
	Expires algorithms.Micros
	// Spent and Class rank it in a full table.
	Spent uint16
	Class uint8
}

// MakeDurable says that a zone's keys should outlive the process. Nothing takes that back,
// so that a reload which fails halfway loses none.
func (t *Table) MakeDurable(name string) { t.zone(name).durable.Store(true) }

// Durable names the durable zones that have keys, or had some at their last
// Export. changed is set if any of them has changed since.
func (t *Table) Durable() (names []string, changed bool) {
	zones := *t.zones.Load()
	for _, name := range slices.Sorted(maps.Keys(zones)) {
		z := zones[name]
		if z.durable.Load() && (z.keys.Load() > 0 || z.exported.Load() > 0) {
			names = append(names, name)
			changed = changed || !z.unchanged.Load()
		}
	}
	return names, changed
}

// Export yields a zone's own keys, some at a time, and holds no lock while it does. It
// leaves out copies of a shared store's.
func (t *Table) Export(name string) iter.Seq[[]Saved] {
	return func(yield func([]Saved) bool) {
		z := t.zone(name)
		z.unchanged.Store(true)
		z.exported.Store(z.keys.Load())
		var batch []Saved
		for i := range shardCount {
			steady, wall := t.readClocks()
			batch = batch[:0]
			t.each(z, i, func(s *shard, e *entry) {
				if e.expires <= steady || e.copy.HasReply() || e.class == holdsSlots {
					return
				}
				saved := Saved{Key: e.key, Packed: e.packed, Expires: wall + e.expires - steady, Spent: e.spent, Class: uint8(e.class)}
				if account := s.extraOf(e).account; account != nil {
					saved.Account = account.Save()
				}
				batch = append(batch, saved)
			})
			if len(batch) > 0 && !yield(batch) {
				return
			}
		}
	}
}

// Import adds the keys that still count to a zone that has none of them, and makes it durable.
func (t *Table) Import(name string, keys []Saved) (imported int) {
	z := t.zone(name)
	z.durable.Store(true)
	steady, wall := t.readClocks()
	for _, saved := range keys {
		if saved.Expires <= wall {
			continue
		}
		hash := t.seed.hash(saved.Key)
		t.locks[hash%shardCount].Lock()
		e := z.add(t.seed, saved.Key, hash)
		e.packed, e.spent, e.class = saved.Packed, saved.Spent, class(saved.Class)
		e.expires = steady + saved.Expires - wall
		if saved.Account != nil {
			z.shards[hash%shardCount].setExtra(e, extra{account: saved.Account.Restore()})
		}
		t.locks[hash%shardCount].Unlock()
		imported++
	}
	return imported
}
