package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// Without keep-alive, Caddy's own race between two proxies of one request cannot occur.
var withoutKeepAlive = strings.NewReplacer("uri /auth\n", "uri /auth\ntransport http {\nkeepalive off\n}\n")

// example is a file of examples/, made patient with a busy machine.
func example(t *testing.T, name string) string {
	return withoutKeepAlive.Replace(strings.ReplaceAll(readFile(t, "../examples/"+name), "store {env.REDIS_URL}", eitherStore))
}

// authService vouches for the headers that a session names, as in "X-User=ann X-Role=admin".
func authService(w http.ResponseWriter, r *http.Request) {
	for claim := range strings.FieldsSeq(r.Header.Get("Session")) {
		if name, value, _ := strings.Cut(claim, "="); r.URL.Path == "/auth" {
			w.Header().Set(name, value)
		}
	}
}

func TestCaddyfileExample(t *testing.T) {
	t.Parallel()
	s := start(t, readFile(t, "../Caddyfile.example"))
	s.admits(get("/hello"), 4, 3)
	s.send(get("POST /api/exports")).is(200).has("RateLimit-Remaining: 10")
	s.admits(get("/slow"), 2, 2)
	s.admits(postForm("/login", "email=a@example.com"), 3, 3)
	s.admits(get("/account", login("student", "demo")), 6, 5)
	s.send(get("/account", login("admin", "demo"))).is(200).has("RateLimit-Limit: 100")
}

func TestBillingExample(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	env := []string{"REDIS_URL=" + redis.URL(), startBackend(t, authService)}
	// The buckets keep their sizes, and refill too slowly for a test to see.
	caddyfile := strings.ReplaceAll(example(t, "billing.Caddyfile"), "window 1s", "window 24h")
	caddyfile = strings.Replace(caddyfile, "forward_auth {$APP}", "header X-Fired {http.rate_limit.exceeded.name} {\ndefer\n}\nforward_auth {$APP}", 1)
	nodes := []*site{start(t, caddyfile, env...), start(t, caddyfile, env...)}

	nodes[0].send(get("POST /api/exports", from("192.0.2.1"))).is(200).has("RateLimit-Limit: 100", "RateLimit-Remaining: 50")
	nodes[1].send(get("POST /api/reports", from("192.0.2.1"))).is(200).has("RateLimit-Remaining: 25")
	nodes[0].send(get("POST /api/invoices", from("192.0.2.1"))).is(200).has("RateLimit-Remaining: 23")
	nodes[1].send(get("POST /api/exports", from("192.0.2.1"))).is(429).says(`"error":"rate_limited"`)
	nodes[0].admits(get("/api/health", from("192.0.2.1")), 30, 30)
	nodes[1].send(get("/api/invoices", from("192.0.2.1"), "X-User: forged")).is(200).has("RateLimit-Remaining: 22")

	for _, layer := range []struct {
		zone, session string
		exports       int
	}{
		{"ip", "", 2}, {"user", "X-User=ann", 6}, {"api_key", "X-Api-Key-Id=k", 20}, {"tenant", "X-Tenant=acme", 60}, {"endpoint", "", 200},
	} {
		if output, status := nodes[0].Command("rate-limit", "reset", "endpoint", "POST", "api", "exports"); status != 0 {
			t.Fatal(output)
		}
		redis.Client().FlushAll(t.Context())
		for i := range layer.exports + 1 {
			ip := fmt.Sprintf("2001:db8:%x::1", i+1)
			if layer.zone == "ip" {
				ip = "192.0.2.2"
			}
			if answer := nodes[i%2].send(get("POST /api/exports", from(ip), "Session: "+layer.session)); i < layer.exports {
				answer.is(200)
			} else {
				answer.is(429).has("X-Fired: " + layer.zone)
			}
		}
	}
}

