package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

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
