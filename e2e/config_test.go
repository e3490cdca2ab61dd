package e2e_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"

	sluice "github.com/caddysluice/caddy-sluice"
)

// A file under testdata/config holds a config, a line of dashes, and what loading
// it gives. More pairs may follow, such as the config with its fix applied.
const configDivider = "----------\n"

var configUpdate = flag.Bool("update-config", false, "rewrite the results in testdata/config")

func TestConfigOptions(t *testing.T)  { configRunFiles(t, "options", configAdapted) }
func TestConfigMistakes(t *testing.T) { configRunFiles(t, "mistakes", configOutcome) }
func TestConfigJSON(t *testing.T)     { configRunFiles(t, "json", configOutcome) }

// configRunFiles is not parallel, since a load replaces the process's logger.
func configRunFiles(t *testing.T, dir string, result func(*testing.T, string) string) {
	t.Setenv("SLUICE_URL", "redis://:hunter2@127.0.0.1:1")
	t.Setenv("SLUICE_EMPTY", "")
	paths, _ := filepath.Glob(filepath.Join("testdata", "config", dir, "*.txt"))
	if len(paths) == 0 {
		t.Fatalf("no cases in %s", dir)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			parts := strings.Split(readFile(t, path), configDivider)
			for i := 0; i < len(parts); i += 2 {
				got := result(t, parts[i])
				if strings.Contains(got, "error: ") && strings.Contains(got, "hunter2") {
					t.Errorf("the error holds a password: %s", got)
				}
				if got != parts[i+1] && !*configUpdate {
					t.Errorf("%s gives\n%s\nwant\n%s", parts[i], got, parts[i+1])
				}
				parts[i+1] = got
			}
			if *configUpdate {
				writeFile(t, path, strings.Join(parts, configDivider))
			}
		})
	}
}

// configJSON takes a Caddyfile, a whole JSON config, or a JSON array of handlers.
func configJSON(text string) ([]byte, error) {
	switch {
	case !json.Valid([]byte(text)):
		adapted, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(text), nil)
		return adapted, err
	case text[0] == '[':
		return fmt.Appendf(nil, `{"apps": {"http": {"servers": {"test": {"listen": ["127.0.0.1:8080"], "routes": [{"handle": %s}]}}}}}`, text), nil
	default:
		return []byte(text), nil
	}
}

// configWrapping is what Caddy puts before our errors.
var configWrapping = regexp.MustCompile(`^.*(tokens for 'rate_limit\w*'|(provision|config:) (http\.handlers\.)?rate_limit): `)

// configOutcome validates a config, which opens no socket, and returns its
// error, or else its warnings, or else "ok".
func configOutcome(t *testing.T, text string) string {
	t.Helper()
	logFile := filepath.Join(t.TempDir(), "log")
	whole, err := configJSON(text)
	if err == nil {
		var config caddy.Config
		logging := fmt.Sprintf(`{"logging": {"logs": {"default": {"writer": {"output": "file", "filename": %q, "roll": false}}}}}`, logFile)
		if err := errors.Join(json.Unmarshal(whole, &config), json.Unmarshal([]byte(logging), &config)); err != nil {
			t.Fatal(err)
		}
		err = caddy.Validate(&config)
	}
	if err != nil {
		return "error: " + configWrapping.ReplaceAllString(err.Error(), "") + "\n"
	}

	var warnings string
	for line := range strings.Lines(readFile(t, logFile)) {
		var entry struct{ Level, Logger, Msg, Zone, Fix string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			t.Fatal(err)
		}
		if entry.Level != "info" && strings.Contains(entry.Logger, "rate_limit") {
			if entry.Zone != "" {
				entry.Msg = "zone " + entry.Zone + ": " + entry.Msg
			}
			warnings += "warning: " + entry.Msg + "\nfix: " + entry.Fix + "\n"
		}
	}
	return cmp.Or(warnings, "ok\n")
}

// configAdapted returns the app and the handlers of a Caddyfile that loads cleanly.
func configAdapted(t *testing.T, text string) string {
	t.Helper()
	if outcome := configOutcome(t, text); outcome != "ok\n" {
		t.Fatal(outcome)
	}
	whole, _ := configJSON(text)
	var out bytes.Buffer
	for _, module := range configModules(whole) {
		if err := json.Indent(&out, append(module, '\n'), "", "\t"); err != nil {
			t.Fatal(err)
		}
	}
	return out.String()
}

