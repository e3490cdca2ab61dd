package bodyfield

import (
	"testing"
	"unicode"
)

var spellings = map[string]string{
	"":                         "",
	" A@Example.COM\r\n":       "a@example.com",
	"\x00\uFEFF\u00A0a\u200B ": "a",
	"a b":                      "a b",
	"Ａ＠ｂ":                      "a@b",
	"E\u0301":                  "é",
	"Straße":                   "strasse",
	"ΟΔΟΣ οδος":                "οδοσ οδοσ",
	"İı":                       "ii",
	"™":                        "tm",
	"¨":                        "\u0308",
	"a\xFF\xFEb":               "a\uFFFD\uFFFDb",
}

func TestNormalize(t *testing.T) {
	for spelling, want := range spellings {
		if got := Normalize(spelling); got != want {
			t.Errorf("Normalize(%+q) = %+q, want %+q", spelling, got, want)
		}
	}
}

func TestEveryCharacterSettlesWithItsOtherCases(t *testing.T) {
	for r := range unicode.MaxRune + 1 {
		if !unicode.IsGraphic(r) {
			continue
		}
		character, otherCase := string(r), string(unicode.SimpleFold(r))
		once := Normalize(character)
		if Normalize(once) != once {
			t.Errorf("%U: normalising twice changes it", r)
		}
		if character != otherCase && (Normalize(otherCase) != once || foldName(otherCase) != foldName(character)) {
			t.Errorf("%U differs from its other case %+q", r, otherCase)
		}
	}
}

func FuzzNormalize(f *testing.F) {
	for spelling := range spellings {
		f.Add(spelling)
	}
	f.Fuzz(func(t *testing.T, s string) {
		once := Normalize(s)
		if twice := Normalize(once); twice != once {
			t.Errorf("%+q becomes %+q, then %+q", s, once, twice)
		}
	})
}
