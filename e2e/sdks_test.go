//go:build sdks

package e2e_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/llmtest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// An sdkResult is what testdata/sdks/client.js prints.
type sdkResult struct {
	Statuses                   []int
	Text, Error, Type, Message string
	SawUsage                   bool
}

func runSDK(t *testing.T, api string, node *site, model string) (result sdkResult) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client := exec.CommandContext(ctx, "node", "testdata/sdks/client.js", api, node.URL, api, model)
	client.Env, client.Stderr = []string{"PATH=" + os.Getenv("PATH")}, t.Output() // no proxy or key of the user's
	output, err := client.Output()
	if err != nil || json.Unmarshal(output, &result) != nil {
		t.Errorf("%v: %s", err, output)
	}
	return result
}

// Each API's name is also its caller's.
func TestSDKs(t *testing.T) {
	for _, api := range []string{"openai", "responses", "anthropic"} {
		t.Run(api, func(t *testing.T) {
			_, app := startModel(t)
			env := []string{app, "REDIS_URL=" + redistest.Start(t).URL(), stillClock}
			f := &fleet{nodes: []*site{start(t, example(t, "llm.Caddyfile"), env...), start(t, example(t, "llm.Caddyfile"), env...)}}
			streams := func(got sdkResult, statuses ...int) {
				t.Helper()
				if got.Text != strings.Repeat(llmtest.Word, 5) || got.SawUsage || !slices.Equal(slices.Compact(got.Statuses), statuses) {
					t.Fatalf("%+v, want the answer after %v", got, statuses)
				}
			}

			streams(runSDK(t, api, f.next(), "small-1"), 200)
			streams(runSDK(t, api, f.next(), "large-1"), 200)
			f.next().uses(50, "tokens", api)
			f.next().send(get("/usage", "X-Api-Key: "+api)).says(`"used":0.00015,`)

			f.next().send(ask("chat", "small-1", 5, "X-Api-Key: "+api, "Mock-Input: 102000")).is(200)
			node, retried := f.next(), make(chan sdkResult, 1)
			go func() { retried <- runSDK(t, api, node, "small-1") }()
			node.AwaitLog("rate limit exceeded")
			f.advance(2 * time.Second)
			streams(<-retried, 429, 200)

			f.makes(1, "override", "budget", api, "--events", "0.01")
			got := runSDK(t, api, f.next(), "small-1")
			if !slices.Equal(got.Statuses, []int{429}) || got.Error != "RateLimitError" || got.Type != "rate_limit_error" || !strings.Contains(got.Message, "try again in 743h") {
				t.Errorf("on a spent month: %+v", got)
			}
		})
	}
}
