package config

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
)

// parse reads the first directive of a Caddyfile's site.
func parse(t *testing.T, text string) (Source, error) {
	t.Helper()
	blocks, err := caddyfile.Parse("Caddyfile", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return ParseHandler(httpcaddyfile.Helper{Dispenser: caddyfile.NewDispenser(blocks[0].Segments[0])}, new(HandlerOptions))
}

func TestMisplacedOptionIsToldItsBlock(t *testing.T) {
	for option, want := range map[string]string{
		"Dry_Run": "inside a zone", "burst": "the block of algorithm", "cost": "outside any zone",
		"store": "belongs in the global", "prefix": "the block of store",
	} {
		if err := misplaced(option); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", option, err, want)
		}
	}
	if err := misplaced("evnets"); err != nil {
		t.Error(err)
	}
}

func TestFormatDuration(t *testing.T) {
	for d, want := range map[time.Duration][2]string{
		0: {"0s", "0"}, 1500 * time.Millisecond: {"1.5s", "1.5s"}, 10 * time.Minute: {"10m", "10m"}, 90 * time.Second: {"1m30s", "1m30s"},
		90 * time.Minute: {"1h30m", "1h30m"}, 25 * time.Hour: {"25h", "25h"}, 2 * day: {"48h", "2d"},
	} {
		if got := [2]string{FormatDuration(d, time.Hour), FormatDuration(d, day)}; got != want {
			t.Errorf("%v is %q, want %q", d, got, want)
		}
	}
}

// The tests below pin what we can only learn from the text of another package's error.

func TestCaddyShowsThatATokenIsImported(t *testing.T) {
	const zone = "zone z {\nkey static\nevents 1\nwindow 1s\n}\n"
	for costs, want := range map[string]bool{"cost 5": false, "import costs": true} {
		source, err := parse(t, "(costs) {\ncost 5\n}\n:80 {\nrate_limit {\n"+zone+costs+"\n}\n}")
		if err != nil || source.CostIsImported("z") != want {
			t.Errorf("%s: imported is not %v, or %v", costs, want, err)
		}
	}
}

func TestErrorOfCaddysMatcherNamesItsLineOnce(t *testing.T) {
	for _, matcher := range []string{"method {\nGET\n}", "no_such_matcher", "@undefined"} {
		_, err := parse(t, ":80 {\nrate_limit {\nexempt "+matcher+"\n}\n}")
		if err == nil || strings.Count(err.Error(), "Caddyfile:") != 1 {
			t.Errorf("%s: %v", matcher, err)
		}
	}
}

func TestUnknownJSONFieldIsReworded(t *testing.T) {
	err := json.Unmarshal([]byte(`{"rate_limits": {"z": {"events": 1}}}`), new(HandlerOptions))
	if want := `zone z: unknown field "events": in JSON it is "max_events"`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
