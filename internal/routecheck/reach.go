package routecheck

import (
	"slices"
	"strings"
)

// ProxyTo starts the Backend of a step that passes on the path as it was sent.
const ProxyTo = "proxy to "

// A Reach says which of a place's requests get there, and are not answered before.
type Reach int

const (
	// Reached is also the answer where the matchers leave it open.
	Reached Reach = iota
	// NotAlways means that a proxy in an earlier block answers some of them.
	NotAlways
	// Redirected means that all are, which costs no backend anything.
	Redirected
	// Never means that all are answered, or all that would reach a backend.
	Never
)

// Reach looks at the steps before the place.
func (p Place) Reach() Reach {
	var before []Step
	own := p.chain[p.index].Routes
	for _, s := range p.chain[:p.index] {
		answers := s.Responds || s.Backend != ""
		if answers && !diverges(s.Routes, own) && !apart(s.Routes, p.routes) {
			before = append(before, s)
		}
	}
	if len(before) == 0 {
		return Reached
	}
	answering := slices.DeleteFunc(slices.Clone(before), func(s Step) bool { return !s.Responds })
	given := p.routes
	// After a rewrite that they share, the zone's matchers may still fit the path that was asked for.
	isSharedRewrite := func(s Step) bool { return s.Rewrites && len(only(s.Routes, own)) <= 1 && !rivals(s.Routes, own) }
	if slices.ContainsFunc(p.chain[:p.index], isSharedRewrite) {
		given = own
	}
	if answered(answering, given) {
		if answered(slices.DeleteFunc(answering, func(s Step) bool { return !s.Redirects }), given) {
			return Redirected
		}
		return Never
	}

	// A block is a route with routes inside it, beside the one that holds the place.
	inBlock := func(s Step) bool { return s.Backend != "" && len(only(s.Routes, own)) > 1 }
	switch {
	case !slices.ContainsFunc(before, inBlock):
		return Reached
	case !p.followedBy(Step.mayAnswer):
		return Never
	case slices.ContainsFunc(before, func(s Step) bool { return inBlock(s) && strings.HasPrefix(s.Backend, ProxyTo) }):
		return NotAlways
	}
	return Reached // serving files first is a usual way to spare them a limit
}

// Impossible reports whether two of the place's matchers exclude each other. After a
// rewrite they may each fit another reading.
func (p Place) Impossible() bool {
	for i, route := range p.routes {
		if slices.ContainsFunc(p.routes[:i], func(other *Route) bool { return route.When.Excludes(other.When) }) {
			return !slices.ContainsFunc(p.chain[:p.index], func(s Step) bool { return s.Rewrites && !diverges(s.Routes, p.routes) })
		}
	}
	return false
}

// answered reports whether every request that enters the given routes meets one of
// the steps. To miss a route of a group is to enter an earlier one, which must
// then answer it.
func answered(steps []Step, given []*Route) bool {
	return slices.ContainsFunc(steps, func(s Step) bool {
		return !rivals(s.Routes, given) && all(only(s.Routes, given), func(r *Route) bool {
			if len(r.When) > 0 && !implied(r.When, given) {
				return false
			}
			return all(r.Rivals, func(rival *Route) bool {
				inside := slices.DeleteFunc(slices.Clone(steps), func(other Step) bool { return !slices.Contains(other.Routes, rival) })
				entered := &Route{When: rival.When}
				return apart([]*Route{rival}, given) || answered(without(inside, rival), append(slices.Clone(given), entered))
			})
		})
	})
}

// without takes a route off each step's way.
func without(steps []Step, route *Route) []Step {
	for i := range steps {
		steps[i].Routes = only(steps[i].Routes, []*Route{route})
	}
	return steps
}

func (p Place) followedBy(wanted func(Step) bool) bool {
	return slices.ContainsFunc(p.chain[p.index+1:], func(s Step) bool { return wanted(s) && !diverges(s.Routes, p.routes) })
}

// PathHasWayRound reports whether a route around the place picks requests by path,
// while those that it misses go on to the very backend that the others get, and
// meet no other use of the zone.
func (p Place) PathHasWayRound(zone string) bool {
	return slices.ContainsFunc(p.routes, func(route *Route) bool {
		if !route.When.readsPath() {
			return false
		}
		var inside, outside []Step
		for _, s := range p.chain[p.index+1:] {
			switch {
			case !s.mayAnswer() || isOtherSite(s.Routes, p.routes):
			case slices.Contains(s.Routes, route):
				inside = append(inside, s)
			default:
				outside = append(outside, s)
			}
		}
		return slices.ContainsFunc(outside, func(s Step) bool {
			sameBackend := func(other Step) bool { return other.Backend == s.Backend && strings.HasPrefix(s.Backend, ProxyTo) }
			follows := len(inside) == 0 && !rivals(s.Routes, p.routes) && !apart(s.Routes, p.routes)
			limited := func(other Step) bool { return slices.Contains(other.Zones, zone) && certain(other.Routes, s.Routes) }
			return (follows || slices.ContainsFunc(inside, sameBackend)) && !slices.ContainsFunc(p.chain, limited)
		})
	})
}
