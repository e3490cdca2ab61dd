package e2e_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/fcgi"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/caddysluice/caddy-sluice/internal/testkit/jwttest"
)

const (
	trustLoopback  = "servers {\ntrusted_proxies static 127.0.0.1\n}\n"
	behindLoopback = "{\n" + trustLoopback + "}\n"
)

// recipe is the Caddyfile under a heading, with this machine as its proxy.
func recipe(t *testing.T, heading string) string {
	_, section, _ := strings.Cut(readFile(t, "../docs/recipes.md")+readFile(t, "../docs/meters.md"), "## "+heading+"\n")
	return withoutKeepAlive.Replace(strings.NewReplacer(
		"shop.example.com {", "http://shop.example.com:{$PORT} {", "blog.example.com {", "http://blog.example.com:{$PORT} {",
		"http://example.com {", "{$SITE} {", "example.com {", "{$SITE} {", "10.0.0.0/24", "127.0.0.1",
		"localhost:3000", "{$APP}", "localhost:9000", "{$APP}", "localhost:11434", "{$APP}",
		"/srv/mirror", "{$ROOT}", "/srv/wordpress", "{$ROOT}",
	).Replace(caddyfileBlock.FindStringSubmatch(section)[1]))
}

func startRecipe(t *testing.T, heading, global string, backend http.HandlerFunc, env ...string) *site {
	return start(t, global+recipe(t, heading), append(env, startBackend(t, backend))...)
}

// answered sends n requests in a row, and wants that status for so many and 429 for the rest.
func (s *site) answered(status, want, n int, request func(i int) call) {
	s.t.Helper()
	counts := map[int]int{}
	for i := range n {
		counts[s.send(request(i)).status]++
	}
	if counts[status] != want || counts[429] != n-want {
		s.t.Fatalf("%s: statuses %v, want %d of %d to get a %d", request(0).target, counts, want, n, status)
	}
}

func TestAllSitesRecipe(t *testing.T) {
	t.Parallel()
	shop, blog := "Host: shop.example.com", "Host: blog.example.com"
	together := behindLoopback + recipe(t, "One limit over all sites")
	s := start(t, together, startBackend(t, echo), stillClock)
	s.admits(get("/", shop), 200, 200)
	s.admits(get("/", blog), 101, 100)
	s.expect(get("/", shop), 429)
	s.expect(get("/", shop, from("192.0.2.2")), 200)

	s.Reload(strings.Replace(strings.Replace(together, "limit everywhere", "limit shop", 1), "limit everywhere", "limit blog", 1))
	s.admits(get("/", shop), 301, 300)
	s.send(get("/", blog)).is(200).has("RateLimit-Remaining: 299")
}

func TestCrawlersRecipe(t *testing.T) {
	t.Parallel()
	s := startRecipe(t, "Crawlers", behindLoopback, echo, stillClock)
	visit := func(path, agent, ip string) call { return get(path, "User-Agent: "+agent, from(ip)) }

	for _, name := range []string{"GPTBot", "ClaudeBot", "Bytespider", "AHREFSBOT"} {
		s.answered(200, 60, 61, func(i int) call {
			return visit("/", fmt.Sprintf("Mozilla/5.0 (compatible; %s/1.%d)", name, i), fmt.Sprintf("10.0.%d.1", i))
		})
	}
	s.expect(visit("/robots.txt", "GPTBot", "10.0.0.1"), 200)
	s.expect(visit("/robots.txt/../page", "GPTBot", "10.0.0.1"), 429)
	s.expect(visit("/", "Firefox", "10.0.0.1"), 200)

	// A forger spends its own network's budget, and none of the search engine's.
	s.answered(200, 2000, 2001, func(i int) call { return visit("/", "Googlebot/2.1", fmt.Sprint("192.0.2.", i%256)) })
	s.expect(visit("/", "", "192.0.2.1"), 429)
	s.expect(visit("/robots.txt", "Googlebot/2.1", "192.0.2.1"), 200)
	s.send(visit("/", "Googlebot/2.1", "192.0.3.1")).has("RateLimit-Remaining: 1999")
	s.advance(time.Second)
	s.admits(visit("/", "Firefox", "192.0.2.1"), 11, 10)

	s.send(visit("/", "Firefox", "2001:db8:2::1")).has("RateLimit-Remaining: 1999")
	s.send(visit("/", "Firefox", "2001:db8:2:ff00::1")).has("RateLimit-Remaining: 1998")
	s.send(visit("/", "Firefox", "2001:db8:3::1")).has("RateLimit-Remaining: 1999")
}

