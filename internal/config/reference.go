package config

import (
	"bytes"
	"errors"
	"reflect"

	"github.com/caddyserver/caddy/v2/caddyconfig"
)

// IsReference is true of a zone without options, which stands for the one of its name that has them.
func (z *Zone) IsReference() bool { return reflect.ValueOf(*z).IsZero() }

// Definitions are the zones of a config that have options, by name.
type Definitions map[string][]*Zone

// Add takes those of one handler.
func (d Definitions) Add(h *HandlerOptions) {
	for name, zone := range h.Zones {
		if zone != nil && !zone.IsReference() {
			d[name] = append(d[name], zone)
		}
	}
}

// Resolve puts in the place of each reference its definition. It asks for those only if there is one.
func (h *HandlerOptions) Resolve(definitions func() Definitions) error {
	for _, name := range h.ZoneNames() {
		if zone := h.Zones[name]; zone == nil || !zone.IsReference() {
			continue
		}
		found := definitions()[name]
		if len(found) == 0 {
			return InZone(name, errors.New("has no options, and no other rate_limit defines it: check its spelling, or give it key, events and window"))
		}
		for _, other := range found[1:] {
			if !bytes.Equal(caddyconfig.JSON(found[0], nil), caddyconfig.JSON(other, nil)) {
				return InZone(name, errors.New("is used by name, but is defined in several ways: keep one definition, or write this use out too"))
			}
		}
		h.Zones[name] = found[0]
	}
	return nil
}
