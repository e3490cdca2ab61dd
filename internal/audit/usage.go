package audit

import (
	"fmt"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

func usagePlace(handler *config.HandlerOptions, around routecheck.Place) routecheck.Place {
	return around.When(routecheck.ConditionOf(handler.MatchRaw)).When(routecheck.ConditionOf(handler.UsageRaw))
}

func checkUsageMatchers(handler *config.HandlerOptions, around routecheck.Place, w *Warnings) {
	if len(handler.UsageRaw) > 0 && usagePlace(handler, around).Impossible() {
		w.Warn("", "no request can meet both the matchers of usage and those around it", "give usage a path that rate_limit itself matches")
	}
}

// checkUsage keeps a caller from reading another's usage. A request for it need not match
// the zone, and so may have missed the authentication that the zone's own requests pass.
func (a auditor) checkUsage() error {
	place := usagePlace(a.limit.options, a.around)
	if len(a.limit.options.UsageRaw) == 0 || !a.zone.ShowsUsage() || place.Impossible() {
		return nil
	}
	for _, t := range a.zone.Keys.Templates {
		for _, p := range t.Placeholders {
			header, isHeader := strings.CutPrefix(p.Name, key.HeaderPrefix)
			if isHeader && a.place.AlwaysAfter(sets(header)) && !place.AlwaysAfter(sets(header)) {
				return fmt.Errorf("nothing overwrites the header %s on its requests, so a client could read another's usage: let forward_auth match them too", header)
			}
		}
	}
	return nil
}
