package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

type keyState struct {
	Limit, Used, Remaining, Reset int
	Banned                        bool
	Store                         string
}

func (s *site) admin(method, path, body string) reply {
	s.t.Helper()
	r, _ := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.Admin+path, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	return s.do(r)
}

func (s *site) inspect(zone string, values ...string) (state keyState) {
	s.t.Helper()
	list, _ := json.Marshal(values)
	answer := s.admin("POST", "/rate_limit/inspect", fmt.Sprintf(`{"zone":%q,"values":%s}`, zone, list)).is(200)
	if err := json.Unmarshal([]byte(answer.body), &state); err != nil {
		s.t.Fatal(err)
	}
	return state
}

// command runs caddy rate-limit, and wants this exit code and each text in its output.
func (s *site) command(args []string, wantCode int, texts ...string) {
	s.t.Helper()
	output, code := s.Command(append([]string{"rate-limit"}, args...)...)
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), text) || code != wantCode {
			s.t.Errorf("%q: exit code %d, want %d and %q in:\n%s", args, code, wantCode, text, output)
		}
	}
}

func TestInspectTakesValuesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	s := start(t, config("", limited("login", "key {body.email}", "events 2", "window 1h", "ban 2h")+
		limited("pair", `key "{host} {client_ip}"`, "events 5", "window 1h")+
		limited("api", "key {header.X-User}", "events 5", "window 1h", "role {header.X-Role} {\nadmin 50\n}")))
	s.admits(postForm("/login", "email=ann@example.com"), 3, 2)
	s.admits(get("/pair", "Host: a.example", from("2001:db8::1")), 2, 2)
	s.admits(get("/api", "X-User: 42"), 3, 3)
	s.admits(get("/api", from("192.0.2.1")), 1, 1)

	for used, queries := range map[int][][]string{
		0: {{"login", "bob@example.com"}},
		1: {{"api", "192.0.2.1"}, {"API", "::ffff:192.0.2.1"}, {"api", "192.0.2.1:5000"}},
		2: {{"login", " Ann@Example.com\r\n"}, {"pair", "A.example", "2001:DB8::7"}, {"pair", "a.example 2001:db8::/64"}},
		3: {{"api", "42"}, {"api", "42"}},
	} {
		for _, query := range queries {
			if got := s.inspect(query[0], query[1:]...).Used; got != used {
				t.Errorf("%q: %d used, want %d", query, got, used)
			}
		}
	}

	s.command([]string{"inspect", "login", "ann@example.com"}, 0, "limit 2 used 2 remaining 0", "banned for ", "store memory")
	s.command([]string{"inspect", "api", "42", "--role", "Admin", "--json", "--address", s.Admin}, 0,
		`"limit":50,"used":3,"remaining":47,"reset":`, `"banned":false,"store":"memory"`)
	s.command([]string{"inspect", "api", "42", "--role", "king"}, 1, "its roles are: admin")
	s.command([]string{"inspect", "pair", "a.example"}, 1, "one for each placeholder")
	s.command([]string{"reset", "nope", "1"}, 1, `unknown zone "nope"; the zones are: api, login, pair`)
	s.command([]string{"status"}, 0, "store: memory", "login sliding_log 2/1h memory 1 2 0 1")

	s.admin("GET", "/rate_limit/reset", "").is(405)
	s.admin("POST", "/rate_limit/reset", `{"zone":"api","value":"42"}`).is(400).says("unknown field")
	s.admin("POST", "/rate_limit/reset", `{"zone":"`+strings.Repeat("x", 100_000)+`"}`).is(400).says("too large")
	if strings.Contains(s.Logs(), "ann@example.com") {
		t.Error("a value reached the log")
	}
	s.Reload("{$SITE}\n")
	s.command([]string{"status"}, 1, "has no rate limit")
}

