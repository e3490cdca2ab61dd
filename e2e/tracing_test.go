package e2e_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
)

func TestASpanHasTheGravestZone(t *testing.T) {
	t.Parallel()
	s := start(t, config("", "tracing\n"+limited("dry", "key static", "events 1", "window 1h", "dry_run")+
		limited("keyed", "key {body.email}", "events 1", "window 1h")+
		"rate_limit {\nexempt path /exempt\nzone wide {\nkey static\nevents 99\nwindow 1h\n}\nzone tight {\nmatch path /tight\nkey static\nevents 1\nwindow 1h\n}\n}"),
		"OTEL_TRACES_EXPORTER=console", "OTEL_BSP_SCHEDULE_DELAY=10")
	s.expect(get("/exempt"), 200)
	s.expect(get("/dry"), 200, 200)
	s.expect(get("/tight"), 200, 429)
	s.expect(postJSON("/keyed", "{"), 400)
	want := []string{"/dry allowed dry", "/dry dry_run_refused dry", "/exempt  ", "/keyed invalid keyed", "/tight allowed tight", "/tight refused tight"}

	var got []string
	await.Until(t, time.Minute, "the spans", func() bool {
		got = nil
		for line := range strings.Lines(s.Logs()) {
			var span struct {
				Attributes []struct {
					Key   string
					Value struct{ Value json.RawMessage }
				}
			}
			if json.Unmarshal([]byte(line), &span) != nil || span.Attributes == nil {
				continue
			}
			values := map[string]string{}
			for _, attribute := range span.Attributes {
				values[attribute.Key] = strings.Trim(string(attribute.Value.Value), `"`)
			}
			got = append(got, values["url.path"]+" "+values["rate_limit.outcome"]+" "+values["rate_limit.zone"])
		}
		return len(got) == len(want)
	})
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("spans %q, want %q", got, want)
	}
}
