package routecheck

import (
	"slices"
	"testing"
)

func on(condition string) *Route { return &Route{When: when(condition)} }

// otherwise makes the route that takes what rival leaves.
func otherwise(rival *Route) *Route { return &Route{Rivals: []*Route{rival}} }

func auth(routes ...*Route) Step    { return Step{Routes: routes, Authenticates: true} }
func respond(routes ...*Route) Step { return Step{Routes: routes, Responds: true} }
func rewrite(routes ...*Route) Step { return Step{Routes: routes, Rewrites: true} }
func limit(routes ...*Route) Step   { return Step{Routes: routes, Plugin: true} }

func authenticates(s Step) bool { return s.Authenticates }

func placeOfLimit(c Chain) Place {
	return c.At(slices.IndexFunc(c, func(s Step) bool { return s.Plugin }))
}

func TestOrder(t *testing.T) {
	type verdict struct{ tooEarly, mayBeAfter, alwaysAfter bool }
	early, never, sometimes, always := verdict{tooEarly: true}, verdict{}, verdict{mayBeAfter: true}, verdict{false, true, true}
	api, public, token := on("/api/*"), on("/public/* /health"), on(hasToken)
	site := &Route{When: when(`[{"host": ["a.example"]}]`), Terminal: true}

	for name, c := range map[string]struct {
		chain Chain
		want  verdict
	}{
		"before":                   {Chain{limit(), auth()}, early},
		"before, on some paths":    {Chain{limit(), auth(api)}, early},
		"after":                    {Chain{auth(), limit()}, always},
		"between two":              {Chain{auth(), limit(), auth(api)}, always},
		"after one for others":     {Chain{auth(public), limit(), auth(api)}, verdict{true, true, false}},
		"after, on some paths":     {Chain{auth(api), limit()}, sometimes},
		"after, on all its paths":  {Chain{auth(api), limit(on("/api/v1/*"))}, always},
		"after one for each path":  {Chain{auth(on("/a")), auth(on("/b")), limit(on("/a /b"))}, always},
		"matchers of two routes":   {Chain{auth(on(postLogin)), limit(on(post), on("/login"))}, always},
		"on other paths":           {Chain{auth(public), limit(api), auth(public)}, never},
		"before a rival":           {Chain{limit(token), auth(otherwise(token))}, never},
		"after a rival":            {Chain{auth(token), limit(otherwise(token))}, never},
		"in what a rival leaves":   {Chain{auth(on(notPublic)), limit(otherwise(public))}, always},
		"after a fallback route":   {Chain{auth(otherwise(public)), limit()}, sometimes},
		"in what a response left":  {Chain{respond(public), auth(otherwise(public)), limit()}, always},
		"a response in between":    {Chain{limit(api), respond(api), auth()}, never},
		"a response to others":     {Chain{limit(), respond(public), auth()}, early},
		"before another site":      {Chain{limit(site), auth()}, never},
		"after another site":       {Chain{auth(site), limit()}, never},
		"after a rewrite":          {Chain{auth(on("/api/*")), rewrite(api), limit(api, on("/search"))}, always},
		"a second after a rewrite": {Chain{auth(on("/api/*")), limit(), rewrite(api), auth(api, on("/admin"))}, sometimes},
	} {
		p := placeOfLimit(c.chain)
		got := verdict{p.ComesTooEarly(authenticates, authenticates), p.MayBeAfter(authenticates), p.AlwaysAfter(authenticates)}
		if got != c.want {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}

func TestUnlessLeavesRequestsOut(t *testing.T) {
	exempt := when("/public/* /health")
	if !placeOfLimit(Chain{auth(on(notPublic)), limit()}).Unless(exempt).AlwaysAfter(authenticates) {
		t.Error("all requests but the exempt ones are authenticated")
	}
	if placeOfLimit(Chain{limit(), auth(on("/public/a"))}).Unless(exempt).ComesTooEarly(authenticates, authenticates) {
		t.Error("only exempt requests are authenticated later")
	}
}

func TestSees(t *testing.T) {
	for _, c := range []struct {
		when, unless, request string
		want                  bool
	}{
		{"", "", "", true},
		{"", "", byProgram, true},
		{"/api/*", "", "/api/export", true},
		{"/login", "", "/export", false},
		{"/login", "", hasToken, true},
		{"", "/export*", "/export", false},
		{"", "/health", "/export", true},
		{"/a /b", `[{"path": ["/a"]}, {"path": ["/b"]}]`, "", false},
		{"/a /b", "/a", "", true},
		{byProgram, "", "/export", false},
		{"", byProgram, "/export", false},
		{hasToken, "", `[{"query": {"a": ["1"]}}]`, false},
	} {
		if Anywhere().When(when(c.when)).Unless(when(c.unless)).Sees(when(c.request)) != c.want {
			t.Errorf("%+v: got the opposite", c)
		}
	}
}

func TestSetsTakesPatternsInAnyCase(t *testing.T) {
	step := Step{Overwrites: []string{"x-role", "Remote-*"}}
	for header, want := range map[string]bool{"X-Role": true, "remote-user": true, "X-Roles": false} {
		if step.Sets(header) != want {
			t.Errorf("%s: want %v", header, want)
		}
	}
}