func TestInspectAndResetSayWhatTheyDoNotKnow(t *testing.T) {
	t.Parallel()
	roles := "role {header.X-Role} {\n"
	for i := range 3000 {
		roles += fmt.Sprintf("plan%d 50\n", i)
	}
	s := start(t, config("", limited("api", "key {client_ip}", "events 2", "window 1h", roles+"}")+
		limited("net", "key {client_ip}", "ipv4_prefix 24", "events 2", "window 1h")))
	s.admits(get("/api", from("203.0.113.0"), "X-Role: plan7"), 5, 5)
	s.admits(get("/net", from("203.0.113.9")), 1, 1)

	s.command([]string{"inspect", "api", "203.0.113.0"}, 0, "used 5", "next request depends on the client's role, which is unknown")
	s.command([]string{"inspect", "api", "203.0.113.0", "--json"}, 0, `"role_unknown":true`)
	s.command([]string{"inspect", "api", "203.0.113.0", "--role", "plan7"}, 0, "next request would pass")
	if output, code := s.Command("rate-limit", "inspect", "api", "203.0.113.0", "--role", "king"); code != 1 || len(output) > 300 {
		t.Errorf("exit code %d, and %d bytes of error: %.400s", code, len(output), output)
	}

	s.command([]string{"reset", "api", "203.0.113.0/24"}, 1, "is a range of many keys")
	s.command([]string{"reset", "api", "203.0.113.1"}, 0, "nothing was stored for this key")
	s.command([]string{"reset", "net", "203.0.113.0/24"}, 0, "it had used 1 of 2")
	if used := s.inspect("api", "203.0.113.0").Used; used != 5 {
		t.Errorf("%d used after resets of other keys, want 5", used)
	}
}

func TestResetClearsEveryKeyThatAValueCharges(t *testing.T) {
	t.Parallel()
	s := start(t, config("", oncePerHour("body", "{body.email}")+oncePerHour("cookie", "{cookie.id}")+oncePerHour("path", "{path}")+
		oncePerHour("uri", "{uri}")+oncePerHour("query", "{query.id}")))
	for typed, c := range map[[2]string]call{
		{"body", "strauß"}: postJSON("/body", `{"email":"strauß"}`), {"cookie", "abc+"}: get("/cookie", "Cookie: id=abc+"),
		{"path", "/path/a%2Fb%5Cc%20;v=1"}: get("/path/a%2Fb%5Cc%20;v=1"), {"uri", "/uri?b=1&a=2"}: get("/uri?b=1&a=2"), {"query", "a+b"}: get("/query?id=a+b"),
	} {
		s.expect(c, 200, 429)
		s.command([]string{"reset", typed[0], typed[1]}, 0, "it had used 1 of 1")
		s.expect(c, 200)
	}
}

func TestInspectNamesDryRunsAndHolds(t *testing.T) {
	t.Parallel()
	s := start(t, config("", oncePerHour("trial", "static", "ban 1h", "dry_run")+oncePerHour("delayed", "static", "delay 5m")))
	s.admits(get("/trial"), 2, 2)
	s.admits(get("/delayed"), 1, 1)
	s.command([]string{"inspect", "trial"}, 0, "would pass, since the zone is a dry run; if enforced, it is refused")
	s.command([]string{"inspect", "delayed"}, 0, "would pass after a wait of 5m")
}

func TestResetOnOneNodeLetsTheClientInOnAnother(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	caddyfile := config(patientStore(redis.URL()), limited("api", "key {client_ip}", "events 2", "window 1h", "ban 1d"))
	one, other := start(t, caddyfile), start(t, caddyfile)
	one.admits(get("/api"), 3, 2)
	other.admits(get("/api"), 3, 0)

	one.command([]string{"reset", "api", "127.0.0.1"}, 0, "on all nodes: it had used 2 of 2 and was banned")
	one.send(get("/api")).is(200)
	await.Until(t, 5*time.Second, "the other node", func() bool { return other.send(get("/api")).status == 200 })
	one.command([]string{"status"}, 0, redis.Addr+" is up")

	redis.Kill()
	other.command([]string{"status", "--json"}, 0, `"type":"redis","up":false`)
	if state := other.inspect("api", "127.0.0.1"); state.Store != "fallback" || state.Used != 2 {
		t.Errorf("in the outage: %+v", state)
	}
	other.command([]string{"reset", "api", "127.0.0.1"}, 1, "could not reach Redis")
}

