package e2e_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// configPlugin stands for another author's handler, which may set any placeholder.
type configPlugin struct{}

func init() { caddy.RegisterModule(configPlugin{}) }

func (configPlugin) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.config_test_plugin", New: func() caddy.Module { return new(configPlugin) }}
}

func (configPlugin) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	return next.ServeHTTP(w, r)
}

func TestAuditFindsMistakes(t *testing.T) { configRunFiles(t, "routes", configOutcome) }

func TestAuditPassesCorrectConfigs(t *testing.T) {
	configRunFiles(t, "correct", func(t *testing.T, text string) string {
		outcome := configOutcome(t, text)
		if outcome != "ok\n" {
			t.Errorf("%s gives\n%s", text, outcome) // also when results are being rewritten
		}
		return outcome
	})
}

func TestAuditPassesTheExamples(t *testing.T) {
	t.Setenv("REDIS_URL", "memory")
	t.Setenv("APP", "127.0.0.1:1")
	for _, address := range []string{":8080", "http://a.example"} {
		t.Setenv("SITE", address)
		for _, path := range []string{"../Caddyfile.example", "../examples/billing.Caddyfile", "../examples/library.Caddyfile", "../examples/plans.Caddyfile"} {
			if outcome := configOutcome(t, readFile(t, path)); outcome != "ok\n" {
				t.Errorf("%s at %s: %s", path, address, outcome)
			}
		}
	}
}

func TestAuditFixGivesEachUserABucket(t *testing.T) {
	t.Parallel()
	// Both users have the password "demo".
	const hash = "$2a$08$CKZQvPgmnb83mp8lpiDcCO9Mrbr4UQU0ryjwdrTjHmhylm/bxKzjq"
	with := func(directive string) string {
		return config("", fmt.Sprintf(`basic_auth {
			ann %[1]s
			bob %[1]s
		}
		%s {
			zone user {
				key {http.auth.user.id}
				events 1
				window 1h
			}
		}
		respond ok`, hash, directive))
	}
	as := func(user string) call {
		return get("/", "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte(user+":demo")))
	}

	s := start(t, with("rate_limit_after_auth"))
	s.expect(as("ann"), 200, 429)
	if err := s.TryReload(with("rate_limit")); err == nil || !strings.Contains(err.Error(), "rate_limit_after_auth") {
		t.Fatalf("a reload with the limit before basic_auth gave %v", err)
	}
	s.expect(as("bob"), 200, 429)
}
