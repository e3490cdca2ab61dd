package admin

import (
	"testing"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
)

func TestStatusWritesEachKindOfLimit(t *testing.T) {
	for want, zone := range map[string]zoneReport{
		"20/1.001s":         {Events: "20", Window: 1.001},
		"20/2d":             {Events: "20", Window: 48 * 3600},
		"20/1m":             {Events: "20", Window: 60, Burst: "20"},
		"20/1m, burst 5":    {Events: "20", Window: 60, Burst: "5"},
		"3 at once":         {Events: "3"},
		"900 tokens/1h":     {Events: "900", Window: 3600, Unit: config.Tokens},
		"2s/1h":             {Events: "2000", Window: 3600, Unit: config.Milliseconds},
		"49.99/month (UTC)": {Events: "49.99", Window: 30 * 24 * 3600, Unit: config.Money, Calendar: algorithms.Month, TimeZone: "UTC"},
	} {
		if got := zone.limit(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
