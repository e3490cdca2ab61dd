package jsonscan

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Tree is the paths to look for, each with its labels. The zero value has none.
type Tree[L comparable] struct {
	name   string
	labels []L
	// members are by the length of their names.
	members  [][]*Tree[L]
	elements *Tree[L]
}

// Add labels a path such as "choices[].delta.content", in which [] is any element of an
// array. The empty path is the top-level value.
func (t *Tree[L]) Add(path string, label L) {
	for step := range strings.FieldsSeq(strings.NewReplacer("[]", " [] ", ".", " ").Replace(path)) {
		t = t.grow(step)
	}
	if !slices.Contains(t.labels, label) {
		t.labels = append(t.labels, label)
	}
}

func (t *Tree[L]) grow(step string) *Tree[L] {
	if step == "[]" {
		if t.elements == nil {
			t.elements = new(Tree[L])
		}
		return t.elements
	}
	member := t.member([]byte(step))
	if member == nil {
		member = &Tree[L]{name: step}
		t.members = append(t.members, make([][]*Tree[L], max(0, len(step)+1-len(t.members)))...)
		t.members[len(step)] = append(t.members[len(step)], member)
	}
	return member
}

// member takes a key as it is written. Like Go's own decoder, it ignores letter case, and
// so takes the Kelvin sign for a K.
func (t *Tree[L]) member(key []byte) *Tree[L] {
	name := make([]byte, 0, MaxHead)
	for rest := string(key); rest != ""; {
		r, _, tail, err := strconv.UnquoteChar(rest, '"') // JSON's other escapes are in no name
		if r >= utf8.RuneSelf {
			r = unicode.SimpleFold(r)
		}
		if err != nil || r >= utf8.RuneSelf {
			return nil
		}
		name, rest = append(name, byte(r)), tail
	}
	return t.plainMember(name)
}

// plainMember takes a key of ASCII, without escapes.
func (t *Tree[L]) plainMember(key []byte) *Tree[L] {
	if len(key) >= len(t.members) {
		return nil
	}
	for _, member := range t.members[len(key)] {
		const caseBit = 'a' - 'A'
		if key[0]|caseBit == member.name[0]|caseBit && (member.name == string(key) || strings.EqualFold(member.name, string(key))) {
			return member
		}
	}
	return nil
}
