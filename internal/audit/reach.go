package audit

import (
	"errors"
	"net/http"
	"slices"

	"github.com/caddysluice/caddy-sluice/internal/request/reading"
	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// checkReach looks for requests that are meant for the zone and never get to it.
func (a auditor) checkReach() error {
	const moveUp = `put the limit before that, or inside its block, and remove any "order" line that moves the limit later`
	switch a.place.Reach() {
	case routecheck.Never:
		return errors.New("the limit never runs, since an earlier handler answers its requests: " + moveUp)
	case routecheck.NotAlways:
		a.warn("the limit does not run for the requests that a reverse_proxy in an earlier handle or route takes", moveUp)
	case routecheck.Redirected:
		a.warn("the limit never runs, since its requests are redirected first", "remove it, or put it in a route block before the redirect")
	}
	if a.around.PathHasWayRound(a.zone.Name) {
		a.warn("the path matcher of a route around the limit sees only the cleaned and rewritten path, so another spelling can reach the backend unlimited",
			`give the matcher to rate_limit itself ("match" in its JSON), and take rate_limit out of that route`)
	}
	a.checkGuard()
	a.checkCORS()
	return nil
}

// checkGuard looks for a limit on wrong passwords that sees only them, or none of them.
func (a auditor) checkGuard() {
	refusesLogin := func(r *routecheck.Route) bool {
		return r.When.Mentions("401") || a.hasAuthentication && r.When.Mentions("= 400")
	}
	inErrorRouteFor401 := a.limit.inErrorRoute && slices.ContainsFunc(a.limit.routes(), refusesLogin)
	if a.limit.after401 || inErrorRouteFor401 {
		a.warn("a limit in the route for a 401 runs only after a password has failed, so guessing goes on and the right one still passes",
			`move the limit before the authentication, and give its zone "count_status 401"`)
	}

	// A key from the body is for the backend's own login.
	guardsAuthentication := slices.Contains(a.zone.Options.CountStatus, http.StatusUnauthorized) && !a.zone.Keys.ReadsBody()
	if guardsAuthentication && a.place.AlwaysAfter(func(s routecheck.Step) bool { return s.TurnsAway }) {
		a.warn("the zone counts 401 but runs after the authentication, whose wrong passwords never reach it",
			"put it in rate_limit, in the same block as the authentication or further out; in a route block or JSON, put it first")
	}
}

func (a auditor) isImpossible() bool {
	ofHandler, ofZone := reading.Widen(a.limit.options.MatchRaw), reading.Widen(a.zone.Options.MatchRaw)
	return a.around.When(routecheck.ConditionOf(ofHandler)).When(routecheck.ConditionOf(ofZone)).Impossible()
}
