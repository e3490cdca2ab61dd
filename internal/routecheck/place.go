package routecheck

import "slices"

// A Place is the point at which a zone reads a request.
type Place struct {
	chain  Chain
	index  int
	routes []*Route
	// missed is what no request here meets. Since a rewrite may have made that
	// untrue, it only ever serves to clear a config.
	missed Condition
}

// Anywhere is the place of a handler whose routes are not known.
func Anywhere() Place { return Chain{{}}.At(0) }

// At is the place of step index.
func (c Chain) At(index int) Place {
	p := Place{chain: c, index: index, routes: c[index].Routes}
	for _, route := range p.routes {
		for _, rival := range route.Rivals {
			p.missed = append(p.missed, rival.When...)
		}
	}
	for _, earlier := range c[:index] {
		if !earlier.Responds || isOtherSite(earlier.Routes, p.routes) {
			continue
		}
		ways := slices.DeleteFunc(only(earlier.Routes, p.routes), func(r *Route) bool { return len(r.When)+len(r.Rivals) == 0 })
		if len(ways) == 1 {
			p.missed = append(p.missed, ways[0].When...)
		}
	}
	return p
}

// When narrows the place to the requests that meet c.
func (p Place) When(c Condition) Place {
	p.routes = append(slices.Clone(p.routes), &Route{When: c})
	return p
}

// Unless leaves out the requests that meet any set of c.
func (p Place) Unless(c Condition) Place {
	p.missed = slices.Concat(p.missed, c)
	return p
}

// known is all that holds for a request here.
func (p Place) known() []*Route {
	if len(p.missed) == 0 {
		return p.routes
	}
	return p.When(p.missed.not()).routes
}

// Host names the site, or is empty if the routes match on no host.
func (p Place) Host() string {
	for _, route := range p.routes {
		for _, set := range route.When {
			if hosts := decode[[]string](set["host"]); len(hosts) > 0 {
				return hosts[0]
			}
		}
	}
	return ""
}

// Sees reports whether a request that meets c can get here. Where the matchers
// leave that open, it says no.
func (p Place) Sees(c Condition) bool {
	open := func(r *Route) bool { return r.When.Excludes(c) || r.When.unclear(c) || r.When.unclear(p.missed) }
	if slices.ContainsFunc(p.routes, open) || c.unclear(p.missed) {
		return false
	}
	return len(p.missed) == 0 || !implied(p.missed, p.When(c).routes)
}

// ComesTooEarly reports whether, for some request, a step that supplies
// something runs after this place, and none that provides it ran before.
func (p Place) ComesTooEarly(supplies, provides func(Step) bool) bool {
	for later := p.index + 1; later < len(p.chain); later++ {
		if !supplies(p.chain[later]) {
			continue
		}
		to := p.chain[later].Routes
		both := slices.Concat(p.routes, to)
		if !p.chain.continues(p.index, p.routes, later, to) || apart(p.known(), to) {
			continue
		}
		if !p.precededBy(provides, func(earlier int) bool { return p.chain.mayPrecede(earlier, later, both) }) {
			return true
		}
	}
	return false
}

// MayBeAfter reports whether some request here has passed a step that provides.
func (p Place) MayBeAfter(provides func(Step) bool) bool {
	return p.precededBy(provides, func(earlier int) bool { return p.chain.mayPrecede(earlier, p.index, p.routes) })
}

// StrippedPrefixes lists, in order, what earlier steps may have taken off the path.
func (p Place) StrippedPrefixes() (prefixes []string) {
	for earlier, s := range p.chain[:p.index] {
		if s.Strips != "" && p.chain.mayPrecede(earlier, p.index, p.routes) {
			prefixes = append(prefixes, s.Strips)
		}
	}
	return prefixes
}

// AlwaysAfter reports whether every request here has passed a step that provides.
// It may be another step for each path.
func (p Place) AlwaysAfter(provides func(Step) bool) bool {
	passed := func(q Place) bool {
		known := q.known()
		return q.precededBy(provides, func(earlier int) bool {
			from := q.chain[earlier].Routes
			return q.chain.continues(earlier, from, q.index, q.routes) && certain(from, known)
		})
	}
	return passed(p) || slices.ContainsFunc(p.routes, func(r *Route) bool {
		parts := r.When.byPath()
		return len(parts) > 1 && all(parts, func(part Set) bool { return passed(p.When(Condition{part})) })
	})
}

func (p Place) precededBy(provides func(Step) bool, counts func(earlier int) bool) bool {
	for earlier, s := range p.chain[:p.index] {
		if provides(s) && counts(earlier) {
			return true
		}
	}
	return false
}
