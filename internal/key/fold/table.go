package fold

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// table has a quoted line for each character that has a plainer equal: the character, and then
// that. The tests derive it from the collation tables, which would add over 1 MB to a binary.
//
//go:embed table.txt
var table string

// baseForms maps each of those characters to its equal, in lower case.
var baseForms = sync.OnceValue(func() map[rune]string {
	forms := make(map[rune]string, strings.Count(table, "\n"))
	for line := range strings.Lines(table) {
		pair, _ := strconv.Unquote(strings.TrimSpace(line)) // a test reads every line
		r, size := utf8.DecodeRuneInString(pair)
		forms[r] = pair[size:]
	}
	return forms
})
