package policy_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/testkit/requesttest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func provision(t *testing.T, text string) *policy.Policy {
	t.Helper()
	options := new(config.HandlerOptions)
	if err := json.Unmarshal([]byte(text), options); err != nil {
		t.Fatal(err)
	}
	written := string(caddyconfig.JSON(options, nil))
	p, err := policy.Compile(options)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := caddy.NewContext(caddy.Context{Context: t.Context()})
	t.Cleanup(cancel)
	if err := p.Provision(ctx, entry.NewList(new(storetest.Clock).Now, func() {}), nil); err != nil {
		t.Fatal(err)
	}
	// Caddy validates them after this, and the audit reads them.
	if after := string(caddyconfig.JSON(options, nil)); after != written {
		t.Errorf("the options became %s", after)
	}
	return p
}

// paid stands for earlier handlers that have reserved this much on every key.
type paid int64

func (p paid) Paid(store.Key) int64 { return int64(p) }

func (paid) WouldHaveStopped(string) bool { return false }

// owed lists checks as "zone cost/limit".
func owed(d *policy.Demand) string {
	if d == nil {
		return "nothing"
	}
	var checks []string
	for _, c := range d.Checks {
		checks = append(checks, fmt.Sprintf("%s %d/%d", c.Zone.Name, c.Cost, c.Limit.Events))
	}
	return strings.Join(checks, ", ")
}

func TestRequestInChecksOut(t *testing.T) {
	p := provision(t, `{
		"exempt": [{"path": ["/health"]}],
		"cost": {"default": 2, "rules": [{"path": "/export", "cost": 7}, {"path": "/free", "cost": 0}]},
		"rate_limits": {
			"api": {"key": "static", "max_events": 10, "window": "1m", "role": {
				"placeholder": "{http.request.header.X-Role}", "roles": {"Pro": {"events": 50}, "robot": {"unlimited": true}}}},
			"slots": {"match": [{"path": ["/export"]}], "key": "static", "max_events": 3, "algorithm": "concurrency"}
		}}`)
	for _, tt := range []struct {
		path, roles string
		paid        paid
		want        string
	}{
		{"/", "", 0, "api 2/10"},
		{"/export/", "guest PRO", 0, "api 7/50, slots 1/3"},
		{"/export", "pro,robot", 0, "slots 1/3"},
		{"/export", "", 2, "api 5/10"},
		{"/", "", 2, "nothing"},
		{"/free", "", 0, "nothing"},
		{"/health", "", 0, "nothing"},
	} {
		if got := owed(p.Identify(requesttest.New(tt.path, "", "X-Role: "+tt.roles), tt.paid)); got != tt.want {
			t.Errorf("%+v owes %s", tt, got)
		}
	}
}

func TestBodyIsReadOnlyWhenAsked(t *testing.T) {
	p := provision(t, `{"rate_limits": {
		"account": {"key": "{http.rate_limit.body.email}", "max_events": 5, "window": "1m"},
		"site": {"key": "static", "max_events": 100, "window": "1m"}}}`)
	for body, want := range map[string]string{`{"email":"ann"}`: "site 1/100, account 1/5", "{": "site 1/100"} {
		d := p.Identify(requesttest.New("/", body, "Content-Type: application/json"), paid(0))
		if got := owed(d); got != "site 1/100" || !d.EnforcesBody() {
			t.Errorf("before %s is read, it owes %s", body, got)
		}
		d.ReadBody()
		if got := owed(d); got != want || (d.Unreadable() != nil) != (body == "{") {
			t.Errorf("%s owes %s, and is unreadable for %v", body, got, d.Unreadable())
		}
	}
}

func TestMatcherThatFailsFailsTheRequestUnlessItsZoneIsADryRun(t *testing.T) {
	for _, dry := range []bool{false, true} {
		p := provision(t, fmt.Sprintf(`{"rate_limits": {
			"broken": {"match": [{"expression": "int({http.request.uri.path}) > 0"}], "key": "static", "max_events": 1, "window": "1m", "dry_run": %v},
			"site": {"key": "static", "max_events": 100, "window": "1m"}}}`, dry))
		if d := p.Identify(requesttest.New("/", ""), paid(0)); (d.Err == nil) != dry || dry && owed(d) != "site 1/100" {
			t.Errorf("dry run %v: it owes %q, with the error %v", dry, owed(d), d.Err)
		}
	}
}

func TestOneNameIsOneBudget(t *testing.T) {
	const first = `"key": "static", "max_events": 5, "window": "1m"`
	for second, same := range map[string]bool{
		`"key": "other", "max_events": 5, "window": "60s", "hide_headers": true`: true,
		`"key": "static", "max_events": 6, "window": "1m"`:                       false,
		first + `, "dry_run": true`:                                              false,
		first + `, "store": "memory"`:                                            false,
		first + `, "count_status": [401]`:                                        false,
	} {
		var zones policy.Registry
		add := func(options string) error {
			return zones.Add(provision(t, `{"rate_limits": {"z": {`+options+`}}}`).Zones[0], "above")
		}
		if err := add(first); err != nil {
			t.Fatal(err)
		}
		if err := add(second); (err == nil) != same || !same && !strings.Contains(err.Error(), "another limit above") {
			t.Errorf("%s: %v", second, err)
		}
	}
}
