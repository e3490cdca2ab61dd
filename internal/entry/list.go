package entry

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A List is one node's entries. Lists that have merged the same entries are the same, in
// whatever order those came.
type List struct {
	clock    store.Clock
	onChange func()
	changes  atomic.Int64
	// index has a lock of its own, so that requests wait for one entry's change at most.
	index index

	mu sync.Mutex
	// archive has the lifted entries too.
	archive  archive
	zones    map[string]*Count
	unlifted int
	latest   algorithms.Micros
	// unsent are the versions that requests have made, until a keeper takes them.
	unsent []*Entry
}

// NewList returns an empty one, whose entries end by the clock. onChange is called after each change.
func NewList(clock store.Clock, onChange func()) *List {
	return &List{
		clock: clock, onChange: onChange, archive: archive{byID: map[id]version{}}, zones: map[string]*Count{},
		index: index{sole: map[target]rule{}, several: map[target][]rule{}},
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
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unlifted
}

func (l *List) size() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.archive.byID)
}

func (l *List) ids() []id {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.archive.byID))
}

// Records returns the JSON of all entries, also of the lifted ones, in no order. Nobody may change it.
func (l *List) Records() [][]byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	records := make([][]byte, 0, len(l.archive.byID))
	for _, v := range l.archive.byID {
		records = append(records, l.archive.text(v))
	}
	return records
}

// InForce returns the entries that hold now, the oldest first.
func (l *List) InForce() []*Entry {
	now := l.clock()
	entries := slices.DeleteFunc(Decode(l.Records()), func(e *Entry) bool { return !e.isInForce(now) })
	slices.SortFunc(entries, func(a, b *Entry) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.ID, b.ID)) })
	return entries
}

func (l *List) find(id id) *Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.archive.find(id)
}

// stamps returns the first of n times that come after every entry's, even if clocks disagree.
func (l *List) stamps(n int) algorithms.Micros {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := max(l.clock(), l.latest+1)
	l.latest = first + algorithms.Micros(n) - 1
	return first
}

// Merge takes those of the entries that are news. It returns those of which the list has a later version.
func (l *List) Merge(entries []*Entry) (outdated []*Entry) {
	now := l.clock()
	defer l.tellOfChanges(l.Changes())
	for _, e := range entries {
		if l.merge(e, now) < 0 {
			outdated = append(outdated, e)
		}
	}
	return outdated
}

// merge returns how the entry compares with the version that the list had.
func (l *List) merge(e *Entry, now algorithms.Micros) int {
	text := e.encode()
	l.mu.Lock()
	defer l.mu.Unlock()
	if known, found := l.archive.byID[e.id()]; found {
		if order := l.archive.compare(e, text, known); order <= 0 {
			return order
		}
	}
	if e.hasEnded(now) {
		l.replace(e.id(), nil)
	} else {
		l.replace(e.id(), e)
		l.archive.add(e, text)
		l.latest = max(l.latest, e.At)
	}
	return 1
}

// Sweep frees the entries that have ended.
func (l *List) Sweep() {
	now := l.clock()
	defer l.tellOfChanges(l.Changes())
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, v := range l.archive.byID {
		if isPast(v.until, now) {
			l.replace(id, nil)
		}
	}
}

// replace drops the entry of an id, if there is one, and gives requests the next, if there is one.
func (l *List) replace(id id, next *Entry) {
	known := l.archive.find(id)
	if known == nil && next == nil {
		return
	}
	if known != nil {
		l.archive.remove(id)
	}
	// The new one is counted first, so that no request finds its zone without entries.
	in := l.count(next, 1)
	l.index.replace(l.count(known, -1), in)
	l.changes.Add(1)
}

// count adds n to the counts that an entry is in, and returns it. One that is nil or lifted is in none, and gives nil.
func (l *List) count(e *Entry, n int) *Entry {
	if e == nil || e.Lifted {
		return nil
	}
	l.unlifted += n
	l.inZone(e.Zone).n.Add(int64(n))
	return e
}

func (l *List) tellOfChanges(since int64) {
	if l.Changes() != since {
		l.onChange()
	}
}

// takeUnsent returns a page at most.
func (l *List) takeUnsent() (unsent []*Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := min(len(l.unsent), pageSize)
	unsent = l.unsent[:n:n]
	l.unsent = l.unsent[n:]
	return unsent
}
