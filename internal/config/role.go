package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/key"
)

// Roles picks a zone's limit by a placeholder. Of a list with commas or spaces
// the highest limit wins, and a client with no listed role gets the zone's own.
type Roles struct {
	// The one placeholder that gives the client's roles. A client must not be able to
	// set it: take it from your authentication. Required.
	Placeholder string `json:"placeholder"`

	// The limits, by role. Letter case does not matter. Required.
	Limits map[string]RoleLimit `json:"roles"`
}

// RoleLimit is the limit of one role.
type RoleLimit struct {
	// Replaces the zone's max_events. Required, unless the role is unlimited.
	Events Amount `json:"events,omitempty"`

	// The units that a token bucket holds. Default: the zone's burst, scaled like events.
	Burst Amount `json:"burst,omitempty"`

	// The zone does not apply to this role.
	Unlimited bool `json:"unlimited,omitempty"`
}

// RoleName is the one spelling of a role.
func RoleName(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// Source is the placeholder that the roles are read from.
func (r *Roles) Source() (*key.Placeholder, error) {
	return trustedPlaceholder(r.Placeholder, "role", "X-Role")
}

// trustedPlaceholder reads one that says what a client may do. The header is an example for the error.
func trustedPlaceholder(text, what, header string) (*key.Placeholder, error) {
	t, err := key.ParseTemplate(text)
	switch {
	case err != nil:
		return nil, err
	case len(t.Placeholders) != 1 || text != "{"+t.Placeholders[0].Name+"}":
		return nil, fmt.Errorf("needs exactly one placeholder, such as {%s%s}", key.HeaderPrefix, header)
	case t.ReadsBody():
		return nil, fmt.Errorf("the body is the client's own text: take the %s from your authentication", what)
	}
	return t.Placeholders[0], nil
}

func (r *Roles) validate(algorithm *algorithms.Algorithm, unit Unit) error {
	if r == nil {
		return nil
	}
	if _, err := r.Source(); err != nil {
		return err
	}
	if len(r.Limits) == 0 {
		return errors.New(`lists no role: add a line such as "admin 300" in its block`)
	}
	seen := map[string]bool{}
	for _, written := range slices.Sorted(maps.Keys(r.Limits)) {
		name := RoleName(written)
		if seen[name] || name == "" || strings.Contains(name, ",") {
			return fmt.Errorf("%q is repeated, empty or has a comma: give each role one line", written)
		}
		seen[name] = true
		if err := r.Limits[written].validate(algorithm, unit); err != nil {
			return Within(written, err)
		}
	}
	return nil
}

func (l RoleLimit) validate(algorithm *algorithms.Algorithm, unit Unit) error {
	switch {
	case l.Unlimited && (l.Events.IsSet() || l.Burst.IsSet()):
		return errors.New("is unlimited and has a limit: keep one")
	case l.Unlimited:
		return nil
	case l.Burst.IsSet() && !algorithm.Takes("burst"):
		return Mistake("burst", "%s cannot use it: remove the second number", algorithm.Name)
	}
	return cmp.Or(unit.check("events", cmp.Or(l.Events, "0"), 1), unit.checkLimit("events", l.Events), unit.checkLimit("burst", l.Burst))
}
