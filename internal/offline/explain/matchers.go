package explain

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/terminal"
)

// describe writes matchers about as a Caddyfile has them. It leaves out the values of headers, which may be secrets.
func describe(sets caddyhttp.RawMatcherSets) string {
	var alternatives []string
	for _, set := range sets {
		var parts []string
		for _, name := range slices.Sorted(maps.Keys(set)) {
			parts = append(parts, strings.TrimSpace(name+" "+describeSettings(name, set[name])))
		}
		alternatives = append(alternatives, strings.Join(parts, " and "))
	}
	return terminal.Cut(key.ShortForm(strings.Join(alternatives, ", or ")), 200)
}

func describeSettings(matcher string, settings json.RawMessage) string {
	var negated caddyhttp.RawMatcherSets
	var list []string
	var named struct {
		Ranges        []string
		Pattern, Expr string
	}
	var byName map[string]json.RawMessage
	switch {
	case matcher == "not" && json.Unmarshal(settings, &negated) == nil:
		return "(" + describe(negated) + ")"
	case json.Unmarshal(settings, &list) == nil:
		return strings.Join(list, " ")
	case json.Unmarshal(settings, &named) == nil && len(named.Ranges)+len(named.Pattern+named.Expr) > 0:
		return strings.Join(named.Ranges, " ") + named.Pattern + named.Expr
	case json.Unmarshal(settings, &byName) == nil:
		return strings.Join(slices.Sorted(maps.Keys(byName)), " ")
	}
	return strings.Trim(string(settings), `"`)
}
