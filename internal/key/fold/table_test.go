package fold

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/collate"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"
)

// Ideographs and Hangul syllables equal only themselves, and nothing past the
// second plane needs a look.
const lastRune = 0x1FFFF

// arabicOrnament was a mark in the Unicode version that MySQL's collations follow.
const arabicOrnament = '\u06DE'

// Marks that were added to Unicode after the collation tables of x/text are
// accents if they belong to no one script, or to one whose marks all are.
var accentScripts = []*unicode.RangeTable{unicode.Inherited, unicode.Arabic, unicode.Hebrew, unicode.Cyrillic}

var update = flag.Bool("update", false, "rewrite table.txt, which changes the keys that have a character whose line changes")

func TestTheTableIsTheCollations(t *testing.T) {
	derived := deriveBaseForms()
	if *update {
		var text []byte
		for _, r := range slices.Sorted(maps.Keys(derived)) {
			text = fmt.Appendf(text, "%+q\n", string(r)+derived[r])
		}
		if err := os.WriteFile("table.txt", text, 0o600); err != nil {
			t.Fatal(err)
		}
	} else if !maps.Equal(baseForms(), derived) {
		t.Errorf("table.txt has %d characters, and Unicode %s gives %d or other forms: run with -update", len(baseForms()), unicode.Version, len(derived))
	}
}

// deriveBaseForms finds a text for each collation key. The key itself would do for comparing,
// but ASCII must stay ASCII, and operators read keys.
func deriveBaseForms() map[rune]string {
	collator, buffer := collate.New(language.Und, collate.Loose), new(collate.Buffer)
	weightsOf := map[rune][]string{}
	letterOf := map[string]rune{} // the plainest character that has this weight alone

	for r := rune(' '); r <= lastRune; r++ {
		if !unicode.IsGraphic(r) || unicode.IsLetter(r) && unicode.In(r, unicode.Han, unicode.Hangul) {
			continue
		}
		lower := r
		if unicode.IsLetter(r) {
			// By way of its capital, a dotless i becomes a plain one, as it does in backends.
			lower = unicode.ToLower(unicode.ToUpper(r))
		}
		buffer.Reset()
		weights := splitWeights(collator.KeyFromString(buffer, string(lower)))
		if len(weights) > 0 && !norm.NFKC.IsNormalString(string(r)) {
			continue
		}
		weightsOf[r] = weights
		if len(weights) == 1 && (letterOf[weights[0]] == 0 || !isBare(letterOf[weights[0]]) && isBare(lower)) {
			letterOf[weights[0]] = lower
		}
	}

	forms := map[rune]string{arabicOrnament: ""}
	for r, weights := range weightsOf {
		if base := baseForm(r, weights, letterOf); r >= utf8.RuneSelf && base != string(r) {
			forms[r] = base
		}
	}
	return forms
}

func isBare(r rune) bool { return !unicode.IsMark(r) && norm.NFD.IsNormalString(string(r)) }

func baseForm(r rune, weights []string, letterOf map[string]rune) string {
	if unicode.IsDigit(r) {
		zero := r // each script's digits stand in a row
		for unicode.IsDigit(zero - 1) {
			zero--
		}
		return string('0' + (r-zero)%10)
	}
	var base strings.Builder
	for _, weight := range weights {
		letter, known := letterOf[weight]
		if !known {
			return string(unicode.ToLower(r))
		}
		base.WriteRune(letter)
	}
	if base.String() == string(r) && unicode.IsMark(r) && unicode.In(r, accentScripts...) {
		return ""
	}
	return base.String()
}

// splitWeights cuts a key into its weights, of two bytes, or three if the first
// has its top bit set.
func splitWeights(key []byte) (weights []string) {
	for len(key) > 0 {
		size := min(2+int(key[0]>>7), len(key))
		weights, key = append(weights, string(key[:size])), key[size:]
	}
	return weights
}
