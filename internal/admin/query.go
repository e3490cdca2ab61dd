package admin

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/store"
)

// A keyQuery names a client as an operator knows it.
type keyQuery struct {
	Zone string `json:"zone"`
	// Values has one for each placeholder of the key.
	Values []string `json:"values"`
	Role   string   `json:"role,omitempty"`
}

// candidates are the keys that a query may mean.
type candidates struct {
	checks      []store.Check
	names       map[store.Key]key.Name
	roleUnknown bool
}

func (n *Node) candidatesFor(query keyQuery) (candidates, error) {
	uses, err := n.findZone(strings.TrimSpace(query.Zone))
	if err != nil {
		return candidates{}, err
	}
	budget := uses[0].Budget
	if _, listed := budget.Roles[config.RoleName(query.Role)]; query.Role != "" && !listed {
		return candidates{}, apiError(http.StatusBadRequest, "the zone has no role %.64q; its roles are: %s",
			query.Role, shortList(slices.Sorted(maps.Keys(budget.Roles)), ", "))
	}
	limit := budget.LimitFor(query.Role)
	if limit == nil {
		return candidates{}, apiError(http.StatusBadRequest, "the role %q is unlimited, so the zone does not count it", query.Role)
	}

	c := candidates{names: map[store.Key]key.Name{}, roleUnknown: query.Role == "" && len(budget.Roles) > 0}
	for _, zone := range uses {
		names, err := zone.Keys.NamesOf(query.Values)
		if err != nil {
			return candidates{}, apiError(http.StatusBadRequest, "%v", err)
		}
		for _, name := range names {
			if _, known := c.names[name.Key()]; !known {
				c.names[name.Key()] = name
				c.checks = append(c.checks, store.Check{Zone: &budget.Zone, Key: name.Key(), Limit: limit, Cost: 1})
			}
		}
	}
	if len(c.checks) == 0 {
		return candidates{}, apiError(http.StatusBadRequest, "the values fit no key of the zone: give one for each placeholder of %s",
			shortList(templatesOf(uses), " or "))
	}
	return c, nil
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
		for _, template := range zone.Keys.Templates {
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