func TestBillingExampleLosesRedisInMidTraffic(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	s := start(t, strings.ReplaceAll(example(t, "billing.Caddyfile"), "window 1s", "window 24h"), "REDIS_URL="+redis.URL(), startBackend(t, authService))
	var sent atomic.Int64
	turns := make(chan struct{}, 8)
	statuses := atOnce(300, func(int) reply {
		turns <- struct{}{}
		defer func() { <-turns }()
		if sent.Add(1) == 40 {
			redis.Kill()
		}
		return s.send(get("/api/invoices"))
	})
	// The answers that were on their way when Redis died may reach the copy late.
	if statuses[200] < 100 || statuses[200] > 100+cap(turns) || statuses[200]+statuses[429] != 300 {
		t.Errorf("statuses %v, want 100 to pass", statuses)
	}
}

func TestLibraryExample(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]string{"memory": "memory", "redis": redistest.Start(t).URL()} {
		t.Run(name, func(t *testing.T) {
			s := start(t, example(t, "library.Caddyfile"), "REDIS_URL="+url, startBackend(t, authService), stillClock)
			testLoginDelays(s)
			testLibraryAccounts(s)
			testLibraryAPI(s)
		})
	}
}

func viaCloudflare(ip string) []string {
	return []string{from(ip + ", 172.64.0.1"), "CF-Connecting-IP: " + ip}
}

func testLoginDelays(s *site) {
	attempt := func(i int) call {
		return postJSON("/auth/login", `{"email":"Ann@example.com"}`, viaCloudflare(fmt.Sprint("198.51.100.", i))...)
	}
	for i := range 5 {
		s.send(attempt(i)).is(200).has("RateLimit-Limit: 20")
	}
	for i, delay := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second} {
		delayed := s.sendLater(attempt(5+i), 1)
		s.awaitMetric("waiting", 1)
		s.advance(delay - time.Millisecond)
		s.awaitMetric("waiting", 1)
		s.advance(time.Millisecond)
		delayed.next().is(200).has("RateLimit-Limit: 20")
	}
	s.send(attempt(9)).is(429)
	s.awaitMetric(decisions("login_email", "delayed"), 4)
}

func testLibraryAccounts(s *site) {
	for i := range 21 {
		s.send(postJSON("/auth/login/", fmt.Sprintf(`{"email":"user%d@example.com"}`, i), viaCloudflare("192.0.2.1")...)).is(200 + 229*(i/20))
	}
	s.admits(postJSON("/auth/register", "{}", viaCloudflare("192.0.2.1")...), 4, 3)
	s.admits(postJSON("/auth/register", "{}", viaCloudflare("192.0.2.2")...), 1, 1)
	s.admits(postJSON("/auth/forgot-password", `{"email":"bob@example.com"}`), 3, 3)
	s.admits(postForm("/auth/forgot-password", "email=BOB@example.com", viaCloudflare("192.0.2.3")...), 1, 0)

	refresh := postJSON("/auth/refresh", `{"refreshToken":"abc"}`)
	s.admits(refresh, 31, 30)
	s.advance(2 * time.Second)
	s.send(refresh).is(200).has("RateLimit-Policy: 30;w=60", "RateLimit-Remaining: 0")
}

func testLibraryAPI(s *site) {
	as := func(path, user, role string) call {
		return get(path, "Session: X-User="+user+" X-Role="+role, "X-Role: admin")
	}
	for role, limit := range map[string]int{"": 60, "visitor": 60, "student": 100, "faculty": 150, "librarian": 200, "admin": 300} {
		books := as("/api/books", "a-"+role, role)
		s.admits(books, limit, limit)
		s.send(books).is(429).has(fmt.Sprint("RateLimit-Limit: ", limit))
	}
	for path, limit := range map[string]int{"/api/search": 100, "/api/search/advanced": 40, "POST /api/upload": 10, "POST /api/bulk/import": 5} {
		s.admits(as(path, fmt.Sprint("b-", limit), "admin"), limit+1, limit)
	}
}
