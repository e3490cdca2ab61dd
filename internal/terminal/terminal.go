// Package terminal is for what commands print.
package terminal

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Plain quotes a text that could move a terminal's cursor, or break a table.
func Plain(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// Width is the number of columns that a report keeps to.
const Width = 80

// Wrap breaks a text between words. Its first line begins with first, and the others with as many spaces.
func Wrap(first, text string) string {
	var lines strings.Builder
	line, indent := first, utf8.RuneCountInString(first)
	for i, word := range strings.Fields(text) {
		switch {
		case i == 0:
			line += word
		case utf8.RuneCountInString(line+word) < Width:
			line += " " + word
		default:
			lines.WriteString(line + "\n")
			line = strings.Repeat(" ", indent) + word
		}
	}
	return lines.String() + line + "\n"
}

// Cut shortens a text to some characters.
func Cut(text string, most int) string {
	if characters := []rune(text); len(characters) > most {
		return string(characters[:most-1]) + "…"
	}
	return text
}
