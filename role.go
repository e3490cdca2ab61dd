package sluice

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// Roles picks a zone's limit by a placeholder. Of a list with commas or spaces
// the highest limit wins, and a client with no listed role gets the zone's own.
type Roles struct {
	// One placeholder that a client cannot set.
	Placeholder string `json:"placeholder"`

	// The limits, by role. Letter case does not matter.
	Limits map[string]RoleLimit `json:"roles"`

	source *placeholder
}

// RoleLimit is the limit of one role.
type RoleLimit struct {
	// Replaces the zone's max_events.
	Events int64 `json:"events,omitempty"`

	// For a token bucket. Default: the zone's, scaled like Events.
	Burst int64 `json:"burst,omitempty"`

	// The zone does not apply to this role.
	Unlimited bool `json:"unlimited,omitempty"`
}

func roleName(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

func (z *Zone) compileRoles(base algorithms.Limit) (map[string]*tier, error) {
	if z.Role == nil {
		return nil, nil
	}
	t, err := parseTemplate(z.Role.Placeholder)
	switch {
	case err != nil:
		return nil, err
	case len(t.placeholders) != 1 || z.Role.Placeholder != "{"+t.placeholders[0].name+"}":
		return nil, errors.New("needs exactly one placeholder, such as {http.request.header.X-Role}")
	case t.placeholders[0].readsBody:
		return nil, errors.New("the body is the client's own text: take the role from your authentication")
	case len(z.Role.Limits) == 0:
		return nil, errors.New(`lists no role: add a line such as "admin 300" in its block`)
	}
	z.Role.source = t.placeholders[0]

	tiers := map[string]*tier{}
	for _, given := range slices.Sorted(maps.Keys(z.Role.Limits)) {
		name := roleName(given)
		if _, repeated := tiers[name]; repeated || name == "" || strings.Contains(name, ",") {
			return nil, fmt.Errorf("%q is repeated, empty or has a comma: give each role one line", given)
		}
		if tiers[name], err = z.roleTier(base, z.Role.Limits[given]); err != nil {
			return nil, within(given, err)
		}
	}
	return tiers, nil
}

func (z *Zone) roleTier(limit algorithms.Limit, role RoleLimit) (*tier, error) {
	switch {
	case role.Unlimited && (role.Events != 0 || role.Burst != 0):
		return nil, errors.New("is unlimited and has a limit: keep one")
	case role.Unlimited:
		return nil, nil
	case role.Burst != 0 && !limit.Algorithm.Takes("burst"):
		return nil, mistake("burst", "%s cannot use it: remove the second number", limit.Algorithm.Name)
	}
	if err := cmp.Or(checkCount("events", role.Events, 1), checkCount("burst", cmp.Or(role.Burst, 1), 1)); err != nil {
		return nil, err
	}
	if limit.Burst > 0 {
		limit.Burst = cmp.Or(role.Burst, min(max(1, limit.Burst*role.Events/limit.Events), algorithms.MaxEvents))
	}
	limit.Events = role.Events
	return z.newTier(limit)
}

// tierFor returns nil if the roles include an unlimited one. Commas separate
// them, and so do spaces, unless the words together are a role's name.
func (r *rules) tierFor(roles string) *tier {
	var best *tier
	unlimited := false
	consider := func(role string) bool {
		t, listed := r.roles[roleName(role)]
		unlimited = unlimited || listed && t == nil
		if t != nil && (best == nil || cmp.Or(cmp.Compare(t.Events, best.Events), cmp.Compare(t.Burst, best.Burst)) > 0) {
			best = t
		}
		return listed
	}
	for item := range strings.SplitSeq(roles, ",") {
		if consider(item) {
			continue
		}
		// An array comes as ["a","b"] from JSON, and as [a b] from Go.
		if item = strings.Trim(item, ` []"`); consider(item) {
			continue
		}
		for word := range strings.FieldsSeq(item) {
			consider(word)
		}
	}
	if unlimited {
		return nil
	}
	return cmp.Or(best, r.base)
}