// wordPress answers as WordPress 6.1 does, by the script that Caddy has picked.
func wordPress(w http.ResponseWriter, r *http.Request) {
	if filepath.Base(fcgi.ProcessEnv(r)["SCRIPT_FILENAME"]) == "wp-login.php" && r.PostFormValue("pwd") == "right" {
		w.WriteHeader(http.StatusFound)
	}
	_, _ = io.Copy(io.Discard, r.Body)
}

func startWordPress(t *testing.T) *site {
	root := t.TempDir()
	for _, script := range []string{"index.php", "wp-login.php", "xmlrpc.php"} {
		writeFile(t, filepath.Join(root, script), "")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() { _ = fcgi.Serve(listener, http.HandlerFunc(wordPress)) }()
	s := start(t, behindLoopback+recipe(t, "WordPress"), "ROOT="+root, "APP="+listener.Addr().String(), stillClock)
	s.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return s
}

func TestWordPressRecipe(t *testing.T) {
	t.Parallel()
	s := startWordPress(t)
	right := func(path, ip string) call { return postForm(path, "log=ann&pwd=right", from(ip)) }
	wrong := func(i int, ip string) call {
		return postForm("/wp-login.php", fmt.Sprintf("log=ann<%d>&pwd=guess", i), from(ip))
	}

	s.answered(302, 40, 40, func(int) call { return right("/wp-login.php", "192.0.2.1") })
	s.answered(200, 10, 11, func(i int) call { return wrong(i, "192.0.2.1") })
	s.answered(200, 10, 11, func(i int) call { return wrong(i, fmt.Sprintf("2001:db8:1:%x::1", i)) })
	s.answered(200, 30, 31, func(i int) call { return wrong(i, fmt.Sprintf("2001:db8:2:%x00::1", i+1)) })
	for _, path := range []string{
		"/wp-login.php", "/wp-login.php?action=unknown", "/wp-login.php/", "/wp-login.php/x.php", "//wp-login.php", "/x/../wp-login.php", "/%77p-login.php",
	} {
		s.expect(right(path, "192.0.2.1"), 429)
		s.expect(right(path, "192.0.2.2"), 302)
	}
	for _, path := range []string{"/wp-login.php", "/a-post/", "POST /wp-json/wp/v2/posts"} {
		s.expect(get(path, from("192.0.2.1")), 200)
	}

	s.admits(get("POST /xmlrpc.php", from("192.0.2.3")), 101, 100)
	s.expect(get("POST /xmlrpc.php/x", from("192.0.2.3")), 429)
	s.expect(right("/wp-login.php", "192.0.2.3"), 302)
	s.advance(15 * time.Minute)
	s.admits(get("POST /xmlrpc.php", from("192.0.2.3")), 16, 15)
	s.expect(right("/wp-login.php", "192.0.2.1"), 302)
}

// Rocket, which parses Vaultwarden's forms, looks only at the first key of a name.
var rocketKey = regexp.MustCompile(`^(?:\[([^\]]*)|\.?([^.\[]*))`)

// rocketField is the first value under one of the names, in any letter case.
func rocketField(form string, names ...string) string {
	for pair := range strings.SplitSeq(form, "&") {
		name, value, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		key := rocketKey.FindStringSubmatch(name)
		for _, wanted := range names {
			if strings.EqualFold(key[1]+key[2], wanted) {
				value, _ = url.QueryUnescape(value)
				return value
			}
		}
	}
	return ""
}

// vaultwarden answers as the source of 1.37.2 does. Only bob has a second factor.
func vaultwarden(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	field := func(names ...string) string { return rocketField(string(body), names...) }
	w.Header().Set("Seen-Ip", r.Header.Get("X-Real-IP"))
	ok, failure := true, http.StatusBadRequest
	switch grant := field("grant_type", "granttype"); {
	case r.URL.Path == "/api/sync":
	case r.URL.Path == "/api/two-factor/send-email-login":
		ok = strings.Contains(string(body), `"right"`)
	case strings.HasPrefix(r.URL.Path, "/admin"):
		ok, failure = field("token") == "right", http.StatusUnauthorized
	case grant == "refresh_token":
		ok = field("refresh_token", "refreshtoken") == "right"
	case grant == "client_credentials":
		ok = field("client_secret", "clientsecret") == "right"
	default:
		user := strings.ToLower(strings.TrimSpace(field("username")))
		ok = grant == "password" && field("password") == "right" &&
			(user == "kim@example.com" || user == "bob@example.com" && field("two_factor_token", "twofactortoken") == "right")
	}
	if !ok {
		w.WriteHeader(failure)
	}
}

func vaultToken(form, ip string) call { return postForm("/identity/connect/token", form, from(ip)) }

func TestVaultwardenRecipe(t *testing.T) {
	t.Parallel()
	s := startRecipe(t, "Vaultwarden", behindLoopback, vaultwarden)
	const kim, bob = "grant_type=password&username=kim@example.com&password=", "grant_type=password&username=bob@example.com&password="

	s.admits(vaultToken(kim+"right", "192.0.2.1"), 20, 20)
	s.answered(400, 12, 13, func(int) call { return vaultToken(kim+"guess", "192.0.2.1") })
	s.answered(400, 12, 13, func(i int) call { return vaultToken(kim+"guess", fmt.Sprintf("2001:db8:1:%x00::1", i+1)) })
	s.expect(vaultToken(kim+"right", "192.0.2.2"), 200)
	s.expect(vaultToken(bob+"right", "192.0.2.1"), 400)
	s.expect(vaultToken(bob+"right&twoFactorToken=right", "192.0.2.1"), 200)
	s.answered(400, 11, 12, func(int) call { return vaultToken(bob+"right&twoFactorToken=guess", "192.0.2.1") })

	s.answered(400, 240-24, 240, func(i int) call { return vaultToken(kim+"guess", fmt.Sprint("198.51.100.", i)) })
	s.expect(vaultToken(kim+"right", "192.0.2.2"), 429)

	// A neighbour spends all that can be spent from the owner's address.
	s.answered(400, 12, 13, func(int) call { return vaultToken("grant_type=refresh_token", "192.0.2.1") })
	s.answered(400, 12, 13, func(int) call { return vaultToken("grant_type=refresh_token&refresh_token=guess", "192.0.2.1") })
	s.answered(401, 6, 6, func(int) call { return postForm("/admin/", "token=guess", from("192.0.2.1")) })
	s.answered(400, 6, 7, func(i int) call {
		return postJSON(fmt.Sprint("/api/two-factor/send-email-login?email=", i), `[null,"kim@example.com","guess",null,null]`, from("192.0.2.1"))
	})
	s.expect(postForm("/admin", "token=right", from("192.0.2.1")), 429)
	s.expect(postForm("/admin", "token=right", from("192.0.2.2")), 200)

	for _, honest := range []call{
		vaultToken("grant_type=refresh_token&client_id=web&refresh_token=right", "192.0.2.1"),
		vaultToken("grant_type=client_credentials&client_id=user.1&client_secret=right", "192.0.2.1"),
		get("/api/sync", from("192.0.2.1")),
	} {
		if counts := atOnce(30, func(int) reply { return s.send(honest) }); counts[200] != 30 {
			t.Errorf("%s %s: statuses %v", honest.target, honest.body, counts)
		}
	}
	s.send(get("/api/sync", from("192.0.2.1"), "X-Real-IP: 203.0.113.1")).has("Seen-Ip: 192.0.2.1")
}

func TestVaultwardenRecipeAgainstSpellings(t *testing.T) {
	t.Parallel()
	s := startRecipe(t, "Vaultwarden", behindLoopback, vaultwarden)
	s.answered(400, 12, 12, func(int) call { return vaultToken("username=kim@example.com", "192.0.2.1") })

	// The refresh token is a key with room, should the name go unseen.
	attempt := func(user, ip string) reply {
		return s.send(vaultToken("GrantType=password&grant_type=refresh_token&refresh_token=x&password=right&"+user, ip))
	}
	for _, user := range []string{
		"UserName=kim@example.com", "%75sername=kim@example.com", "username[]=kim@example.com", "username.=kim@example.com",
		"[username=kim@example.com", "username=+KIM@example.com%C2%85", "username=%E2%84%AAim@example.com",
		"username=kim@example.com&username=other", ".username=kim@example.com", "[username]=kim@example.com", "username[x]=kim@example.com", "username[=kim@example.com", "username.x=kim@example.com&username=other",
	} {
		attempt(user, "192.0.2.1").is(429)
		attempt(user, "192.0.2.2").is(200)
	}
	for _, path := range []string{"/identity/connect/token/", "//identity//connect/token", "/identity/connect/%74oken"} {
		s.expect(postForm(path, "username=kim@example.com", from("192.0.2.1")), 429)
	}
}

func TestJWTRecipe(t *testing.T) {
	t.Parallel()
	caddyfile := strings.Replace(recipe(t, "JWT claims"), "{\n", "{\n"+trustLoopback, 1)
	s := start(t, caddyfile, startBackend(t, echo), stillClock)
	with := func(claims, ip string) call { return get("/", jwttest.Bearer(claims), from(ip)) }

	s.answered(401, 300, 301, func(int) call { return with(`{"sub":"ann","expired":true}`, "192.0.2.1") })
	s.expect(with(`{"sub":"ann"}`, "192.0.2.1"), 429)
	s.expect(get("/", from("192.0.2.2")), 401)
	s.answered(200, 60, 61, func(i int) call { return with(fmt.Sprintf(`{"sub":"ann","jti":%d}`, i), fmt.Sprint("198.51.100.", i)) })

	for roles, limit := range map[string]string{`"pro"`: "600", `["staff","pro"]`: "600", `["staff"]`: "60", `["staff","former pro"]`: "60"} {
		s.send(with(`{"sub":"bob","roles":`+roles+`}`, "192.0.2.2")).is(200).has("RateLimit-Limit: " + limit)
	}
	s.admits(with(`{"sub":"cron","roles":["pro","internal"]}`, "192.0.2.2"), 601, 601)

	explained := func(args ...string) explainReport {
		return explainJSON(t, []string{"APP=127.0.0.1:1", "SITE=example.com"}, caddyfile, append(args, "/")...)
	}
	if api := explained().Zones["api"]; !strings.Contains(api.Reason, "--set") {
		t.Errorf("without the claims: %+v", api)
	}
	report := explained("--set", "http.auth.user.id=ann", "--set", "{http.auth.user.roles}=staff,pro", "--set", "http.auth.user.role=x")
	if api := report.Zones["api"]; api.Key != "ann" || api.Limit != 600 || !strings.Contains(fmt.Sprint(report.Notes), "{http.auth.user.role}") {
		t.Errorf("with them: %+v", report)
	}
}

func TestLoginRecipe(t *testing.T) {
	t.Parallel()
	s := startRecipe(t, "A login form", behindLoopback, func(w http.ResponseWriter, r *http.Request) {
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

func TestCORSRecipe(t *testing.T) {
	t.Parallel()
	const origin, allowed = "Origin: https://app.example.com", "Access-Control-Allow-Origin: https://app.example.com"
	s := startRecipe(t, "CORS", "", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
	}, stillClock)
	preflight := get("OPTIONS /", origin, "Access-Control-Request-Method: PUT")
	s.send(preflight).is(204).has(allowed)
	s.send(get("PUT /", origin)).is(200).has(allowed, "RateLimit-Remaining: 99").exposes(quotaHeaders)
	s.admits(get("OPTIONS /"), 100, 99)
	s.send(get("PUT /", origin)).is(429).has(allowed).exposes(quotaHeaders + "Retry-After")
	s.send(preflight).is(204).has(allowed, "Access-Control-Max-Age: 7200")
}

func TestGRPCRecipe(t *testing.T) {
	t.Parallel()
	s := start(t, "{\nservers {\nprotocols h1 h2c\n}\n}\n"+recipe(t, "gRPC"), startGRPCBackend(t), stillClock)
	client := s.grpcClient()
	watch := func() codes.Code {
		stream, err := client.Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})
		if err == nil {
			_, err = stream.Recv()
		}
		return status.Code(err)
	}
	s.send(get("POST /shop.Orders/Export", "Content-Type: application/grpc")).is(200)
	for range 50 {
		if code := watch(); code != codes.OK {
			t.Fatal(code)
		}
	}
	if code, used := watch(), s.inspect("calls", "127.0.0.1").Used; code != codes.ResourceExhausted || used != 70 {
		t.Errorf("one stream more gets %v, with %d used", code, used)
	}
	callEnds(t, client, codes.OK, "", "")
}
