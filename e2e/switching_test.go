package e2e_test

import (
	"strings"
	"testing"

	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// The configs here use only the syntax of mholt/caddy-ratelimit.

func TestSwitchingConfigsLoad(t *testing.T) { configRunFiles(t, "switching", configOutcome) }

func TestSwitchingCaddyfileLimits(t *testing.T) {
	t.Parallel()
	s := start(t, `{
		order rate_limit before basicauth
	}
	(throttle) {
		rate_limit {
			zone {args[0]} {
				match {
					method POST
					path /orders
				}
				key {http.request.header.X-Address}
				window 1h
				events {args[1]}
				ipv4_prefix 24
			}
			zone everyone {
				key static
				window 1h
				events 5
			}
			jitter 0.5
			log_key
			disable_metrics
		}
	}
	{$SITE} {
		import throttle orders 2
		respond ok
		handle_errors {
			respond "stopped by {http.rate_limit.exceeded.name}"
		}
	}`)

	s.expect(get("POST /orders", "X-Address: 192.0.2.1"), 200, 200)
	refused := s.send(get("POST /orders", "X-Address: 192.0.2.99")).is(429)
	refused.says("stopped by orders")
	if wait := refused.number("Retry-After"); wait < 3500 || wait > 5400 {
		t.Errorf("Retry-After is %d, want an hour and up to half as much again", wait)
	}
	s.AwaitLog("192.0.2.0/24")

	s.admits(get("/"), 4, 3)
	s.send(get("/")).is(429).says("stopped by everyone")
	if strings.Contains(s.Metrics(), "caddy_rate_limit_") {
		t.Error("disable_metrics left metrics on")
	}
}

func TestSwitchingDistributedSharesThroughRedis(t *testing.T) {
	t.Parallel()
	caddyfile := config(patientStore(redistest.Start(t).URL()),
		styled("api", "distributed {\nread_interval 5s\n}\nsweep_interval 1m", "key static", "events 3", "window 1h"))
	one, other := start(t, caddyfile), start(t, caddyfile)
	one.admits(get("/api"), 2, 2)
	other.admits(get("/api"), 2, 1)
	one.AwaitLog("distributed has no effect")
	one.AwaitLog("sweep_interval has no effect")
}

func TestSwitchingJSONLimits(t *testing.T) {
	t.Parallel()
	s := start(t, "{$SITE}\nrespond ok")
	err := s.LoadJSON(`{"admin": {"config": {"persist": false}}, "apps": {"http": {"servers": {"shop": {
		"listen": ["127.0.0.1:{env.PORT}"],
		"automatic_https": {"disable": true},
		"routes": [{"handle": [
			{"handler": "rate_limit", "@id": "limits", "rate_limits": {"search": {
				"@id": "search",
				"match": [{"path": ["/search"]}],
				"key": "{http.request.remote.host}",
				"window": 3600000000000,
				"max_events": 2
			}}},
			{"handler": "static_response", "body": "ok"}
		]}]
	}}}}}`)
	if err != nil {
		t.Fatal(err)
	}
	s.send(get("/search")).is(200).has("RateLimit-Policy: 2;w=3600")
	s.expect(get("/search"), 200, 429)
	s.expect(get("/"), 200)
}

// The in-process tests rely on this, as does a reload that drops an order line.
func TestSwitchingOrderLineEndsWithItsCaddyfile(t *testing.T) {
	const site = ":8080 {\nbasic_auth\nrate_limit {\nzone user {\nkey {http.auth.user.id}\nevents 1\nwindow 1s\n}\n}\n}"
	if outcome := configOutcome(t, "{\norder rate_limit after basic_auth\n}\n"+site); outcome != "ok\n" {
		t.Fatal(outcome)
	}
	if outcome := configOutcome(t, site); !strings.Contains(outcome, "is read before the authentication") {
		t.Errorf("without the order line: %s", outcome)
	}
}
