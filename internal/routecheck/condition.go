// Package routecheck reasons about which requests a part of a Caddy config can
// see. It understands path, method, host and not. Any other matcher may match
// anything, and implies only itself.
package routecheck

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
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
	return all(c.byPath(), func(a Set) bool { return slices.ContainsFunc(other.sets(), a.implies) })
}

// byPath says the same as c, with at most one path pattern in each set.
func (c Condition) byPath() (parts []Set) {
	for _, s := range c.sets() {
		paths := decode[[]string](s["path"])
		if len(paths) < 2 {
			parts = append(parts, s)
			continue
		}
		for _, path := range paths {
			part := maps.Clone(s)
			part["path"], _ = json.Marshal([]string{path}) // strings cannot fail
			parts = append(parts, part)
		}
	}
	return parts
}

func (c Condition) not() Condition {
	raw, _ := json.Marshal(c) // it was parsed as part of the config
	return Condition{{"not": raw}}
}

var (
	listMatchers = []string{"path", "method", "host"}
	// These have no bearing on path, method or host.
	sideMatchers = []string{"header", "header_regexp", "query", "protocol", "client_ip", "remote_ip"}
)

// unclear reports whether c and other may exclude each other in a way that
// cannot be followed here.
func (c Condition) unclear(other Condition) bool {
	if len(c) == 0 || len(other) == 0 {
		return false
	}
	simple := slices.Concat(listMatchers, sideMatchers)
	return !c.usesOnly(simple) || !other.usesOnly(simple) || !c.usesOnly(listMatchers) && !other.usesOnly(listMatchers)
}

func (c Condition) usesOnly(matchers []string) bool {
	return all(c, func(s Set) bool {
		return s.negated().usesOnly(matchers) &&
			all(slices.Collect(maps.Keys(s)), func(name string) bool { return name == "not" || slices.Contains(matchers, name) })
	})
}

// MayReadAddress is false only if no matcher can depend on the client's address.
func (c Condition) MayReadAddress() bool {
	plain := slices.Concat(listMatchers, []string{"path_regexp", "header", "header_regexp", "query"})
	return !c.usesOnly(plain) || c.Mentions("client_ip") || c.Mentions("remote")
}

// readsPath reports whether any matcher looks at the path.
func (c Condition) readsPath() bool {
	return slices.ContainsFunc(c, func(s Set) bool {
		return s["path"] != nil || s["path_regexp"] != nil || bytes.Contains(s["expression"], []byte("path")) || s.negated().readsPath()
	})
}

// Mentions reports whether text occurs in any matcher.
func (c Condition) Mentions(text string) bool {
	return slices.ContainsFunc(c, func(s Set) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(s)), func(raw json.RawMessage) bool { return bytes.Contains(raw, []byte(text)) })
	})
}

// Paths lists the patterns of c's path matchers.
func (c Condition) Paths() (patterns []string) {
	for _, s := range c {
		patterns = slices.Concat(patterns, decode[[]string](s["path"]), s.negated().Paths())
	}
	return patterns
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

// matchers makes a condition of each matcher of s.
func (s Set) matchers() (each []Condition) {
	for name, raw := range s {
		each = append(each, Condition{{name: raw}})
	}
	return each
}

// within is Implies for a condition that holds for nothing if it is empty.
func (s Set) within(c Condition) bool { return len(c) > 0 && Condition{s}.Implies(c) }

func (s Set) excludes(other Set) bool {
	for _, matcher := range listMatchers {
		ours, theirs := s.patterns(matcher), other.patterns(matcher)
		if len(ours) > 0 && len(theirs) > 0 && all(ours, func(p pattern) bool { return all(theirs, p.excludes) }) {
			return true
		}
	}
	return s.within(other.negated()) || other.within(s.negated())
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
