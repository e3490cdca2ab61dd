package routecheck

import (
	"path"
	"slices"
	"strings"
)

// A Route is one of those that a request must enter to reach a handler.
type Route struct {
	When Condition
	// Of the routes in one Group, a request enters only the first that matches.
	Group string
	// Nothing outside a Terminal route runs after it.
	Terminal bool
}

// A Step is one handler, and what it does that matters to a limiter.
type Step struct {
	Routes []*Route // outermost first
	// Authenticates is set if it supplies http.auth.user.*.
	Authenticates bool
	// Overwrites are patterns of the request headers that it sets or deletes.
	Overwrites []string
	// ForwardAuth is set if it acts on the answer of an authentication service.
	ForwardAuth bool
	// Responds is set if it never calls the next handler.
	Responds bool
}

// Sets reports whether the step replaces a client's copy of header.
func (s Step) Sets(header string) bool {
	return slices.ContainsFunc(s.Overwrites, func(pattern string) bool {
		matches, _ := path.Match(strings.ToLower(pattern), strings.ToLower(header))
		return matches
	})
}

// A Chain is a server's handlers, in the order in which they may run.
type Chain []Step

// A Place is the point at which a zone reads a request.
type Place struct {
	chain  Chain
	index  int
	routes []*Route
}

// At is the place of step index, for the requests that also meet when.
func (c Chain) At(index int, when Condition) Place {
	return Place{c, index, append(slices.Clone(c[index].Routes), &Route{When: when})}
}

// ComesTooEarly reports whether, for some request, a step that supplies
// something runs after this place, and none that provides it ran before.
func (p Place) ComesTooEarly(supplies, provides func(Step) bool) bool {
	for later := p.index + 1; later < len(p.chain); later++ {
		supplier := p.chain[later]
		if !supplies(supplier) || !p.chain.leads(p.index, p.routes, later, supplier.Routes) {
			continue
		}
		both := slices.Concat(p.routes, supplier.Routes)
		if !p.precededBy(func(s Step) bool { return provides(s) && compatible(s.Routes, both) }) {
			return true
		}
	}
	return false
}

// AlwaysAfter reports whether every request here has passed a step that provides.
func (p Place) AlwaysAfter(provides func(Step) bool) bool {
	return p.precededBy(func(s Step) bool { return provides(s) && certain(s.Routes, p.routes) })
}

func (p Place) precededBy(test func(Step) bool) bool {
	for earlier, s := range p.chain[:p.index] {
		if test(s) && p.chain.leads(earlier, s.Routes, p.index, p.routes) {
			return true
		}
	}
	return false
}

// leads reports whether one request can pass step first and then step last.
func (c Chain) leads(first int, from []*Route, last int, to []*Route) bool {
	if !compatible(from, to) || slices.ContainsFunc(only(from, to), func(r *Route) bool { return r.Terminal }) {
		return false
	}
	both := slices.Concat(from, to)
	return !slices.ContainsFunc(c[first+1:last], func(s Step) bool { return s.Responds && certain(s.Routes, both) })
}

// only returns the routes of a that are not in b.
func only(a, b []*Route) []*Route {
	return slices.DeleteFunc(slices.Clone(a), func(r *Route) bool { return slices.Contains(b, r) })
}

// compatible reports whether one request may enter all of these routes.
func compatible(a, b []*Route) bool {
	return all(only(a, b), func(x *Route) bool {
		return all(only(b, a), func(y *Route) bool { return (x.Group == "" || x.Group != y.Group) && !x.When.Excludes(y.When) })
	})
}

// certain reports whether a request that enters the given routes enters these too.
func certain(routes, given []*Route) bool {
	return all(only(routes, given), func(r *Route) bool {
		return slices.ContainsFunc(given, func(g *Route) bool {
			return g.When.Implies(r.When) && (r.Group == "" || len(r.When) > 0)
		}) && compatible([]*Route{r}, given)
	})
}
