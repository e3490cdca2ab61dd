package bodyfield

import (
	"iter"
	"strconv"
	"strings"
)

func (s *search) inQuery(query string) error {
	// Go leaves a fragment in the query string, and Node cuts it off.
	if beforeFragment, _, found := strings.Cut(query, "#"); found {
		if err := s.inForm(beforeFragment); err != nil {
			return err
		}
	}
	return s.inForm(query)
}

// pairs yields URL-encoded pairs, with and without the semicolon as a
// separator. url.ParseQuery will not do: it drops the pairs with a semicolon or
// a bad escape, which other backends keep.
func pairs(form string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for pair := range strings.SplitSeq(form, "&") {
			if !yield(pair) {
				return
			}
			if !strings.Contains(pair, ";") {
				continue
			}
			for piece := range strings.SplitSeq(pair, ";") {
				if !yield(piece) {
					return
				}
			}
		}
	}
}

// QueryValues returns each value that a backend might read for a query
// parameter, in any letter case or as an array. The values are not normalised.
func QueryValues(query, parameter string) (values []string) {
	for pair := range pairs(query) {
		name, value, _ := strings.Cut(pair, "=")
		if name = unescape(name); strings.EqualFold(name, parameter) || strings.EqualFold(name, parameter+"[]") {
			values = append(values, unescape(value))
		}
	}
	return values
}

func (s *search) inForm(form string) error {
	for pair := range pairs(form) {
		if err := s.inPair(pair); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) inPair(pair string) error {
	name, value, _ := strings.Cut(pair, "=")
	if value == "" {
		return nil
	}
	switch s.matchName(unescape(name)) {
	case theField:
		return s.addBytes(unescape(value), s.charset)
	case memberOfField:
		return errObjectValue
	default:
		return nil
	}
}

// unescape decodes plus signs, %XX, and the %uXXXX of ASP.NET. It leaves a bad
// escape as it is.
func unescape(s string) string {
	if !strings.ContainsAny(s, "%+") {
		return s
	}
	var decoded strings.Builder
	decoded.Grow(len(s))
	for s != "" {
		width := 1
		if code, ok := hexAfter(s, "%", 2); ok {
			decoded.WriteByte(byte(code & 0xFF))
			width = len("%XX")
		} else if code, ok := hexAfter(s, "%u", 4); ok {
			decoded.WriteRune(rune(code))
			width = len("%uXXXX")
		} else if s[0] == '+' {
			decoded.WriteByte(' ')
		} else {
			decoded.WriteByte(s[0])
		}
		s = s[width:]
	}
	return decoded.String()
}

// hexAfter parses the hexadecimal digits that follow prefix at the start of s.
func hexAfter(s, prefix string, digits int) (code uint16, ok bool) {
	s, ok = strings.CutPrefix(s, prefix)
	// Checking first spares an allocated error for each of a million stray signs.
	if !ok || len(s) < digits || strings.TrimLeft(s[:digits], "0123456789abcdefABCDEF") != "" {
		return 0, false
	}
	parsed, err := strconv.ParseUint(s[:digits], 16, 16)
	return uint16(parsed), err == nil
}
