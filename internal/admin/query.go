package admin

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/store"
)

// A keyQuery names a client as an operator knows it.
type keyQuery struct {
	Zone string `json:"zone"`
	// Values has one for each placeholder of the key.
	Values []string `json:"values"`
	// Role and Events stand for what authentication would give.
	Role   string         `json:"role,omitempty"`
	Events *config.Amount `json:"events,omitempty"`
}

// candidates are the keys that a query may mean.
type candidates struct {
	uses []*policy.Zone
	// checks have the limit that applies before any entry, and names has one for each.
	checks []store.Check
	names  []key.Name
	terms  entry.Terms
}

func (n *Node) candidatesFor(query keyQuery) (c candidates, err error) {
	if c.uses, err = n.findZone(strings.TrimSpace(query.Zone)); err != nil {
		return c, err
	}
	budget := c.uses[0].Budget
	if c.terms, err = termsOf(budget, query); err != nil {
		return c, err
	}
	for _, zone := range c.uses {
		names, err := zone.Keys.NamesOf(query.Values)
		if err != nil {
			return c, badRequest(err)
		}
		for _, name := range names {
			check := store.Check{Zone: &budget.Zone, Key: name.Key(), Limit: c.terms.Limit, Cost: 1}
			if !slices.Contains(c.checks, check) {
				c.checks = append(c.checks, check)
				c.names = append(c.names, name)
			}
		}
	}
	if len(c.checks) == 0 {
		return c, noKeyError(c.uses)
	}
	return c, nil
}

func noKeyError(uses []*policy.Zone) error {
	hasPlaceholders := func(z *policy.Zone) bool { return len(z.Keys.Templates[0].Placeholders) > 0 }
	if !slices.ContainsFunc(uses, hasPlaceholders) {
		return apiError(http.StatusBadRequest, "the values fit no key of the zone, which counts all clients together: give none")
	}
	return apiError(http.StatusBadRequest, "the values fit no key of the zone: give one for each placeholder of %s", shortList(templatesOf(uses), " or "))
}

func termsOf(budget *policy.Budget, query keyQuery) (entry.Terms, error) {
	terms := budget.TermsFor(query.Role)
	_, listed := budget.Roles[config.RoleName(query.Role)]
	switch events := query.Events; {
	case query.Role != "" && !listed:
		return terms, apiError(http.StatusBadRequest, "the zone has no role %.64q; its roles are: %s",
			query.Role, shortList(slices.Sorted(maps.Keys(budget.Roles)), ", "))
	case events != nil:
		n, err := budget.Unit.ParseFrom(1, *events)
		if err != nil {
			return terms, apiError(http.StatusBadRequest, "--events %v", err)
		}
		return entry.Terms{Limit: terms.Limit.WithEvents(n)}, nil
	case terms.Unlimited:
		return terms, apiError(http.StatusBadRequest, "the role %q is unlimited, so the zone does not count it", query.Role)
	}
	return terms, nil
}

// findZone forgives letter case.
func (n *Node) findZone(name string) ([]*policy.Zone, error) {
	if uses := n.Zones.Uses(name); uses != nil {
		return uses, nil
	}
	names := n.Zones.Names()
	for _, known := range names {
		if strings.EqualFold(known, name) {
			return n.Zones.Uses(known), nil
		}
	}
	return nil, apiError(http.StatusNotFound, "unknown zone %.64q; the zones are: %s", name, shortList(names, ", "))
}

func templatesOf(zones []*policy.Zone) (texts []string) {
	for _, zone := range zones {
		for _, template := range zone.Keys.Reachable() {
			texts = append(texts, template.Text)
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// shortList keeps an error short, however many names a config has.
func shortList(names []string, separator string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], separator), len(names)-most)
	}
	return cmp.Or(strings.Join(names, separator), "none")
}
