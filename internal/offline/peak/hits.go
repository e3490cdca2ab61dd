package peak

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/store"
)

// mostNamed is how many of the clients that a zone has hit are known by name.
const mostNamed = 20_000

// A Hit is a client that the zone has refused or delayed. Its counts are never too high, and
// are exact unless it has had to win its place from others.
type Hit struct {
	Name             string
	Refused, Delayed int64
	Peak             int64

	key store.Key
}

type hits struct {
	named            map[store.Key]*Hit
	refused, delayed sample
}

// Hit counts a request that was refused, or else delayed.
func (h *hits) Hit(key store.Key, name func() string, isRefused bool) {
	hit := h.named[key]
	if hit == nil {
		if h.named == nil || len(h.named) == mostNamed {
			h.keepWorst(mostNamed / 2)
		}
		hit = &Hit{Name: strings.Clone(name()), key: key}
		h.named[key] = hit
	}
	count, clients := &hit.Delayed, &h.delayed
	if isRefused {
		count, clients = &hit.Refused, &h.refused
	}
	*count++
	if *count == 1 {
		clients.raise(hashOf(key), 0)
	}
}

func (h *hits) keepWorst(n int) {
	worst := h.Worst(n)
	h.named = make(map[store.Key]*Hit, len(worst))
	for _, hit := range worst {
		h.named[hit.key] = hit
	}
}

func (h *hits) notePeak(key store.Key, peak int64) {
	if hit := h.named[key]; hit != nil {
		hit.Peak = max(hit.Peak, peak)
	}
}

// Worst returns the n that were refused most, and then delayed most.
func (h *hits) Worst(n int) []*Hit {
	all := slices.SortedFunc(maps.Values(h.named), func(a, b *Hit) int {
		if order := cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(b.Delayed, a.Delayed)); order != 0 {
			return order
		}
		return slices.Compare(a.key[:], b.key[:])
	})
	return all[:min(n, len(all))]
}

// ClientsHit counts those that were refused, and those that were delayed.
func (h *hits) ClientsHit() (refused, delayed int64) { return h.refused.count(), h.delayed.count() }
