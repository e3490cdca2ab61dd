package sluice

import (
	"encoding/json"
	"errors"
	"slices"
)

// The options of mholt/caddy-ratelimit that mean nothing here still load, unless
// leaving them out would let each node count by itself.

var errNotShared = errors.New(`nodes share counts only through Redis: add "store redis://host:6379" to a rate_limit block ` +
	"in the global options, or remove this option to let each node count by itself")

// takeForeignOptions removes their lines from the block.
func (p directiveParser) takeForeignOptions(root *line) (err error) {
	h := p.handler
	fields := map[string]*json.RawMessage{"distributed": &h.Distributed, "storage": &h.Storage, "sweep_interval": &h.SweepInterval}
	root.block = slices.DeleteFunc(root.block, func(l *line) bool {
		field := fields[l.label]
		if field == &h.Distributed && p.helper.Option(moduleName) == nil {
			err = l.blame(errNotShared)
		}
		if field != nil {
			*field = json.RawMessage("{}") // its settings may hold a password
		}
		return field != nil
	})
	return err
}

func (h *Handler) checkForeignOptions() error {
	if h.Distributed != nil && h.app.backend.redis == nil {
		return within("distributed", errNotShared)
	}
	warnings := h.server.warnings
	if h.Distributed != nil {
		warnings.once("", "distributed has no effect: the Redis store shares all counts", "remove it")
	}
	if h.Storage != nil {
		warnings.once("", "storage has no effect: counts are kept in the store of the global rate_limit option", "remove it")
	}
	if h.SweepInterval != nil {
		warnings.once("", "sweep_interval has no effect: expired keys go by themselves, and max_keys caps the rest", "remove it")
	}
	return nil
}
