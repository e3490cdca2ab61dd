// Package key says whom a request is from. A zone's Scheme has its templates, a Reader
// fills one in from a request, and the result is a Name, whose hash is the store's key.
// However a client spells a value, it gets the same name.
package key

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// A Scheme is how one zone names its clients.
type Scheme struct {
	// Templates are tried in order. The last one always applies.
	Templates []*Template
	masks     Masks
}

// NewScheme parses a zone's templates, and adds the last resorts: the client IP with the
// values there are, if a template can be partly there, and then the client IP alone.
// Of the limit, keys depend on the algorithm, the window and a meter's unit only.
func NewScheme(zone string, limit *algorithms.Limit, unit string, texts []string, masks Masks) (*Scheme, error) {
	s, window := &Scheme{masks: masks}, fmt.Sprint(int64(limit.Window))
	if limit.Calendar != nil {
		window = string(limit.Calendar.Unit) // not its day or time zone, or moving those would give fresh quota
	}
	if unit != "" {
		window += " " + unit
	}
	add := func(text string) (*Template, error) {
		text = strings.TrimSpace(text)
		if text == "" {
			return nil, errors.New(`is required: write "key {client_ip}" for each client, or "key static" for all together`)
		}
		t, err := ParseTemplate(text)
		if err != nil {
			return nil, err
		}
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %s %s %q", zone, limit.Algorithm.Name, window, text))
		t.seed, s.Templates = [16]byte(sum[:]), append(s.Templates, t)
		sum = sha256.Sum256(fmt.Appendf(nil, "%q %q", zone, text))
		t.subjectSeed = [16]byte(sum[:])
		return t, nil
	}

	parts := []string{ByClientIP}
	for _, text := range texts {
		t, err := add(text)
		if err != nil {
			return nil, err
		}
		others := slices.DeleteFunc(slices.Clone(t.Placeholders), func(p *Placeholder) bool { return p.isAddress })
		mayBePartlyThere := len(others) > 1 && !t.AlwaysHasValue()
		for _, p := range others {
			if part := "{" + p.Name + "}"; mayBePartlyThere && !slices.Contains(parts, part) {
				parts = append(parts, part)
			}
		}
	}
	if len(parts) > 1 {
		t, err := add(strings.Join(parts, " "))
		if err != nil {
			return nil, err
		}
		t.Partial = true
	}
	_, err := add(ByClientIP)
	return s, err
}

// Reachable are the templates up to the first that always has a value. No request gets to the rest.
func (s *Scheme) Reachable() []*Template {
	if i := slices.IndexFunc(s.Templates, (*Template).AlwaysHasValue); i >= 0 {
		return s.Templates[:i+1]
	}
	return s.Templates
}

// ReadsBody reports whether any template does.
func (s *Scheme) ReadsBody() bool { return slices.ContainsFunc(s.Templates, (*Template).ReadsBody) }
