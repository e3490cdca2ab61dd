package fold

import (
	"strings"
	"testing"
	"unicode"
)

var spellings = map[string]string{
	"":                         "",
	" A@Example.COM\r\n":       "a@example.com",
	"\x00\uFEFF\u00A0a\u200B ": "a",
	"a b\tc":                   "a b\tc",
	"Ａ＠ｂ":                      "a@b",
	"E\u0301 é":                "e e",
	"v" + strings.Repeat("\u0301\u200B\u00AD\u0640\uFE0F\x01\u0651\u1AB0\U0001DA00", 40) + "x": "vx",
	"Straße":    "strasse",
	"Łø":        "lo",
	"ΟΔΌΣ οδος": "οδοσ οδοσ",
	"İı":        "ii",
	"™ ٤२":      "tm 42",
	"j\xF6rg":   "jorg",
	"مُحَمَّد":  "محمد",
}

func TestAccount(t *testing.T) {
	for spelling, want := range spellings {
		if got := Account(spelling); got != want {
			t.Errorf("Account(%+q) = %+q, want %+q", spelling, got, want)
		}
	}
	if Account("タナカ") != Account("たなか") {
		t.Error("the two kana differ")
	}
}

func TestTokenKeepsLetterCase(t *testing.T) {
	if got := Token(" sK\u200B-Éé "); got != "sK-Ee" {
		t.Errorf("got %q", got)
	}
}

func TestDifferentNamesStayApart(t *testing.T) {
	seen := map[string]string{}
	for name := range strings.FieldsSeq("राम रमा रीमा रोमा रम किरण करण কমল কামাল மாலா மலா มานี มานะ มุก มูก ມາລີ ມາລາ 민수 민서 田中 田仲 андрей андреи") {
		if other, merged := seen[Account(name)]; merged {
			t.Errorf("%s and %s share a key", name, other)
		}
		seen[Account(name)] = name
	}
}

func TestEveryCharacterSettlesWithItsOtherCase(t *testing.T) {
	for r := range rune(lastRune) {
		once := Account(string(r))
		if Account(once) != once {
			t.Errorf("%U: folding twice changes it", r)
		}
		if other := unicode.SimpleFold(r); unicode.IsLetter(r) && unicode.IsLetter(other) && Account(string(other)) != once {
			t.Errorf("%U differs from its other case %U", r, other)
		}
	}
}
