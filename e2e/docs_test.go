package e2e_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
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

// startRecipe runs the Caddyfile under a heading, with this machine as its proxy.
func startRecipe(t *testing.T, heading, global string, backend http.HandlerFunc, env ...string) *site {
	_, section, _ := strings.Cut(readFile(t, "../docs/recipes.md")+readFile(t, "../docs/meters.md"), "## "+heading+"\n")
	caddyfile := strings.NewReplacer(
		"http://example.com {", "{$SITE} {", "example.com {", "{$SITE} {", "localhost:3000", "{$APP}", "10.0.0.0/24", "127.0.0.1",
		"localhost:11434", "{$APP}", "/srv/mirror", "{$ROOT}",
	).Replace(caddyfileBlock.FindStringSubmatch(section)[1])
	return start(t, global+withoutKeepAlive.Replace(caddyfile), append(env, startBackend(t, backend))...)
}

func TestLoginRecipe(t *testing.T) {
	t.Parallel()
	s := startRecipe(t, "A login form", "{\nservers {\ntrusted_proxies static 127.0.0.1\n}\n}\n", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("password") != "right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	attempt := func(password, ip string) call {
		return postForm("/login.json", "email=ann@example.com&password="+password, from(ip))
	}
	// The windows are an hour long, so this is all that these addresses get in one.
	guesses := func(n int, ip func(i int) string) int {
		return atOnce(n, func(i int) reply { return s.send(attempt("guess", ip(i))) })[401]
	}
	for name, tt := range map[string]struct {
		ip         func(i int) string
		sent, want int
	}{
		"two addresses":       {func(i int) string { return fmt.Sprint("192.0.2.", i%2) }, 40, 24},
		"ten /64s of one /56": {func(i int) string { return fmt.Sprintf("2001:db8:1:%x::1", i%10) }, 40, 12},
		"the /56s of one /48": {func(i int) string { return fmt.Sprintf("2001:db8:2:%x00::1", i+1) }, 60, 36},
	} {
		if got := guesses(tt.sent, tt.ip); got != tt.want {
			t.Errorf("%s got %d guesses, want %d", name, got, tt.want)
		}
	}
	s.admits(attempt("right", "203.0.113.1"), 61, 60)

	if got := guesses(200, func(i int) string { return fmt.Sprint("198.51.100.", i) }); got != 240-24-12-36 {
		t.Errorf("many addresses got %d more guesses, want 240 in all", got)
	}
	for _, path := range []string{"/login", "/login/", "/LOGIN.xml", "/login;x"} {
		s.send(postForm(path, "email=ann@example.com&password=right", from("203.0.113.2"))).is(429)
	}
}

func TestBasicAuthRecipe(t *testing.T) {
	t.Parallel()
	s := startRecipe(t, "basic_auth", "", echo)
	s.admits(get("/", login("ann", "right")), 101, 100)
	for range 10 {
		s.expect(get("/"), 401)
		s.expect(get("/", login("ann", "wrong")), 401)
	}
	s.send(get("/", login("ann", "wrong"))).is(429).has("Retry-After: 3600")
}

func TestRolesRecipe(t *testing.T) {
	t.Parallel()
	s := startRecipe(t, "Roles from forward_auth", "", authService)
	s.send(get("/api/", "Session: X-User=ann", "X-Role: internal")).has("RateLimit-Limit: 60")
	s.send(get("/api/", "Session: X-User=ann X-Role=pro")).has("RateLimit-Limit: 600", "RateLimit-Remaining: 598")
	s.send(get("/api/", "Session: X-User=cron X-Role=internal")).is(200).has("RateLimit-Limit:")
}

func TestProxyRecipes(t *testing.T) {
	t.Parallel()
	for heading, headers := range map[string]func(forged, client string) []string{
		"Behind a load balancer": func(forged, client string) []string {
			return []string{from(forged + ", " + client), "CF-Connecting-IP: " + forged}
		},
		"Behind Cloudflare": func(forged, client string) []string {
			return append([]string{from(forged)}, viaCloudflare(client)...)
		},
		"Behind a Cloudflare Tunnel": func(forged, client string) []string {
			return []string{from(forged + ", " + client), "CF-Connecting-IP: " + client}
		},
	} {
		s := startRecipe(t, heading, "", echo)
		s.send(get("/", headers("1.1.1.1", "192.0.2.1")...)).has("RateLimit-Remaining: 99")
		s.send(get("/", headers("2.2.2.2", "192.0.2.1")...)).has("RateLimit-Remaining: 98")
		s.send(get("/", headers("2.2.2.2", "192.0.2.2")...)).has("RateLimit-Remaining: 99")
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
