// Package fold gives one spelling to the texts that a database takes for equal.
//
// It follows the first level of the Unicode Collation Algorithm, as the usual
// collations of MySQL and MariaDB do. That level ignores accents and invisible
// characters, and tells apart the vowel signs of Indic and Thai scripts. Printable
// ASCII changes only in letter case, since stored keys are named after it.
package fold

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// Latin, Greek and Cyrillic end here. No mark on one of their letters is a vowel.
const lastAlphabetRune = 0x052F

var invisible = rangetable.Merge(unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point, rangetable.New(utf8.RuneError))

// Account folds a name that people type, in which letter case means nothing.
func Account(text string) string { return strings.ToLower(Token(text)) }

// Token keeps letter case, which tells API keys and session ids apart. Text that
// is not UTF-8 is read as Latin-1.
func Token(text string) string {
	if IsPlain(text) {
		return strings.TrimSpace(text)
	}
	if !utf8.ValidString(text) {
		text, _ = charmap.ISO8859_1.NewDecoder().String(text) // every byte has a meaning
	}

	// What is ignored goes first, since it could keep a letter and its mark apart.
	forms := baseForms()
	text = strings.Map(func(r rune) rune {
		if base, differs := forms[r]; IsInvisible(r) || differs && base == "" && !unicode.IsMark(r) {
			return -1
		}
		return r
	}, text)

	var folded strings.Builder
	var previous rune
	for _, r := range norm.NFKC.String(text) {
		base, differs := forms[r]
		switch {
		case differs && unicode.IsUpper(r):
			base = strings.ToUpper(base)
		case !differs:
			base = string(r)
		}
		last, _ := utf8.DecodeLastRuneInString(base)
		if base == "" || previous <= lastAlphabetRune && unicode.IsMark(last) {
			continue
		}
		folded.WriteString(base)
		previous = last
	}
	return strings.TrimSpace(norm.NFC.String(folded.String()))
}

// IsPlain reports whether text is all printable ASCII.
func IsPlain(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// IsInvisible reports whether r shows as nothing, not even as space. That includes the replacement
// character, which stands for bytes that some decoders drop.
func IsInvisible(r rune) bool {
	if r <= unicode.MaxLatin1 && r != '\u00AD' {
		return unicode.IsControl(r) && !unicode.IsSpace(r)
	}
	return unicode.Is(invisible, r)
}
