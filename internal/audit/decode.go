package audit

import (
	"encoding/json"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// HandlersOf decodes without provisioning. What it cannot read, Caddy will report.
func HandlersOf(route caddyhttp.Route) []caddyhttp.MiddlewareHandler {
	handlers := slices.Clone(route.Handlers)
	for _, raw := range route.HandlersRaw {
		var named struct{ Handler string }
		_ = json.Unmarshal(raw, &named)
		info, err := caddy.GetModule("http.handlers." + named.Handler)
		if err != nil {
			continue
		}
		if handler, ok := info.New().(caddyhttp.MiddlewareHandler); ok && json.Unmarshal(raw, handler) == nil {
			handlers = append(handlers, handler)
		}
	}
	return handlers
}

// conditionOf turns matchers that are provisioned already back into their JSON.
func conditionOf(sets caddyhttp.MatcherSets) (condition routecheck.Condition) {
	for _, matchers := range sets {
		set := routecheck.Set{}
		for _, matcher := range matchers {
			if not, ok := matcher.(*caddyhttp.MatchNot); ok {
				set["not"] = caddyconfig.JSON(conditionOf(not.MatcherSets), nil)
			} else {
				set[caddy.GetModuleName(matcher)] = caddyconfig.JSON(matcher, nil)
			}
		}
		condition = append(condition, set)
	}
	return condition
}