func TestLimitChangesThroughTheAdminAPI(t *testing.T) {
	t.Parallel()
	s := start(t, config("", "respond ok"))
	if err := s.LoadJSON(`{"admin": {"config": {"persist": false}}, "apps": {"http": {"servers": {"main": {
		"listen": ["127.0.0.1:{env.PORT}"], "automatic_https": {"disable": true},
		"routes": [{"handle": [{"handler": "rate_limit", "rate_limits": {
			"api": {"@id": "api", "key": "{http.vars.client_ip}", "max_events": 2, "window": "1h"}
		}}]}]}}}}}`); err != nil {
		t.Fatal(err)
	}
	s.admits(get("/"), 3, 2)
	s.admin("PATCH", "/id/api/max_events", "5").is(200)
	s.AwaitHandover()
	s.client.CloseIdleConnections()
	s.admits(get("/"), 5, 3)
	s.admin("PATCH", "/id/api/max_events", "-1").is(500).says("must be from 1 to")
	s.admits(get("/"), 1, 0)
}

func TestDryRunChangesNothing(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		s := start(t, config(store, `log
		rate_limit {
			zone trial {
				key {body.email}
				events 1
				window 1h
				delay 50m
				ban 1h
				dry_run
			}
			zone enforced {
				key static
				events 6
				window 1h
			}
		}
		reverse_proxy {$APP}`), startBackend(t, echo))
		for remaining := 5; remaining > 1; remaining-- {
			s.send(postForm("/", "email=a")).is(200).has("RateLimit-Limit: 6", fmt.Sprint("RateLimit-Remaining: ", remaining), "Retry-After:")
		}
		huge := strings.Repeat("x", 2<<20)
		if s.send(postJSON("/", "{broken")).is(200).body != "{broken" || s.send(postJSON("/", huge)).is(200).body != huge {
			t.Error("the backend got another body")
		}
		s.send(postForm("/", "email=b")).is(429)

		for outcome, want := range map[string]float64{"allowed": 1, "dry_run_delayed": 1, "dry_run_refused": 4, "refused": 0} {
			if got := s.metric(decisions("trial", outcome)); got != want {
				t.Errorf("%s: %v, want %v", outcome, got, want)
			}
		}
		s.AwaitLog(`"msg":"rate limit would be exceeded (dry run)","zone":"trial"`)
		s.AwaitLog(`"rate_limit_dry_run_zone":"trial"`)
	})
}

func TestDryRunDoesNotReportRightPasswordsAsRefused(t *testing.T) {
	t.Parallel()
	backend, app := startHeldBackend(t)
	s := start(t, config("", limited("login", "key static", "events 1", "window 1h", "count_status 401", "dry_run")+"reverse_proxy {$APP}"), app)
	logins := s.sendLater(get("/login"), 12)
	backend.awaitArrivals(t, 12)
	backend.answers(12)
	logins.are(12, 200)
	if delayed, refused := s.metric(decisions("login", "dry_run_delayed")), s.metric(decisions("login", "dry_run_refused")); delayed != 11 || refused != 0 {
		t.Errorf("%v reported as delayed and %v as refused, want 11 and 0", delayed, refused)
	}
}

func TestKeysReachNoMetricLogOrRedis(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	caddyfile := config(patientStore(redis.URL()), limited("api", "key {header.Authorization}", "events 1", "window 1h")+
		styled("quiet", "disable_metrics", "key static", "events 1", "window 1h"))
	s := start(t, caddyfile)
	series := func() int { return strings.Count(s.Metrics(), "\ncaddy_rate_limit_") }
	before := series()
	for i := range 50 {
		s.expect(get("/api", fmt.Sprint("Authorization: Bearer sesame", i)), 200, 429)
	}
	s.expect(get("/quiet"), 200)

	everything := s.Metrics() + s.Logs()
	for _, key := range redis.Client().Keys(t.Context(), "*").Val() {
		everything += key + redis.Client().Get(t.Context(), key).Val()
	}
	if strings.Contains(everything, "sesame") || series() != before || strings.Contains(s.Metrics(), "quiet") {
		t.Errorf("a token leaked, or %d series became %d:\n%s", before, series(), everything)
	}

	s.Reload(caddyfile)
	s.expect(get("/api", "Authorization: Bearer sesame0"), 429)
	for name, want := range map[string]float64{
		decisions("api", "allowed"): 50, decisions("api", "refused"): 51, `keys{zone="api"}`: 50,
		`evictions_total{zone="api"}`: 0, "store_up": 1, "store_errors_total": 0, "waiting": 0,
	} {
		if got := s.metric(name); got != want {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	if trips := s.metric("store_duration_seconds_count"); trips < 100 {
		t.Errorf("%v round trips", trips)
	}
}
