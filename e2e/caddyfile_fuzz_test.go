package e2e_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	sluice "github.com/caddysluice/caddy-sluice"
	"github.com/caddysluice/caddy-sluice/internal/policy"
)

// configDirective finds what follows our name, in a site or in the global options.
var configDirective = regexp.MustCompile(`(?m)^\trate_limit\w*( .*\{\n(?s:.*?)^\t\}| .*)$`)

// FuzzCaddyfile only adapts and compiles, so that no input opens a file or a socket.
func FuzzCaddyfile(f *testing.F) {
	paths, _ := filepath.Glob("testdata/config/*/*.txt")
	var seeds []string
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		for _, found := range configDirective.FindAllSubmatch(text, -1) {
			seeds = append(seeds, string(found[1]))
		}
	}
	if len(seeds) == 0 {
		f.Fatal("no seeds in testdata/config")
	}
	for _, seed := range slices.Compact(slices.Sorted(slices.Values(seeds))) {
		f.Add(seed)
	}

	f.Fuzz(func(t *testing.T, text string) {
		for _, opening := range []string{"{", ":8080 {"} {
			if input := []byte(opening + "\nrate_limit " + text + "\n}\n"); configIsOneDirective(input) {
				configCheckAdapted(t, input)
			}
		}
	})
}

// configIsOneDirective turns away input that would read a file or a variable, or
// that closes our block and goes on to another directive.
func configIsOneDirective(input []byte) bool {
	tokens, err := caddyfile.Tokenize(input, "Caddyfile")
	imports := func(token caddyfile.Token) bool { return strings.Contains(token.Text, "import") }
	if err != nil || bytes.Contains(input, []byte("{$")) || slices.ContainsFunc(tokens, imports) {
		return false
	}
	blocks, err := caddyfile.Parse("Caddyfile", input)
	return err == nil && len(blocks) == 1 && len(blocks[0].Segments) == 1
}

func configCheckAdapted(t *testing.T, input []byte) {
	adapted, _, err := caddyconfig.GetAdapter("caddyfile").Adapt(input, nil)
	if err != nil {
		return
	}
	var config struct {
		Apps struct {
			App  *sluice.App   `json:"rate_limit"`
			HTTP caddyhttp.App `json:"http"`
		}
	}
	if err := json.Unmarshal(adapted, &config); err != nil {
		t.Fatalf("%s: %v", adapted, err)
	}
	if app := config.Apps.App; app != nil {
		if err := app.Validate(); err != nil {
			t.Fatalf("%s: %v", adapted, err)
		}
		return
	}

	raw := config.Apps.HTTP.Servers["srv0"].Routes[0].HandlersRaw[0]
	h := new(sluice.Handler)
	if err := json.Unmarshal(raw, h); err != nil {
		t.Fatalf("%s: %v", raw, err)
	}
	if _, err := policy.Compile(&h.HandlerOptions); err != nil {
		t.Fatalf("%s: %v", raw, err)
	}
	if again := caddyconfig.JSONModuleObject(h, "handler", "rate_limit", nil); !bytes.Equal(again, raw) {
		t.Fatalf("%s came back as %s", raw, again)
	}
}