// configModules finds our app and handlers, however deep they are.
func configModules(value json.RawMessage) (found []json.RawMessage) {
	var items []json.RawMessage
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &items) != nil && json.Unmarshal(value, &fields) == nil {
		if string(fields["handler"]) == `"rate_limit"` {
			return []json.RawMessage{value}
		}
		if app := fields["rate_limit"]; app != nil {
			found = append(found, app)
		}
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			items = append(items, fields[name])
		}
	}
	for _, item := range items {
		found = append(found, configModules(item)...)
	}
	return found
}

// Whether a placeholder exists is found by asking Caddy about a made-up request,
// which must stand up to every one of them.
func TestConfigTakesCaddysPlaceholders(t *testing.T) {
	names := strings.Fields(`host hostport port method scheme uri path dir file query ?query %uri %path %query
		orig_method orig_uri orig_path orig_dir orig_file orig_query remote remote_host remote_port uuid client_ip
		labels.2 path.1 file.ext cookie.id header.X-Key query.q re.id.1 body.user.email upstream_hostport
		tls_cipher tls_version tls_client_fingerprint tls_client_issuer tls_client_serial tls_client_subject
		tls_client_certificate_pem tls_client_certificate_der_base64 env.HOME system.hostname time.now.year
		http.shutting_down http.time_until_shutdown http.vars.trusted_proxy`)
	for name := range strings.FieldsSeq(`proto body duration local local.host local.port remote.host/24,56 orig_uri.path.0
		tls.server_name tls.proto tls.resumed tls.client.public_key tls.client.public_key_sha256
		tls.client.san.dns_names tls.client.san.emails.0 tls.client.san.ips.1 tls.client.san.uris.0`) {
		names = append(names, "http.request."+name)
	}
	for _, name := range names {
		site := fmt.Sprintf(":8080\nrate_limit {\nzone z {\nkey {%s}\nevents 1\nwindow 1s\n}\n}", name)
		if got := configOutcome(t, site); got != "ok\n" {
			t.Errorf("{%s}: %s", name, got)
		}
	}
}

// Allocations stand in for time, which a busy machine would make a poor witness.
func TestConfigOfManyZonesTakesLinearWork(t *testing.T) {
	work := func(zones int) float64 {
		var costs, block strings.Builder
		for i := range zones {
			fmt.Fprintf(&costs, "/p%d 2\n", i)
			fmt.Fprintf(&block, "zone z%d {\nmatch path /p%[1]d\nkey {client_ip}\nevents 5\nwindow 1m\n}\n", i)
		}
		site := fmt.Sprintf(":8080 {\nrate_limit {\n%s}\nrate_limit_after_auth {\ncost {\n%s}\n%[1]s}\nrespond ok\n}", &block, &costs)
		return testing.AllocsPerRun(1, func() {
			if outcome := configOutcome(t, site); outcome != "ok\n" {
				t.Fatal(outcome)
			}
		})
	}
	if few, many := work(50), work(400); many > 10*few {
		t.Errorf("%v allocations for 50 zones, and %v for 400", few, many)
	}
}

func TestConfigReferenceSaysTheSameInJSON(t *testing.T) {
	t.Setenv("REDIS_URL", "memory")
	page := readFile(t, "../docs/configuration.md")
	decoded := func(language string) string {
		_, block, _ := strings.Cut(page, "```"+language+"\n")
		block, _, _ = strings.Cut(block, "```")
		if outcome := configOutcome(t, block); outcome != "ok\n" {
			t.Fatalf("%s: %s", language, outcome)
		}
		whole, _ := configJSON(block)
		var app sluice.App
		var handler sluice.Handler
		modules := configModules(whole)
		if err := errors.Join(json.Unmarshal(modules[0], &app), json.Unmarshal(modules[1], &handler)); err != nil {
			t.Fatal(err)
		}
		return string(caddyconfig.JSON(&app, nil)) + string(caddyconfig.JSON(&handler, nil))
	}
	if adapted, written := decoded("caddyfile"), decoded("json"); adapted != written {
		t.Errorf("the Caddyfile gives\n%s\nand the JSON\n%s", adapted, written)
	}
}
