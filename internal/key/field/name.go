package field

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/caddysluice/caddy-sluice/internal/key/fold"
)

// maxNameSize is the longest name in a form that is read to its end.
const maxNameSize = 2 << 10

// maxArrays is how many a name may go through on its way to the field.
const maxArrays = 8

// matches reports whether a form field, part or cookie of this name is the field.
// A name that starts like the field and goes on in no plain way is an error: what
// backends make of it is anyone's guess. Other names may be as odd as they like.
func (f *Field) matches(name string) (bool, error) {
	found, err := f.matchesAsItIs(name)
	if found || err != nil {
		return found, err
	}
	if bare := strings.TrimRightFunc(trimLead(name), isBlank); bare != name {
		return f.matchesAsItIs(bare)
	}
	return false, nil
}

// Backends drop space around a name, Rack brackets before it, Spring a "!", and Rocket a dot.
func trimLead(name string) string {
	return strings.TrimLeftFunc(name, func(r rune) bool { return isBlank(r) || r == '[' || r == ']' || r == '!' || r == '.' })
}

// checkLongName refuses a name over maxNameSize whose start leaves it open
// whether it is the field.
func (f *Field) checkLongName(start string) error {
	if f.starts(start) || len(trimLead(start)) < maxNameSize/8 {
		return errName
	}
	return nil
}

// starts reports whether a name begins like the field.
func (f *Field) starts(name string) bool {
	_, asItIs := cutName(name, f.segments[0])
	_, bare := cutName(trimLead(name), f.segments[0])
	return asItIs || bare
}

func (f *Field) matchesAsItIs(name string) (bool, error) {
	if rest, ok := cutName(name, f.segments[0]); ok {
		if found, err := f.leadsTo(rest, f.segments[1:]); found || err != nil {
			return found, err
		}
	}
	if rest, ok := cutName(name, f.flat); ok && f.flat != "" && !strings.HasPrefix(rest, "]") {
		return f.leadsTo(rest, nil)
	}
	return false, nil
}

// leadsTo reports whether the rest of a name, such as "[0][email]", spells the
// wanted segments. It looks through arrays.
func (f *Field) leadsTo(rest string, wanted []string) (bool, error) {
	if rest == "" || !isSeparator(rune(rest[0])) && rest[0] != 0 {
		return rest == "" && len(wanted) == 0, nil
	}
	if strings.IndexByte(rest, 0) >= 0 {
		return false, errName
	}
	for afterBrackets, arrays := false, 0; rest != ""; {
		inBrackets := rest[0] == '['
		segment, after, plain := cutSegment(rest)
		switch {
		case len(wanted) == 0 && f.takesRest:
			return true, nil
		case !plain && len(wanted) > 0 && !mayName(rest, wanted[0]):
			return false, nil
		case !plain:
			return false, errName
		case len(wanted) > 0 && sameName(segment, wanted[0]):
			wanted = wanted[1:]
		case segment == "" || inBrackets && isIndex(segment):
			if arrays++; arrays > maxArrays {
				return false, errName
			}
		case len(wanted) == 0 && inBrackets:
			return false, errObjectValue
		case afterBrackets && !inBrackets && (len(wanted) == 0 || strings.Contains(after, "[")):
			return false, errName // PHP and Express pass over what follows a bracket
		default:
			return false, nil
		}
		rest, afterBrackets = after, afterBrackets || inBrackets
	}
	return len(wanted) == 0, nil
}

// cutSegment takes "[segment]" or ".segment" from the start of a name.
func cutSegment(name string) (segment, rest string, plain bool) {
	end := 1
	for end < len(name) && name[end] != '[' && name[end] != ']' && (name[end] != '.' || name[0] == '[') {
		end++
	}
	segment, rest = name[1:end], name[end:]
	if name[0] == '[' {
		rest, plain = strings.CutPrefix(rest, "]")
	} else {
		plain = name[0] == '.' && !strings.HasPrefix(rest, "]")
	}
	// Spring allows quotes, as in user['email'].
	return strings.TrimFunc(segment, func(r rune) bool { return isBlank(r) || r == '\'' || r == '"' }), rest, plain
}

func sameName(given, wanted string) bool {
	rest, ok := cutName(given, wanted)
	return ok && rest == ""
}

// cutName takes wanted from the start of name, in any letter case.
func cutName(name, wanted string) (rest string, ok bool) {
	for _, want := range wanted {
		got, size := utf8.DecodeRuneInString(name)
		if name = name[size:]; size == 0 || !sameLetter(got, want) && !sameToPHP(got, want, name) {
			return "", false
		}
	}
	return name, true
}

// sameLetter goes by way of the capital, which for encoding/json makes an s of a long one.
func sameLetter(a, b rune) bool {
	return a == b || unicode.ToLower(unicode.ToUpper(a)) == unicode.ToLower(unicode.ToUpper(b))
}

// sameToPHP covers what PHP turns into an underscore: a dot, a space, and a
// bracket that is never closed.
func sameToPHP(got, want rune, rest string) bool {
	joins := func(r rune) bool { return r == '_' || r == '.' || r == ' ' }
	return joins(want) && (joins(got) || got == '[' && !strings.Contains(rest, "]"))
}

func isIndex(segment string) bool {
	return !strings.ContainsFunc(segment, func(r rune) bool { return r < '0' || r > '9' })
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || fold.IsInvisible(r) }

// mayBeNamedIn reports whether a lenient parser could find the field in text.
func (f *Field) mayBeNamedIn(text string) bool { return mayName(text, f.segments[0]) }

var withoutBackslashes = strings.NewReplacer(`\`, "")

// mayName looks for the first word of a segment, since PHP has several ways to join
// words. Ruby and Rack drop a backslash that starts no escape.
func mayName(text, segment string) bool {
	word, _, _ := strings.Cut(strings.TrimLeft(strings.ReplaceAll(segment, " ", "_"), "_"), "_")
	return !isASCII(word) || strings.Contains(text, `\u`) || strings.Contains(lowerASCII(withoutBackslashes.Replace(text)), strings.ToLower(word))
}

// lowerASCII is much quicker than strings.ToLower on text that is not ASCII.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, b := range lower {
		if b-'A' < 26 {
			lower[i] = b + 'a' - 'A'
		}
	}
	return string(lower)
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
