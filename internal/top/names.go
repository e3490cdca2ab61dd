package top

import (
	"maps"
	"sync"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/store"
)

const maxNames = 10_000

// Names remembers the names of some keys, each until a time. When it is full it takes no more.
type Names struct {
	mu      sync.Mutex
	byKey   map[store.Key]timedName
	sweptAt time.Time
}

type timedName struct {
	key.Name
	until time.Time
}

// Keep remembers a name for a span.
func (ns *Names) Keep(now time.Time, k store.Key, name *key.Name, span time.Duration) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if ns.byKey == nil {
		ns.byKey = map[store.Key]timedName{}
	}
	if now.Sub(ns.sweptAt) > time.Minute {
		ns.sweptAt = now
		maps.DeleteFunc(ns.byKey, func(_ store.Key, n timedName) bool { return n.until.Before(now) })
	}
	switch known, found := ns.byKey[k]; {
	case found:
		ns.byKey[k] = timedName{known.Name, now.Add(span)}
	case len(ns.byKey) < maxNames:
		ns.byKey[k] = timedName{name.Short(), now.Add(span)}
	}
}

// Find returns a key's name, if it is remembered.
func (ns *Names) Find(k store.Key) (name key.Name, found bool) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	known, found := ns.byKey[k]
	return known.Name, found
}
