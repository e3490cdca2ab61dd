// Package routecheck reasons about which requests a part of a Caddy config can
// see. It understands path, method, host and not. Any other matcher may match
// anything, and implies only itself.
package routecheck

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// A Set is matchers that must all match, in Caddy's JSON.
type Set map[string]json.RawMessage

// A Condition holds if any of its sets does. An empty one always holds.
type Condition []Set

// ConditionOf converts Caddy's types.
func ConditionOf[S ~map[string]json.RawMessage](sets []S) Condition {
	condition := make(Condition, len(sets))
	for i, set := range sets {
		condition[i] = Set(set)
	}
	return condition
}

func (c Condition) sets() []Set {
	if len(c) == 0 {
		return []Set{{}}
	}
	return c
}

func all[T any](items []T, test func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !test(item) })
}

// Excludes reports whether it is certain that no request meets both.
func (c Condition) Excludes(other Condition) bool {
	return all(c.sets(), func(a Set) bool { return all(other.sets(), a.excludes) })
}

// Implies reports whether it is certain that a request that meets c meets other.
func (c Condition) Implies(other Condition) bool {
	return all(c.sets(), func(a Set) bool { return slices.ContainsFunc(other.sets(), a.implies) })
}

// Opaque reports whether c may select paths in a way that cannot be followed here.
func (c Condition) Opaque() bool {
	return slices.ContainsFunc(c, func(s Set) bool {
		return s["expression"] != nil || s["path_regexp"] != nil || s["vars"] != nil || s["vars_regexp"] != nil || s.negated().Opaque()
	})
}

// Mentions reports whether text occurs in any matcher.
func (c Condition) Mentions(text string) bool {
	return slices.ContainsFunc(c, func(s Set) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(s)), func(raw json.RawMessage) bool { return bytes.Contains(raw, []byte(text)) })
	})
}

// Headers lists the request headers that c matches on.
func (c Condition) Headers() (names []string) {
	for _, s := range c {
		names = append(names, s.negated().Headers()...)
		for _, matcher := range []string{"header", "header_regexp"} {
			names = append(names, slices.Sorted(maps.Keys(decode[map[string]json.RawMessage](s[matcher])))...)
		}
	}
	return names
}

// decode gives the zero value for a broken matcher, which Caddy will report.
func decode[T any](raw json.RawMessage) (value T) {
	_ = json.Unmarshal(raw, &value)
	return value
}

func (s Set) negated() Condition { return decode[Condition](s["not"]) }

func (s Set) patterns(matcher string) (patterns []pattern) {
	for _, text := range decode[[]string](s[matcher]) {
		patterns = append(patterns, newPattern(text))
	}
	return patterns
}

var listMatchers = []string{"path", "method", "host"}

func (s Set) excludes(other Set) bool {
	for _, matcher := range listMatchers {
		ours, theirs := s.patterns(matcher), other.patterns(matcher)
		if len(ours) > 0 && len(theirs) > 0 && all(ours, func(p pattern) bool { return all(theirs, p.excludes) }) {
			return true
		}
	}
	return slices.ContainsFunc(other.negated(), s.implies) || slices.ContainsFunc(s.negated(), other.implies)
}

func (s Set) implies(other Set) bool {
	return all(slices.Collect(maps.Keys(other)), func(matcher string) bool {
		switch {
		case s[matcher] != nil && bytes.Equal(compact(s[matcher]), compact(other[matcher])):
			return true
		case matcher == "not":
			return all(other.negated(), s.excludes)
		case slices.Contains(listMatchers, matcher):
			ours, theirs := s.patterns(matcher), other.patterns(matcher)
			return len(ours) > 0 && all(ours, func(p pattern) bool { return slices.ContainsFunc(theirs, p.implies) })
		default:
			return false
		}
	})
}

func compact(raw json.RawMessage) []byte {
	var out bytes.Buffer
	_ = json.Compact(&out, raw) // it was parsed as part of the config
	return out.Bytes()
}

// A pattern is known by the plain text before and after its wildcards.
type pattern struct{ text, prefix, suffix string }

func newPattern(text string) pattern {
	const wild = `*?[]{}%\`
	text = strings.ToLower(text)
	p := pattern{text: text, prefix: text, suffix: text}
	if first := strings.IndexAny(text, wild); first >= 0 {
		p.prefix, p.suffix = text[:first], text[strings.LastIndexAny(text, wild)+1:]
	}
	return p
}

func (p pattern) exact() bool { return p.prefix == p.text }

func (p pattern) within(other pattern) bool {
	return strings.HasPrefix(p.prefix, other.prefix) && strings.HasSuffix(p.suffix, other.suffix)
}

func (p pattern) excludes(other pattern) bool {
	switch {
	case p.exact() && other.exact():
		return p != other
	case p.exact():
		return !p.within(other)
	case other.exact():
		return !other.within(p)
	default:
		return !strings.HasPrefix(p.prefix, other.prefix) && !strings.HasPrefix(other.prefix, p.prefix)
	}
}

func (p pattern) implies(other pattern) bool {
	return p == other || p.within(other) && (other.text == other.prefix+"*" || other.text == "*"+other.suffix)
}
