package routecheck

import (
	"path"
	"slices"
	"strings"
)

// A Route is one of those that a request must enter to reach a handler.
type Route struct {
	When Condition
	// Rivals are the earlier routes of its group. A request that entered one skips it.
	Rivals []*Route
	// Nothing outside a Terminal route runs after it.
	Terminal bool
}

// A Step is one handler, and what it does that matters to a limiter.
type Step struct {
	Routes []*Route // outermost first
	// Authenticates is set if it supplies http.auth.user.*.
	Authenticates bool
	// Defines are the other placeholders that it supplies.
	Defines []string
	// Overwrites are patterns of the request headers that it sets or deletes.
	Overwrites []string
	// InResponseRoute is set if it acts on a proxy's answer, as the copy_headers of forward_auth does.
	InResponseRoute bool
	// Rewrites is set if later matchers may see another path or method.
	Rewrites bool
	// Strips is the prefix that it takes off the path, if any.
	Strips string
	// TurnsAway is set if it answers a wrong password itself.
	TurnsAway bool
	// AllowsOrigin is set if it gives the response a header for CORS.
	AllowsOrigin bool
	// Zones are those that it limits.
	Zones []string
	// Plugin is set if it is not Caddy's own, and so may supply any placeholder.
	Plugin bool
	// Responds is set if it never calls the next handler.
	Responds bool
	// Redirects is set if its response only points elsewhere.
	Redirects bool
	// Backend names the servers or files that it answers from, if any.
	Backend string
}

// Sets reports whether the step replaces a client's copy of header.
func (s Step) Sets(header string) bool {
	return slices.ContainsFunc(s.Overwrites, func(pattern string) bool {
		matches, _ := path.Match(strings.ToLower(pattern), strings.ToLower(header))
		return matches
	})
}

func (s Step) mayAnswer() bool { return s.Responds || s.Backend != "" || s.Plugin }

// A Chain is a server's handlers, in the order in which they may run.
type Chain []Step

// continues reports whether a request can get from step first to step last, as
// far as the routes' groups and the steps between the two decide that.
func (c Chain) continues(first int, from []*Route, last int, to []*Route) bool {
	if diverges(from, to) {
		return false
	}
	both := slices.Concat(from, to)
	return !slices.ContainsFunc(c[first+1:last], func(s Step) bool { return s.Responds && certain(s.Routes, both) })
}

// mayPrecede gives step first the benefit of the doubt: matchers on the two
// sides of a rewrite say nothing about each other.
func (c Chain) mayPrecede(first, last int, to []*Route) bool {
	rewrites := func(s Step) bool { return s.Rewrites && certain(s.Routes, to) }
	from := c[first].Routes
	return c.continues(first, from, last, to) && (!apart(from, to) || slices.ContainsFunc(c[first:last], rewrites))
}

// isOtherSite reports whether routes has a terminal one that own lacks.
func isOtherSite(routes, own []*Route) bool {
	return slices.ContainsFunc(routes, func(r *Route) bool { return r.Terminal && !slices.Contains(own, r) })
}

// diverges reports whether routes lead away from own, whatever their matchers are.
func diverges(routes, own []*Route) bool { return isOtherSite(routes, own) || rivals(routes, own) }

// only returns the routes of a that are not in b.
func only(a, b []*Route) []*Route {
	return slices.DeleteFunc(slices.Clone(a), func(r *Route) bool { return slices.Contains(b, r) })
}

func anyPair(a, b []*Route, test func(x, y *Route) bool) bool {
	a, b = only(a, b), only(b, a)
	return slices.ContainsFunc(a, func(x *Route) bool {
		return slices.ContainsFunc(b, func(y *Route) bool { return test(x, y) })
	})
}

// rivals reports whether a and b go through different routes of one group.
func rivals(a, b []*Route) bool {
	return anyPair(a, b, func(x, y *Route) bool { return slices.Contains(x.Rivals, y) || slices.Contains(y.Rivals, x) })
}

// apart reports whether no request matches both a and b.
func apart(a, b []*Route) bool {
	return anyPair(a, b, func(x, y *Route) bool { return x.When.Excludes(y.When) })
}

// certain reports whether a request that enters the given routes enters these too.
func certain(routes, given []*Route) bool {
	return !rivals(routes, given) && all(only(routes, given), func(r *Route) bool {
		if len(r.When) > 0 {
			return implied(r.When, given)
		}
		return all(r.Rivals, func(rival *Route) bool { return apart([]*Route{rival}, given) })
	})
}

// implied lets each matcher of when follow from another of the given routes.
func implied(when Condition, given []*Route) bool {
	byOne := func(c Condition) bool {
		return slices.ContainsFunc(given, func(g *Route) bool { return g.When.Implies(c) })
	}
	return byOne(when) || slices.ContainsFunc(when, func(s Set) bool { return all(s.matchers(), byOne) })
}
