package config

import (
	"encoding/json"
	"errors"
	"slices"
)

var errNotShared = errors.New(`nodes share counts only through Redis: add "store redis://host:6379" to a rate_limit block ` +
	"in the global options, or remove this option to let each node count by itself")

// A foreignOption is one of mholt/caddy-ratelimit's that means nothing here. It still
// loads, unless leaving it out would let each node count by itself.
type foreignOption struct {
	name, whyUnused string
	value           *json.RawMessage
}

func (h *HandlerOptions) foreignOptions() []foreignOption {
	return []foreignOption{
		{"distributed", "the Redis store shares all counts", &h.Distributed},
		{"storage", "counts are kept in the store of the global rate_limit option", &h.Storage},
		{"sweep_interval", "expired keys go by themselves, and max_keys caps the rest", &h.SweepInterval},
	}
}

// CheckSharing fails if the options ask for counts to be shared, and no Redis can be there to do it.
func (h *HandlerOptions) CheckSharing(mayHaveRedis bool) error {
	if h.Distributed != nil && !mayHaveRedis {
		return Within("distributed", errNotShared)
	}
	return nil
}

// UnusedWarnings has a sentence for each option that is given and has no effect.
func (h *HandlerOptions) UnusedWarnings() (sentences []string) {
	for _, option := range h.foreignOptions() {
		if *option.value != nil {
			sentences = append(sentences, option.name+" has no effect: "+option.whyUnused)
		}
	}
	return sentences
}

// takeForeignOptions removes their lines from a block, so that no error lists them as options to write.
func (h *HandlerOptions) takeForeignOptions(block []*line) []*line {
	for _, option := range h.foreignOptions() {
		rest := slices.DeleteFunc(slices.Clone(block), func(l *line) bool { return l.label == option.name })
		if len(rest) < len(block) {
			*option.value = json.RawMessage("{}") // its settings may hold a password
		}
		block = rest
	}
	return block
}
