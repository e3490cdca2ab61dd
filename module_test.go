package sluice

import (
	"regexp"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// An orphan is a directive whose deprecated anchor Caddy has dropped.
func init() {
	httpcaddyfile.RegisterHandlerDirective("orphan", func(httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
		return new(caddyhttp.StaticError), nil
	})
	orderBefore("orphan", "dropped", "basic_auth")
}

func TestDirectivesComeBeforeAndAfterAuthentication(t *testing.T) {
	adapted, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(
		":80\nrate_limit_after_auth z 1 1s\nbasic_auth\norphan\nbasicauth\nrate_limit z 1 1s\nrewrite * /x"), nil)
	if err != nil {
		t.Fatal(err)
	}
	var handlers []string
	for _, found := range regexp.MustCompile(`"handler":"(\w+)"`).FindAllSubmatch(adapted, -1) {
		handlers = append(handlers, string(found[1]))
	}
	if got, want := strings.Join(handlers, " "), "rewrite rate_limit authentication error authentication rate_limit"; got != want {
		t.Errorf("the order is %s, want %s", got, want)
	}
}

func TestModulesUnmarshalAndValidateByThemselves(t *testing.T) {
	for id, tt := range map[string]struct{ caddyfile, json, broken string }{
		"http.handlers.rate_limit": {
			"rate_limit /api z 5 1s",
			`{"rate_limits":{"z":{"key":"{http.vars.client_ip}","max_events":5,"window":1000000000}},"match":[{"path":["/api"]}]}`,
			`{"rate_limits":{"z":{"key":"static","max_events":-1,"window":"1s"}}}`,
		},
		"rate_limit": {"rate_limit {\nmax_keys 5\n}", `{"max_keys":5}`, `{"max_keys":-1}`},
	} {
		d := caddyfile.NewTestDispenser(tt.caddyfile)
		d.Next()
		module, err := caddyfile.UnmarshalModule(d, id)
		if got := string(caddyconfig.JSON(module, nil)); err != nil || got != tt.json {
			t.Fatalf("%s is %s, %v", id, got, err)
		}
		if err := module.(caddy.Validator).Validate(); err != nil {
			t.Errorf("%s: %v", id, err)
		}
		if err := caddy.StrictUnmarshalJSON([]byte(tt.broken), module); err != nil || module.(caddy.Validator).Validate() == nil {
			t.Errorf("%s is valid, or %v", tt.broken, err)
		}
	}
}
