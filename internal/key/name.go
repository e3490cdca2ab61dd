package key

import (
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/caddysluice/caddy-sluice/internal/key/field"
	"github.com/caddysluice/caddy-sluice/store"
)

// maxKeys caps the names that one request has in one zone, when several placeholders repeat.
const maxKeys = 16

// An Identity is the template that applies to a request, and for each of its
// placeholders the distinct values that the request gives. A backend might use any of
// them, so each combination is one of the request's names.
type Identity struct {
	template *Template
	masks    Masks
	values   []value
	counts   []int // of values, for each placeholder that is complete
	names    int
}

// reset keeps the arrays, which the next zone of the same request can use.
func (id *Identity) reset(t *Template, masks Masks) {
	*id = Identity{template: t, masks: masks, values: id.values[:0], counts: id.counts[:0], names: 1}
}

// add notes a value of the placeholder whose values start at first.
func (id *Identity) add(first, most int, v value) error {
	if v == (value{}) || slices.Contains(id.values[first:], v) {
		return nil
	}
	if len(id.values)-first == most {
		return field.ErrTooManyValues
	}
	id.values = append(id.values, v)
	return nil
}

// complete ends the placeholder whose values start at first.
func (id *Identity) complete(first int) {
	count := len(id.values) - first
	id.counts, id.names = append(id.counts, count), id.names*count
}

// Len is the number of names.
func (id *Identity) Len() int { return id.names }

// Key returns the key of name n, for n below Len.
func (id *Identity) Key(n int) store.Key {
	if id.names == 1 {
		return hash(&id.template.seed, id.values)
	}
	return id.Name(n).Key()
}

// Subject returns that of name n, for n below Len.
func (id *Identity) Subject(n int) [16]byte {
	if id.names == 1 {
		return hash(&id.template.subjectSeed, id.values)
	}
	return id.Name(n).Subject()
}

// Name returns name n, for n below Len.
func (id *Identity) Name(n int) Name { return Name{id.template, id.masks, id.pick(n)} }

func (id *Identity) pick(n int) (picked []value) {
	rest := id.values
	for _, count := range id.counts {
		picked, rest, n = append(picked, rest[n%count]), rest[count:], n/count
	}
	return picked
}

// A Name is a template with one value for each placeholder.
type Name struct {
	template *Template
	masks    Masks
	values   []value
}

// Key is what stores know the name by.
func (n Name) Key() store.Key { return hash(&n.template.seed, n.values) }

// Subject is what entries know the name by.
func (n Name) Subject() [16]byte { return hash(&n.template.subjectSeed, n.values) }

// Values has one for each placeholder.
func (n Name) Values() []string {
	texts := make([]string, len(n.values))
	for i, v := range n.values {
		texts[i] = n.masks.textOf(v)
	}
	return texts
}

// Addresses are those of its values that are one, cut to the zone's prefix.
func (n Name) Addresses() (addresses []netip.Addr) {
	for _, v := range n.values {
		if v.address.IsValid() {
			addresses = append(addresses, v.address)
		}
	}
	return addresses
}

// IsBy reports whether a template has made the name.
func (n Name) IsBy(t *Template) bool { return n.template == t }

// IsZero is true where a request has been given no name.
func (n Name) IsZero() bool { return n.template == nil }

// String writes the name as an operator would read it.
func (n Name) String() string { return n.format(n.masks.textOf) }

func (n Name) format(textOf func(value) string) string {
	values := n.values
	return placeholderSyntax.ReplaceAllStringFunc(n.template.Text, func(found string) string {
		if found[0] == '\\' {
			return found[1:]
		}
		text := textOf(values[0])
		values = values[1:]
		return text
	})
}

// hash takes each value with its kind and length, so that no two lists collide. The
// result names what is in Redis, so it must never change.
func hash(seed *[16]byte, values []value) store.Key {
	input := append(make([]byte, 0, 64), seed[:]...)
	for _, v := range values {
		if v.address.IsValid() {
			bytes := v.address.As16()
			input = append(append(input, 0), bytes[:]...)
		} else {
			input = append(binary.AppendUvarint(input, uint64(len(v.text))), v.text...)
		}
	}
	sum := sha256.Sum256(input)
	return store.Key(sum[:])
}
