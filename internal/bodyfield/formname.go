package bodyfield

import "strings"

// nameMatch is how the name of a form field or multipart part relates to the
// field that is searched for. Of two readings of a name, the greater counts.
type nameMatch int

const (
	otherField nameMatch = iota
	theField
	memberOfField // email[x] makes an object of email
)

var phpUnderscores = strings.NewReplacer(".", "_", " ", "_", "[", "_")

func (s *search) matchName(name string) nameMatch {
	match := s.field.matchName(name)
	if decoded, differs := s.charset.decode(name); differs {
		match = max(match, s.field.matchName(decoded))
	}
	return match
}

func (p fieldPath) matchName(name string) nameMatch {
	// Spring binds !email to email when that is absent.
	name = strings.TrimPrefix(foldName(name), "!")
	match := p.matchSegments(name)
	if !strings.ContainsAny(name, "\x00 .[") {
		return match
	}
	return max(match, p.matchSegments(asPHPReadsName(name)))
}

// matchSegments treats dots and brackets alike, balanced or not, and looks
// through array indexes.
func (p fieldPath) matchSegments(name string) nameMatch {
	inBrackets := false
	for name != "" {
		end := strings.IndexAny(name, ".[]")
		if end < 0 {
			end = len(name)
		}
		// Spring allows quotes, as in user['email'].
		segment := strings.Trim(trim(name[:end]), `'"`)
		switch {
		case len(p) > 0 && (name[:end] == p[0] || segment == p[0]):
			p = p[1:]
		case segment == "" || inBrackets && isIndex(segment):
		case len(p) == 0 && inBrackets:
			return memberOfField
		default:
			return otherField
		}
		if end == len(name) {
			break
		}
		inBrackets = name[end] == '['
		name = name[end+1:]
	}
	if len(p) > 0 {
		return otherField
	}
	return theField
}

func isIndex(segment string) bool {
	return strings.TrimLeft(segment, "0123456789") == ""
}

// asPHPReadsName rewrites a name by PHP's rules: it ends at a NUL; dots, spaces
// and unclosed brackets become underscores; and, as in qs, text after a closing
// bracket is dropped.
func asPHPReadsName(name string) string {
	name, _, _ = strings.Cut(name, "\x00")
	name = strings.TrimLeft(name, " ")
	root, rest, _ := strings.Cut(name, "[")
	if !strings.Contains(rest, "]") {
		return phpUnderscores.Replace(name)
	}

	var rewritten strings.Builder
	rewritten.WriteString(phpUnderscores.Replace(root))
	for {
		key, after, closed := strings.Cut(rest, "]")
		if !closed {
			return rewritten.String()
		}
		rewritten.WriteString("[" + key + "]")
		_, rest, _ = strings.Cut(after, "[")
	}
}
