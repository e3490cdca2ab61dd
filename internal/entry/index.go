package entry

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// A target is a subject, or a range of addresses.
type target struct {
	bytes [16]byte
	size  rangeSize
}

// The rangeSize of a subject is the zero value.
type rangeSize struct{ bits, addressBits uint8 }

func targetOf(network netip.Prefix) target {
	return target{network.Addr().As16(), rangeSize{uint8(network.Bits()), uint8(network.Addr().BitLen())}}
}

func (e *Entry) targets() (targets []target) {
	if e.Range.IsValid() {
		return []target{targetOf(e.Range)}
	}
	for _, subject := range e.Subjects {
		targets = append(targets, target{bytes: subject})
	}
	return targets
}

// A rule is what a request needs of an entry.
type rule struct {
	id         id
	at, until  algorithms.Micros
	units      int64
	factor     float64
	kind       uint8 // its place in kinds
	withWindow bool
}

var kinds = []Kind{"", Ban, Events, Times, Add, Unlimited}

func (e *Entry) rule() rule {
	kind := uint8(max(0, slices.Index(kinds, e.Kind)))
	return rule{id: e.id(), at: e.At, until: e.Until, units: e.Units, factor: e.Factor, kind: kind, withWindow: e.WithWindow}
}

func (r rule) compare(other rule) int {
	return cmp.Or(cmp.Compare(r.at, other.at), cmp.Compare(r.id, other.id))
}

// An index finds the rules of a target, the oldest first.
type index struct {
	ranges Count

	mu sync.RWMutex
	// Most targets have one rule. The slices of the others are replaced, and never changed.
	sole    map[target]rule
	several map[target][]rule
	sizes   []sizeCount
}

type sizeCount struct {
	rangeSize
	count int
}

// A Count is how many entries a zone has, or how many ranges are banned.
type Count struct{ n atomic.Int64 }

// Any takes no lock, so a request can ask it before it looks for its entries.
func (c *Count) Any() bool { return c.n.Load() > 0 }

// rulesOf uses the space that it is given for a sole rule.
func (x *index) rulesOf(t target, space *[1]rule) []rule {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.find(t, space)
}

func (x *index) find(t target, space *[1]rule) []rule {
	if r, found := x.sole[t]; found {
		space[0] = r
		return space[:]
	}
	return x.several[t]
}

// replace takes out one entry and puts in another, at once. Either may be nil.
func (x *index) replace(out, in *Entry) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if out != nil {
		x.edit(out, -1, func(rules []rule) []rule {
			return slices.DeleteFunc(rules, func(r rule) bool { return r.id == out.id() })
		})
	}
	if in != nil {
		added := in.rule()
		x.edit(in, 1, func(rules []rule) []rule {
			i, _ := slices.BinarySearchFunc(rules, added, rule.compare)
			return slices.Insert(rules, i, added)
		})
	}
}

// edit changes a copy of the rules of each of an entry's targets, and counts a range in or out.
func (x *index) edit(e *Entry, count int, change func([]rule) []rule) {
	for _, t := range e.targets() {
		rules := change(slices.Clone(x.find(t, new([1]rule))))
		delete(x.sole, t)
		delete(x.several, t)
		if len(rules) == 1 {
			x.sole[t] = rules[0]
		} else if len(rules) > 1 {
			x.several[t] = rules
		}
	}
	if !e.Range.IsValid() {
		return
	}
	x.ranges.n.Add(int64(count))
	size := targetOf(e.Range).size
	i := slices.IndexFunc(x.sizes, func(s sizeCount) bool { return s.rangeSize == size })
	if i < 0 {
		i = len(x.sizes)
		x.sizes = append(x.sizes, sizeCount{rangeSize: size})
	}
	x.sizes[i].count += count
	if x.sizes[i].count == 0 {
		x.sizes = slices.Delete(x.sizes, i, i+1)
	}
}

// longestBan returns the zero rule for an address that is in no range.
func (x *index) longestBan(address netip.Addr) (longest rule) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var space [1]rule
	for _, size := range x.sizes {
		if int(size.addressBits) != address.BitLen() {
			continue
		}
		network, _ := address.Prefix(int(size.bits)) // the size fits
		for _, r := range x.find(targetOf(network), &space) {
			if r.until > longest.until {
				longest = r
			}
		}
	}
	return longest
}
