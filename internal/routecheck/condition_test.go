package routecheck

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// when reads a condition in Caddy's JSON, or a list of paths.
func when(text string) Condition {
	if text == "" {
		return nil
	}
	if text[0] != '[' {
		paths, _ := json.Marshal(strings.Fields(text))
		return Condition{{"path": paths}}
	}
	var c Condition
	if err := json.Unmarshal([]byte(text), &c); err != nil {
		panic(err)
	}
	return c
}

const (
	get       = `[{"method": ["GET"]}]`
	post      = `[{"method": ["POST"]}]`
	postLogin = `[{"method": ["POST"], "path": ["/login"]}]`
	notPublic = `[{"not": [{"path": ["/public/*", "/health"]}]}]`
	hasToken  = `[{"header": {"X-Token": ["*"]}}]`
	anonymous = `[{"not": [{"header": {"X-Token": ["*"]}}]}]`
	byProgram = `[{"expression": "path('/a')"}]`
)

func TestExcludes(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{"", "", false},
		{"", "/a", false},
		{"/a", "/b", true},
		{"/a", "/A", false},
		{"/a /b", "/b /c", false},
		{"/a/*", "/b/*", true},
		{"/a/*", "/a/b/*", false},
		{"/a/*", "/a", true},
		{"/a*", "/a", false},
		{"*.css", "*.pdf", true},
		{"*.pdf", "/files/*", false},
		{"*export*", "/login", true},
		{"*export*", "/api/export/1", false},
		{"/a/*/x", "/a/*/y", true},
		{"/{vars.x}", "/a", false},
		{"/a%2Fb", "/a/b", false},
		{get, postLogin, true},
		{post, "/login", false},
		{`[{"host": ["*.example"]}]`, `[{"host": ["a.example"]}]`, false},
		{`[{"host": ["*.example"]}]`, `[{"host": ["a.test"]}]`, true},
		{notPublic, "/public/a /health", true},
		{notPublic, "/public/a /api", false},
		{hasToken, anonymous, true},
		{byProgram, "/b", false},
		{`[{"path": 5}]`, "/b", false},
	} {
		if a, b := when(c.a), when(c.b); a.Excludes(b) != c.want || b.Excludes(a) != c.want {
			t.Errorf("%s excludes %s: want %v both ways", c.a, c.b, c.want)
		}
	}
}

func TestImplies(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{"/a", "", true},
		{"", "/a", false},
		{"/a/b", "/a/*", true},
		{"/a/*", "/a/b", false},
		{"/a/b/*", "/a/*", true},
		{"/a/b.pdf", "*.pdf", true},
		{"/a/b/c/x", "/a/*/x", false},
		{"/a /b", `[{"path": ["/a"]}, {"path": ["/b"]}]`, true},
		{"/a /b", "/a", false},
		{postLogin, post, true},
		{post, postLogin, false},
		{"/api/*", notPublic, true},
		{"/p*", notPublic, false},
		{`[{"not": [{"path": ["/public/*"]}, {"path": ["/health"]}]}]`, notPublic, true},
		{`[{"not": [{"path": ["/health"]}]}]`, notPublic, false},
		{hasToken, `[{"header":{"X-Token":["*"]}}]`, true},
		{byProgram, byProgram, true},
		{byProgram, "/a", false},
	} {
		if when(c.a).Implies(when(c.b)) != c.want {
			t.Errorf("%s implies %s: want %v", c.a, c.b, c.want)
		}
	}
}

func TestWhatAConditionReads(t *testing.T) {
	c := when(`[{"header": {"A": ["1"]}, "not": [{"header_regexp": {"B": {"pattern": "{user}"}}}]}]`)
	if got := slices.Sorted(slices.Values(c.Headers())); !slices.Equal(got, []string{"A", "B"}) {
		t.Errorf("headers %v, want A and B", got)
	}
	if !c.Mentions("{user}") || c.Mentions("{role}") {
		t.Error("want a mention of {user} and none of {role}")
	}
}
