package routecheck

import "strings"

const wildcards = `*?[]{}%\`

// A pattern is known by the plain text before and after its wildcards.
type pattern struct{ text, prefix, suffix string }

func newPattern(text string) pattern {
	text = strings.ToLower(text)
	p := pattern{text: text, prefix: text, suffix: text}
	if first := strings.IndexAny(text, wildcards); first >= 0 {
		p.prefix, p.suffix = text[:first], text[strings.LastIndexAny(text, wildcards)+1:]
	}
	if strings.Contains(text, "%") {
		p.suffix = "" // it would start with the digits of an escape
	}
	return p
}

func (p pattern) exact() bool { return p.prefix == p.text }

func (p pattern) within(other pattern) bool {
	return strings.HasPrefix(p.prefix, other.prefix) && strings.HasSuffix(p.suffix, other.suffix)
}

// mayMatch takes an exact pattern.
func (p pattern) mayMatch(exact pattern) bool {
	if strings.ContainsAny(p.text, wildcards[1:]) {
		return exact.within(p)
	}
	return exact.within(p) && all(strings.Split(p.text, "*"), func(part string) bool { return strings.Contains(exact.text, part) })
}

func (p pattern) excludes(other pattern) bool {
	switch {
	case p.exact() && other.exact():
		return p != other
	case p.exact():
		return !other.mayMatch(p)
	case other.exact():
		return !p.mayMatch(other)
	default:
		return !strings.HasPrefix(p.prefix, other.prefix) && !strings.HasPrefix(other.prefix, p.prefix) ||
			!strings.HasSuffix(p.suffix, other.suffix) && !strings.HasSuffix(other.suffix, p.suffix)
	}
}

func (p pattern) implies(other pattern) bool {
	return p == other || p.within(other) && (other.text == other.prefix+"*" || other.text == "*"+other.suffix)
}
