package key

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/caddysluice/caddy-sluice/internal/request"
)

// ByClientIP is the template that every scheme ends with.
const ByClientIP = "{" + request.ClientIPPlaceholder + "}"

var placeholderSyntax = regexp.MustCompile(`\\[{}]|\{[^{}]*\}|[{}]`)

// A Template is one way of naming a client.
type Template struct {
	Text         string
	Placeholders []*Placeholder
	// Partial is set if it needs only the client IP and any one other value.
	Partial bool
	// seed keeps apart the keys of different zones and templates, and the stored states
	// that different algorithms or windows could not share.
	seed [16]byte
	// subjectSeed is the same under any algorithm and window.
	subjectSeed [16]byte
}

// ParseTemplate reads text with placeholders in braces. A backslash escapes a brace.
func ParseTemplate(text string) (*Template, error) {
	t := &Template{Text: text}
	for _, found := range placeholderSyntax.FindAllString(text, -1) {
		if len(found) == 1 {
			return nil, fmt.Errorf(`%q has an unmatched brace: close it, or write \%s`, text, found)
		}
		if found[0] == '\\' {
			continue
		}
		p, err := newPlaceholder(found[1 : len(found)-1])
		if err != nil {
			return nil, err
		}
		t.Placeholders = append(t.Placeholders, p)
	}
	return t, nil
}

// AlwaysHasValue reports whether the template applies to every request.
func (t *Template) AlwaysHasValue() bool {
	return !slices.ContainsFunc(t.Placeholders, func(p *Placeholder) bool { return !p.neverEmpty })
}

// ReadsBody reports whether any of its placeholders does.
func (t *Template) ReadsBody() bool {
	return slices.ContainsFunc(t.Placeholders, func(p *Placeholder) bool { return p.readsBody })
}
