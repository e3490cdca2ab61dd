package field

import (
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	"github.com/caddysluice/caddy-sluice/internal/key/fold"
)

const (
	// MaxValues is how many distinct values a request may give for one field.
	MaxValues = 4
	// maxSpellings is how many different texts may stand for them.
	maxSpellings = 4 * MaxValues
	// maxUnicodeSize caps the text that is folded for one field, which is by far
	// the slowest step: one character can expand to eighteen.
	maxUnicodeSize = 4 << 10
	// maxFields caps the fields of a form, and the parts of a multipart body.
	maxFields = 10_000
)

// A search collects the values of one field in one request.
type search struct {
	field *Field
	// charset is the declared one, or nil for UTF-8.
	charset encoding.Encoding
	// accounts is set if values are names that people type, not tokens.
	accounts bool

	spellings   []string
	values      []string
	unicodeSize int
	typedParts  int
}

func (s *search) matches(name string) (bool, error) { return s.field.matches(s.decodeName(name)) }

// decodeName skips the work for a field that is ASCII, and so the same in every charset.
func (s *search) decodeName(name string) string {
	if s.charset != nil && !s.field.ascii && !utf8.ValidString(name) {
		return decode(s.charset, name)
	}
	return name
}

// addBytes adds a value in each charset that it may be in, since some backends
// obey a declared one and others take everything for UTF-8.
func (s *search) addBytes(value string, charset encoding.Encoding) error {
	return eachDecoding(value, charset, s.add)
}

func eachDecoding(value string, charset encoding.Encoding, use func(string) error) error {
	switch {
	case isASCII(value):
		return use(value)
	case len(value) > maxUnicodeSize:
		return errLongValue
	case charset != nil:
		if err := use(decode(charset, value)); err != nil || !utf8.ValidString(value) {
			return err
		}
	case !utf8.ValidString(value):
		return errNotUTF8
	}
	return use(value)
}

func (s *search) add(value string) error {
	if value == "" || slices.Contains(s.spellings, value) {
		return nil
	}
	if s.spellings = append(s.spellings, value); len(s.spellings) > maxSpellings {
		return ErrTooManyValues
	}
	if !fold.IsPlain(value) {
		if s.unicodeSize += len(value); s.unicodeSize > 2*maxUnicodeSize || len(value) > maxUnicodeSize {
			return errLongValue
		}
	}
	if !s.accounts {
		return s.addFolded(fold.Token(value))
	}

	// A library in C would end the name there, and others would not.
	if strings.Contains(strings.Trim(value, "\x00"), "\x00") {
		return errNUL
	}
	// One of MySQL's collations takes ß for ss, and another for s.
	if strings.Contains(value, "ß") {
		if err := s.addFolded(fold.Account(strings.ReplaceAll(value, "ß", "s"))); err != nil {
			return err
		}
	}
	return s.addFolded(fold.Account(value))
}

func (s *search) addFolded(value string) error {
	if value == "" || slices.Contains(s.values, value) {
		return nil
	}
	if s.values = append(s.values, value); len(s.values) > MaxValues {
		return ErrTooManyValues
	}
	return nil
}
