// Package jsonscan finds the values at some paths in JSON that passes by in pieces. Its
// memory is constant however long a string is, which no decoder's is.
//
// It does not validate. It reads any number of documents, and skips the text between them.
package jsonscan

import (
	"bytes"
	"unicode/utf8"
)

// MaxHead is how much of a key or a value is kept.
const MaxHead = 256

// A Kind is a value's.
type Kind uint8

// A Literal is a number, true, false or null, or any other word without quotes.
const (
	Literal Kind = iota
	String
	Object
	Array
)

// A Value is one that has ended.
type Value struct {
	Kind Kind
	// Head is the start of a literal, or of a string's content as it is written. It is
	// valid only during the visit.
	Head []byte
	// Start and End are offsets in the input. Member is where its key starts, if it has one.
	Member, Start, End int64
}

// Size is a string's without its quotes.
func (v *Value) Size() int64 { return v.End - v.Start - 2 }

// Is reports whether the value is that literal.
func (v *Value) Is(literal string) bool { return v.Kind == Literal && string(v.Head) == literal }

// A Scanner visits each value once for each label of its path.
type Scanner[L comparable] struct {
	tree  *Tree[L]
	visit func(L, *Value)

	offset int64
	// open has the containers around this place that are in the tree, and so is no deeper
	// than that. skipped counts those inside them that are not.
	open    []container[L]
	skipped int
	// next is the path of the value that comes next, or nil if nobody wants it.
	next     *Tree[L]
	wantsKey bool

	inString, inLiteral, escaped bool
	value                        Value
	head                         [MaxHead]byte
}

type container[L comparable] struct {
	path          *Tree[L]
	kind          Kind
	member, start int64
}

// New returns a scanner that is before its first document.
func New[L comparable](tree *Tree[L], visit func(L, *Value)) *Scanner[L] {
	return &Scanner[L]{tree: tree, visit: visit}
}

// Reset forgets a document that has not ended.
func (s *Scanner[L]) Reset() {
	s.open, s.skipped = s.open[:0], 0
	s.wantsKey, s.inString, s.inLiteral, s.escaped = false, false, false, false
}

// Scan takes the next piece of the input.
func (s *Scanner[L]) Scan(p []byte) {
	for i := 0; i < len(p); {
		switch {
		case s.inString:
			i = s.readString(p, i)
		case s.inLiteral:
			i = s.readLiteral(p, i)
		case s.skipped > 0:
			i = s.skip(p, i)
		default:
			i = s.readStructure(p, i)
		}
	}
	s.offset += int64(len(p))
}

// The classes of bytes outside strings. A class below quote means nothing to skip.
const (
	word = iota
	space
	comma
	quote
	opener
	closer
)

var classes = [256]uint8{
	' ': space, '\t': space, '\r': space, '\n': space, ':': space, ',': comma,
	'"': quote, '{': opener, '[': opener, '}': closer, ']': closer,
}

// Each of these reads from p[i] on while it is their turn, and returns where they have stopped.

func (s *Scanner[L]) readStructure(p []byte, i int) int {
	for ; i < len(p); i++ {
		class, at := classes[p[i]], s.offset+int64(i)
		if len(s.open) == 0 {
			if class != opener {
				continue
			}
			s.next = s.tree
		}
		switch class {
		case comma:
			s.expectItem()
		case closer:
			s.leave(at + 1)
		case opener:
			if s.next == nil {
				s.skipped = 1
				return i + 1
			}
			s.enter(p[i], at)
		case quote:
			if s.wantsKey {
				s.value.Member = at
			}
			if end := endOfPlain(p, i+1); end > 0 && (s.wantsKey || s.next == nil) {
				if s.wantsKey {
					s.wantsKey, s.next = false, s.open[len(s.open)-1].path.plainMember(p[i+1:end])
				}
				i = end
				continue
			}
			s.inString = true
			s.beginValue(String, at)
			return i + 1
		case word:
			if s.next != nil {
				s.inLiteral = true
				s.beginValue(Literal, at)
				return i
			}
		}
	}
	return i
}

// endOfPlain returns the index of the quote that ends a short string of plain ASCII, or 0.
// Most strings are such, and need no state.
func endOfPlain(p []byte, i int) int {
	for n, b := range p[i:min(len(p), i+32)] {
		if b == '"' {
			return i + n
		} else if b == '\\' || b >= utf8.RuneSelf {
			break
		}
	}
	return 0
}

func (s *Scanner[L]) enter(bracket byte, at int64) {
	kind := Array
	if bracket == '{' {
		kind = Object
	}
	s.open = append(s.open, container[L]{s.next, kind, s.value.Member, at})
	s.expectItem()
}

func (s *Scanner[L]) expectItem() {
	around := &s.open[len(s.open)-1]
	s.wantsKey, s.next = around.kind == Object, nil
	if !s.wantsKey {
		s.next = around.path.elements
	}
}

func (s *Scanner[L]) leave(end int64) {
	last := s.open[len(s.open)-1]
	s.open = s.open[:len(s.open)-1]
	s.next, s.wantsKey = last.path, false
	s.value = Value{Kind: last.kind, Member: last.member, Start: last.start}
	s.endValue(end)
}

func (s *Scanner[L]) beginValue(kind Kind, at int64) {
	s.value.Kind, s.value.Start, s.value.Head = kind, at, s.head[:0]
}

func (s *Scanner[L]) endValue(end int64) {
	s.value.End = end
	for _, label := range s.next.labels {
		s.visit(label, &s.value)
	}
	s.next = nil
}

func (s *Scanner[L]) skip(p []byte, i int) int {
	for ; i < len(p); i++ {
		switch class := classes[p[i]]; {
		case class < quote:
		case class == quote:
			s.inString = true
			return i + 1
		case class == opener:
			s.skipped++
		default:
			s.skipped--
			if s.skipped == 0 {
				return i + 1
			}
		}
	}
	return i
}

func (s *Scanner[L]) keep(text []byte) {
	s.value.Head = append(s.value.Head, text[:min(len(text), MaxHead-len(s.value.Head))]...)
}

func (s *Scanner[L]) readLiteral(p []byte, i int) int {
	start := i
	for i < len(p) && classes[p[i]] == word {
		i++
	}
	s.keep(p[start:i])
	if i < len(p) {
		s.inLiteral = false
		s.endValue(s.offset + int64(i))
	}
	return i
}

func (s *Scanner[L]) readString(p []byte, i int) int {
	end := s.findQuote(p, i)
	isWanted := s.skipped == 0 && (s.wantsKey || s.next != nil)
	if isWanted {
		s.keep(p[i:end])
	}
	if end == len(p) {
		return end
	}
	s.inString = false
	switch {
	case !isWanted:
	case s.wantsKey:
		s.wantsKey, s.next = false, s.open[len(s.open)-1].path.member(s.value.Head)
	default:
		s.endValue(s.offset + int64(end) + 1)
	}
	return end + 1
}

// findQuote returns the index of the quote that ends a string, or len(p).
func (s *Scanner[L]) findQuote(p []byte, i int) int {
	if s.escaped {
		i, s.escaped = i+1, false
	}
	for {
		end := len(p)
		if n := bytes.IndexByte(p[i:], '"'); n >= 0 {
			end = i + n
		}
		isEscaped := false
		for before := end - 1; before >= i && p[before] == '\\'; before-- {
			isEscaped = !isEscaped
		}
		if !isEscaped || end == len(p) {
			s.escaped = isEscaped
			return end
		}
		i = end + 1
	}
}
