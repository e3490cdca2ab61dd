package sluice

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/key/field"
	"github.com/caddysluice/caddy-sluice/internal/key/spelling"
	"github.com/caddysluice/caddy-sluice/store"
)

// maxKeysPerZone caps the combinations when several placeholders repeat.
const maxKeysPerZone = 16

var placeholderSyntax = regexp.MustCompile(`\\[{}]|\{[^{}]*\}|[{}]`)

// A template is one way of naming a client.
type template struct {
	text         string
	placeholders []*placeholder
	// seed keeps apart the keys of different zones and templates, and the
	// stored states that different algorithms or windows could not share.
	seed [16]byte
	// partial is set if it needs only the client IP and any one other value.
	partial bool
}

// A value is one reading of a placeholder: an address, or else text.
type value struct {
	text    string
	address netip.Addr
}

// absent stands for a value that a partial template lacks. No header can hold it,
// and folding drops it from a field.
var absent = value{text: "\x00"}

// absentText is how operators see and type it.
const absentText = "-"

func parseTemplate(text string) (*template, error) {
	t := &template{text: text}
	for _, found := range placeholderSyntax.FindAllString(text, -1) {
		if len(found) == 1 {
			return nil, fmt.Errorf(`%q has an unmatched brace: close it, or write \%s`, text, found)
		}
		if found[0] == '\\' {
			continue
		}
		p, err := newPlaceholder(found[1 : len(found)-1])
		if err != nil {
			return nil, err
		}
		t.placeholders = append(t.placeholders, p)
	}
	return t, nil
}

// compileTemplates adds the last resorts: the client IP with the values there
// are, if a template can be partly there, and then the client IP alone.
func (z *Zone) compileTemplates() (templates []*template, err error) {
	const byAddress = "{" + clientIPPlaceholder + "}"
	add := func(text string) (*template, error) {
		if text = strings.TrimSpace(text); text == "" {
			return nil, errors.New(`is required: write "key {client_ip}" for each client, or "key static" for all together`)
		}
		t, err := parseTemplate(text)
		if err != nil {
			return nil, err
		}
		limit := z.rules.base
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %s %d %q", z.name, limit.Algorithm.Name, limit.Window, text))
		t.seed, templates = [16]byte(sum[:]), append(templates, t)
		return t, nil
	}

	parts := []string{byAddress}
	for _, text := range append([]string{z.Key}, z.FallbackKeys...) {
		t, err := add(text)
		if err != nil {
			return nil, err
		}
		others := slices.DeleteFunc(slices.Clone(t.placeholders), func(p *placeholder) bool { return p.isAddress })
		for _, p := range others {
			if part := "{" + p.name + "}"; len(others) > 1 && !t.alwaysHasValue() && !slices.Contains(parts, part) {
				parts = append(parts, part)
			}
		}
	}
	if len(parts) > 1 {
		t, err := add(strings.Join(parts, " "))
		if err != nil {
			return nil, err
		}
		t.partial = true
	}
	_, err = add(byAddress)
	return templates, err
}

func (t *template) alwaysHasValue() bool {
	return !slices.ContainsFunc(t.placeholders, func(p *placeholder) bool { return !p.neverEmpty })
}

// An identity is the template that applies to a request, and for each of its
// placeholders the distinct values that the request gives.
type identity struct {
	template *template
	values   []value
	counts   []int
	keys     int // the number of combinations
}

// identify reuses the arrays of id, since nearly every request has few values.
func (z *Zone) identify(q *request, id *identity) error {
	for _, t := range z.templates {
		if applies, err := id.fill(t, q, z); applies || err != nil {
			return err
		}
	}
	return nil // the last template always applies
}

func (id *identity) fill(t *template, q *request, z *Zone) (applies bool, err error) {
	*id = identity{template: t, values: id.values[:0], counts: id.counts[:0], keys: 1}
	given := 0
	for _, p := range t.placeholders {
		first := len(id.values)
		if err := p.collect(q, z, id); err != nil {
			return false, err
		}
		switch {
		case len(id.values) > first:
			given++
		case t.partial:
			id.values = append(id.values, absent)
		default:
			return false, nil
		}
		count := len(id.values) - first
		if id.counts, id.keys = append(id.counts, count), id.keys*count; id.keys > maxKeysPerZone {
			return false, field.ErrTooManyValues
		}
	}
	return !t.partial || given > 1, nil
}

// add notes a value of the placeholder whose values start at first.
func (id *identity) add(first, most int, v value) error {
	if v == (value{}) || slices.Contains(id.values[first:], v) {
		return nil
	}
	if len(id.values)-first == most {
		return field.ErrTooManyValues
	}
	id.values = append(id.values, v)
	return nil
}

// combination picks one value for each placeholder, for n below id.keys.
func (id *identity) combination(n int, picked []value) []value {
	rest := id.values
	for _, count := range id.counts {
		picked, rest, n = append(picked, rest[n%count]), rest[count:], n/count
	}
	return picked
}

// valueOf masks text if it is an address.
func (z *Zone) valueOf(text string) value {
	// Most values are no address, and a failed parse allocates.
	if len(text) <= 64 && (strings.Count(text, ".") == 3 || strings.Count(text, ":") >= 2) {
		if address, err := netip.ParseAddr(text); err == nil {
			return z.mask(address)
		}
	}
	return value{text: text}
}

func (z *Zone) prefixBits(address netip.Addr) int {
	if address.Is4() {
		return cmp.Or(z.IPv4Prefix, 32)
	}
	return cmp.Or(z.IPv6Prefix, 64)
}

func (z *Zone) mask(address netip.Addr) value {
	address = spelling.Address(address)
	prefix, _ := address.Prefix(z.prefixBits(address)) // the bits were checked at load
	return value{address: prefix.Addr()}
}

// key hashes each value with its kind and length, so that no two lists collide.
// The result names what is in Redis, so it must never change.
func (t *template) key(values []value) store.Key {
	input := append(make([]byte, 0, 128), t.seed[:]...)
	for _, v := range values {
		if v.address.IsValid() {
			address := v.address.As16()
			input = append(append(input, 0), address[:]...)
		} else {
			input = append(binary.AppendUvarint(input, uint64(len(v.text))), v.text...)
		}
	}
	sum := sha256.Sum256(input)
	return store.Key(sum[:])
}

// describe writes a key as an operator would read it.
func (z *Zone) describe(t *template, values []value) string {
	return placeholderSyntax.ReplaceAllStringFunc(t.text, func(found string) string {
		if found[0] == '\\' {
			return found[1:]
		}
		v := values[0]
		values = values[1:]
		switch {
		case v == absent:
			return absentText
		case !v.address.IsValid():
			return v.text
		case z.prefixBits(v.address) == v.address.BitLen():
			return v.address.String()
		default:
			return netip.PrefixFrom(v.address, z.prefixBits(v.address)).String()
		}
	})
}
