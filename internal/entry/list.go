package entry

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// mergeBatch bounds how long requests wait for a change of the list.
const mergeBatch = 256

// A List is one node's entries. Lists that have merged the same entries are the same, in
// whatever order those came.
type List struct {
	clock    store.Clock
	onChange func()
	changes  atomic.Int64
	ranges   Count

	mu sync.RWMutex
	// byID has the lifted entries too. The other indexes have the rest, the oldest first, in
	// slices that are replaced and never changed.
	byID      map[string]*Entry
	bySubject map[Subject][]*Entry
	byRange   map[netip.Prefix][]*Entry
	lengths   []rangeLength
	zones     map[string]*Count
	unlifted  int
	latest    algorithms.Micros
	// unsent are the versions that requests have made, until a keeper takes them.
	unsent []*Entry
}

// A rangeLength counts the banned ranges of one size.
type rangeLength struct {
	is4         bool
	bits, count int
}

// A Count is that of some entries.
type Count struct{ n atomic.Int64 }

// Any spares a request the work of a look.
func (c *Count) Any() bool { return c.n.Load() > 0 }

// NewList returns an empty one, whose entries end by the clock. onChange is called after each change.
func NewList(clock store.Clock, onChange func()) *List {
	return &List{
		clock: clock, onChange: onChange, byID: map[string]*Entry{}, bySubject: map[Subject][]*Entry{},
		byRange: map[netip.Prefix][]*Entry{}, zones: map[string]*Count{},
	}
}

// Now is the time by which entries end.
func (l *List) Now() algorithms.Micros { return l.clock() }

// Changes grows with each change.
func (l *List) Changes() int64 { return l.changes.Load() }

// InZone returns the count of a zone's entries, which stays up to date.
func (l *List) InZone(name string) *Count {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.inZone(name)
}

func (l *List) inZone(name string) *Count {
	if l.zones[name] == nil {
		l.zones[name] = new(Count)
	}
	return l.zones[name]
}

// Len counts the entries that are not lifted, with those that have ended since the last Sweep.
func (l *List) Len() int {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.unlifted
}

// All has the lifted entries too, in no order.
func (l *List) All() []*Entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.AppendSeq(make([]*Entry, 0, len(l.byID)), maps.Values(l.byID))
}

// InForce has the oldest first.
func (l *List) InForce() []*Entry {
	now := l.clock()
	entries := slices.DeleteFunc(l.All(), func(e *Entry) bool { return e.Lifted || e.hasEnded(now) })
	slices.SortFunc(entries, compare)
	return entries
}

func (l *List) find(id string) *Entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.byID[id]
}

// stamps returns the first of n times that come after every entry's, even if clocks disagree.
func (l *List) stamps(n int) algorithms.Micros {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := max(l.clock(), l.latest+1)
	l.latest = first + algorithms.Micros(n) - 1
	return first
}

// Merge takes those of the entries that are news.
func (l *List) Merge(entries []*Entry) {
	now := l.clock()
	defer l.tellOfChanges(l.Changes())
	for batch := range slices.Chunk(entries, mergeBatch) {
		l.mu.Lock()
		for _, e := range batch {
			known := l.byID[e.ID]
			if known != nil && compare(known, e) >= 0 {
				continue
			}
			if known != nil {
				l.remove(known)
			}
			if !e.hasEnded(now) {
				l.add(e)
			}
		}
		l.mu.Unlock()
	}
}

// Sweep frees the entries that have ended.
func (l *List) Sweep() {
	now := l.clock()
	defer l.tellOfChanges(l.Changes())
	ended := slices.DeleteFunc(l.All(), func(e *Entry) bool { return !e.hasEnded(now) })
	for batch := range slices.Chunk(ended, mergeBatch) {
		l.mu.Lock()
		for _, e := range batch {
			if l.byID[e.ID] == e {
				l.remove(e)
			}
		}
		l.mu.Unlock()
	}
}

func (l *List) tellOfChanges(since int64) {
	if l.Changes() != since {
		l.onChange()
	}
}

func (l *List) takeUnsent() (unsent []*Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	unsent, l.unsent = l.unsent, nil
	return unsent
}

func (l *List) add(e *Entry) {
	l.byID[e.ID], l.latest = e, max(l.latest, e.At)
	l.index(e, 1, func(others []*Entry) []*Entry {
		i, _ := slices.BinarySearchFunc(others, e, compare)
		return slices.Concat(others[:i], []*Entry{e}, others[i:])
	})
}

func (l *List) remove(e *Entry) {
	delete(l.byID, e.ID)
	l.index(e, -1, func(all []*Entry) []*Entry {
		return slices.DeleteFunc(slices.Clone(all), func(other *Entry) bool { return other == e })
	})
}

// index counts an entry in or out, and edits each slice that it belongs in.
func (l *List) index(e *Entry, count int, edit func([]*Entry) []*Entry) {
	l.changes.Add(1)
	if e.Lifted {
		return
	}
	l.unlifted += count
	if !e.Range.IsValid() {
		l.inZone(e.Zone).n.Add(int64(count))
		for _, subject := range e.Subjects {
			put(l.bySubject, subject, edit(l.bySubject[subject]))
		}
		return
	}

	l.ranges.n.Add(int64(count))
	put(l.byRange, e.Range, edit(l.byRange[e.Range]))
	is4, bits := e.Range.Addr().Is4(), e.Range.Bits()
	i := slices.IndexFunc(l.lengths, func(r rangeLength) bool { return r.is4 == is4 && r.bits == bits })
	if i < 0 {
		i, l.lengths = len(l.lengths), append(l.lengths, rangeLength{is4: is4, bits: bits})
	}
	if l.lengths[i].count += count; l.lengths[i].count == 0 {
		l.lengths = slices.Delete(l.lengths, i, i+1)
	}
}

func put[K comparable](index map[K][]*Entry, key K, entries []*Entry) {
	if len(entries) == 0 {
		delete(index, key)
	} else {
		index[key] = entries
	}
}

func (l *List) size() int {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return len(l.byID)
}
