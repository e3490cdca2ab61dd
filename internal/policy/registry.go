package policy

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/caddysluice/caddy-sluice/internal/config"
)

// A Registry is all zones of one config, by name. The zero value is empty. It is safe
// for concurrent use, since the admin API is up while handlers still add to it.
type Registry struct {
	mu     sync.Mutex
	byName map[string]*registered
}

type registered struct {
	uses  []*Zone
	where string // says where the first use is written
}

// Add fails if the zone's name has another budget already. where says where this use is,
// for the error about a later one.
func (r *Registry) Add(zone *Zone, where string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName == nil {
		r.byName = map[string]*registered{}
	}
	known := r.byName[zone.Name]
	switch {
	case known == nil:
		r.byName[zone.Name] = &registered{uses: []*Zone{zone}, where: where}
	case reflect.DeepEqual(known.uses[0].Budget, zone.Budget):
		known.uses = append(known.uses, zone)
	default:
		return config.InZone(zone.Name, fmt.Errorf(
			"it has another limit %s, and a zone's name is one budget: make the two equal, or rename one", known.where))
	}
	return nil
}

// Uses returns every zone of a name, or nil.
func (r *Registry) Uses(name string) []*Zone {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.byName[name]; known != nil {
		return known.uses
	}
	return nil
}

// Names are sorted.
func (r *Registry) Names() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.byName))
}
