package bodyfield

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// maxPasses bounds Normalize's work. Text settles in two or three passes.
const maxPasses = 8

// Normalize trims, NFKC-normalises and case-folds s, so that the spellings of
// one account share a key. It is idempotent.
func Normalize(s string) string {
	s = trim(s)
	if isASCII(s) {
		return strings.ToLower(s)
	}

	// One step can make work for another: NFKC turns some symbols into capitals
	// or spaces, and a new case may compose with the accent after it.
	s = norm.NFKC.String(s)
	for range maxPasses {
		next := trim(foldValue(s))
		if next != s {
			next = norm.NFKC.String(next)
		}
		if next == s {
			break
		}
		s = next
	}
	return s
}

// foldValue is Unicode case folding, widened to what backends get from their
// own upper- and lower-casing, which can make a plain i of a Turkish one.
func foldValue(s string) string {
	return cases.Fold().String(foldName(s))
}

// foldName maps all names that a backend takes for equal, ignoring case, to
// one. For encoding/json that includes the Kelvin sign and the long s.
func foldName(s string) string {
	return strings.ToLower(strings.ToUpper(s))
}

// trim goes beyond white space because backends do: PHP and Ruby trim NUL, Java
// trims control characters, and Laravel trims invisible ones.
func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || r >= utf8.RuneSelf && unicode.Is(unicode.Cf, r)
	})
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
