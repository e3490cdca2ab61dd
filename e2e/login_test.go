package e2e_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// Both users have the password "right".
const basicAuth = `basic_auth {
	ann $2a$04$oVxur9XiHlJEvbOxAeINE.10.81qrTQd2OYhjKuGdd05maIOsWE1S
	bob $2a$04$oVxur9XiHlJEvbOxAeINE.10.81qrTQd2OYhjKuGdd05maIOsWE1S
}
`

func login(user, password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

func postForm(path, body string, headers ...string) call {
	return call{"POST " + path, append(headers, "Content-Type: application/x-www-form-urlencoded"), body}
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func TestEachUserHasABucketAfterAuth(t *testing.T) {
	t.Parallel()
	s := start(t, config("", basicAuth+strings.Replace(limited("api", "key {http.auth.user.id}", "events 2", "window 1h"), "rate_limit", "rate_limit_after_auth", 1)))
	s.expect(get("/api", login("ann", "wrong")), 401, 401, 401)
	s.admits(get("/api", login("ann", "right")), 3, 2)
	s.admits(get("/api", login("bob", "right")), 3, 2)
}

func TestBodyKeys(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		s := start(t, config(store, `forward_auth {$APP} {
			uri /auth
		}
		rate_limit_after_auth {
			json_body
			zone login {
				match path /login
				key {body.email}
				events 2
				window 15m
			}
		}
		reverse_proxy {$APP}`), startBackend(t, echo))
		passesUnchanged := func(c call) {
			t.Helper()
			if got := s.send(c).is(200).body; got != c.body {
				t.Errorf("the backend got %.80q, want %.80q", got, c.body)
			}
		}

		passesUnchanged(postJSON("/login", `{"email": "a@example.com"}`))
		passesUnchanged(postJSON("/login", "{\r\n\"EMAIL\":\"A@example.com\"}\n"))
		for _, c := range []call{
			postJSON("/login", `{"email":"  a@example.com "}`),
			postJSON("/login", `{"email":"\u0061@example.com"}`),
			postJSON("/login", `{"email":"ａ@example.com"}`),
			postJSON("/login", `{"email":["decoy","a@example.com"]}`),
			postJSON("/login?email=a@example.com", `{"email":"decoy"}`),
			postForm("/login", "email=a%40example.com"),
			postForm("/login", `{"email":"a@example.com"}`),
			{"POST /login", []string{"Content-Type: multipart/form-data; boundary=b"}, "--b\r\nContent-Disposition: form-data; name=\"email\"\r\n\r\na@example.com\r\n--b--\r\n"},
		} {
			s.send(c).is(429)
		}

		passesUnchanged(postJSON("/login", `{"email":"random1","email":"victim@example.com"}`))
		passesUnchanged(postForm("/login", "email=victim@example.com&email=random2"))
		s.send(postJSON("/login", `{"email":"victim@example.com"}`)).is(429)

		large := `{"email":"large@example.com","padding":"` + strings.Repeat("x", 1<<20-50) + `"}`
		chunked := s.request(t.Context(), postJSON("/login", ""))
		chunked.Body, chunked.ContentLength = io.NopCloser(iotest.HalfReader(strings.NewReader(large))), -1
		if s.do(chunked).is(200).has("RateLimit-Remaining: 1").body != large {
			t.Error("the backend got another chunked body")
		}

		passesUnchanged(postJSON("/upload", large+large))
		s.send(postJSON("/login", large+strings.Repeat(" ", 100))).is(413).says(`"error":"body_too_large"`)
		s.send(postJSON("/login", `{"email":"b"}`, "Content-Encoding: gzip")).is(415).says("unsupported_encoding")
		s.send(postJSON("/login", `{"email":{"$ne":""}}`)).is(400).says("unreadable_body")
		s.send(postJSON("/login", strings.Repeat("[", 100_000))).is(400).says("unreadable_body")
		s.send(postForm("/login", "email=1&email=2&email=3&email=4&email=5")).is(400).says("too_many_values")
		s.expect(postJSON("/login", `{"email":""}`), 200, 200, 429)
		s.expect(postJSON("/login", "", from("192.0.2.1")), 200)
	})
}

func TestOnlyFailuresCount(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		backend, app := startHeldBackend(t)
		s := start(t, config(store, basicAuth+limited("private", "key {client_ip}", "events 3", "window 5m", "count_status 401")+
			"reverse_proxy {$APP}"), app)
		good, bad := get("/private", login("ann", "right")), get("/private", login("ann", "wrong"))
		assets := s.sendLater(good, 30)
		backend.awaitArrivals(t, 3)
		s.awaitMetric("waiting", 27)
		backend.answers(30 + 20 + 1)
		assets.are(30, 200)
		s.admits(good, 20, 20)
		s.send(good).has("RateLimit-Remaining: 3")
		s.send(bad).is(401).has("RateLimit-Remaining: 2")
		s.expect(bad, 401, 401)
		s.expect(good, 429)

		bad.headers = append(bad.headers, from("192.0.2.1"))
		if statuses := atOnce(50, func(int) reply { return s.send(bad) }); statuses[401] != 3 || statuses[429] != 47 {
			t.Errorf("fifty wrong passwords at once: %v", statuses)
		}
	})
}

func TestParallelAttemptsOnTwoNodesAreNotBanned(t *testing.T) {
	t.Parallel()
	backend, app := startHeldBackend(t)
	caddyfile := config(patientStore(redistest.Start(t).URL()),
		limited("login", "key static", "events 3", "window 5m", "delay 50m", "count_status 4xx", "ban 1d")+
			limited("strict", "key static", "events 2", "window 5m", "count_status 4xx", "ban 1d")+"reverse_proxy {$APP}")
	nodes := []*site{start(t, caddyfile, app), start(t, caddyfile, app)}
	attempts := []replies{nodes[0].sendLater(get("/login"), 10), nodes[1].sendLater(get("/login"), 10)}
	backend.awaitArrivals(t, 3)
	await.Until(t, 30*time.Second, "the other 17 to wait", func() bool { return nodes[0].metric("waiting")+nodes[1].metric("waiting") == 17 })
	backend.answers(20 + 2)
	attempts[0].are(10, 200)
	attempts[1].are(10, 200)

	nodes[0].expect(get("/strict?wrong"), 401, 401)
	nodes[0].send(get("/strict")).is(429).has("Retry-After: 86400", "RateLimit-Remaining: 0")
	if state := nodes[1].inspect("strict"); !state.Banned {
		t.Errorf("the other node sees %+v", state)
	}
}
