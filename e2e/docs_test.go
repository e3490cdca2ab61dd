package e2e_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/caddysluice/caddy-sluice/internal/testkit/caddytest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/logtest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

var (
	caddyfileBlock = regexp.MustCompile("(?s)```caddyfile\n(.*?)```")
	relativeLink   = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	notInAnchor    = regexp.MustCompile(`[^\w\n #-]`)
)

func pages() []string {
	docs, _ := filepath.Glob("../docs/*.md")
	return append(docs, "../README.md", "../CHANGELOG.md")
}

func TestEveryCaddyfileInTheDocsLoadsWithoutAWarning(t *testing.T) {
	t.Parallel()
	certificates := redistest.StartTLS(t)
	env := []string{
		"REDIS_URL=redis://127.0.0.1:1", "REDIS_PASSWORD=secret", "APP=127.0.0.1:1",
		"REDIS_CA=" + certificates.CAFile, "REDIS_CERT=" + certificates.CertFile, "REDIS_KEY=" + certificates.KeyFile,
	}
	caddyfiles := map[string]string{}
	for _, path := range []string{"../Caddyfile.example", "../examples/billing.Caddyfile", "../examples/library.Caddyfile", "../examples/plans.Caddyfile", "../examples/llm.Caddyfile"} {
		caddyfiles[path] = readFile(t, path)
	}
	for _, page := range pages() {
		for i, block := range caddyfileBlock.FindAllStringSubmatch(readFile(t, page), -1) {
			caddyfiles[fmt.Sprint(page, ", block ", i+1)] = block[1]
		}
	}

	for name, caddyfile := range caddyfiles {
		path := filepath.Join(t.TempDir(), "Caddyfile")
		writeFile(t, path, caddytest.Prepare(caddyfile))
		if output, code := caddytest.Run(t, env, "validate", "--config", path); code != 0 || strings.Contains(output, `"fix"`) {
			t.Errorf("%s:\n%s", name, output)
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range pages() {
		for _, link := range relativeLink.FindAllStringSubmatch(readFile(t, page), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" {
				headings := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(readFile(t, target)), ""), " ", "-")
				if !strings.Contains(headings, "#-"+anchor+"\n") {
					t.Errorf("%s: %s has no heading %s", page, target, anchor)
				}
			}
		}
	}
}

var consoleBlock = regexp.MustCompile("(?s)```console\n\\$ caddy (.*?)\n(.*?)```")

func TestChoosingLimitsShowsRealOutput(t *testing.T) {
	t.Parallel()
	blocks := consoleBlock.FindAllStringSubmatch(readFile(t, "../docs/choosing-limits.md"), -1)
	for _, block := range blocks {
		if output, _ := caddytest.Run(t, nil, strings.Fields(strings.ReplaceAll(block[1], "examples/", "../examples/"))...); output != block[2] {
			t.Errorf("caddy %s prints\n%s", block[1], output)
		}
	}
	if len(blocks) != 2 {
		t.Errorf("%d commands", len(blocks))
	}
}

func TestTheExampleLogIsTheGeneratedOne(t *testing.T) {
	t.Parallel()
	const path = "../examples/access.log.gz"
	want := shopLog(t, logtest.Options{Lines: 6000, VisitsAMinute: 5, Clients: 900})
	if *configUpdate {
		writeFile(t, path, gzipped(want))
	}
	archive, err := gzip.NewReader(strings.NewReader(readFile(t, path)))
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := io.ReadAll(archive); string(got) != want {
		t.Errorf("it differs: run go test ./e2e -run %s -update-config", t.Name())
	}
}
