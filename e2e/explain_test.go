package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
)

type explainReport struct {
	Statuses []int
	Notes    []string
	Zones    map[string]explainZone
}

type explainZone struct {
	Applies           bool
	Key, Role, Reason string
	Limit, Cost       float64
}

func explainJSON(t *testing.T, env []string, caddyfile string, args ...string) explainReport {
	t.Helper()
	return lastLineOf[explainReport](t, offline(t, env, "explain", caddyfile, nil, append(args, "--json")...))
}

// statusAfterAnyWait moves a still clock for as long as the request waits.
func (s *site) statusAfterAnyWait(c call) (status int) {
	pending := s.sendLater(c, 1)
	await.Until(s.t, time.Minute, "an answer", func() bool {
		select {
		case r := <-pending.arrived:
			status = r.status
			return true
		case <-time.After(20 * time.Millisecond):
			if s.metric("waiting") > 0 {
				s.advance(time.Second)
			}
			return false
		}
	})
	return status
}

// as gives the auth service a session, and explain the headers that it would answer with.
func as(c call, claims ...string) call {
	c.headers = append(c.headers, "Session: "+strings.Join(claims, " "))
	for _, claim := range claims {
		c.headers = append(c.headers, strings.Replace(claim, "=", ": ", 1))
	}
	return c
}

func TestExplainAgreesWithTheServerOnTheExamples(t *testing.T) {
	t.Parallel()
	type sending struct {
		call
		times, last int
	}
	chat := postJSON("/v1/chat/completions", `{"model":"large-1","max_tokens":40000}`)
	for name, sendings := range map[string][]sending{
		"": {
			{get("/hello"), 5, 429},
			{get("POST /api/exports", "X-Api-Key: k"), 3, 429},
			{get("/api/health"), 25, 200},
			{get("/slow"), 9, 200},
			{postForm("/login", "email=a@example.com"), 7, 429},
			{postJSON("/login", "{"), 1, 400},
			{get("/account"), 7, 401},
			{get("/account", login("student", "wrong")), 1, 401},
			{get("/account", login("student", "demo")), 7, 429},
			{get("/account", login("admin", "demo")), 7, 200},
		},
		"billing": {{get("POST /api/exports", from("192.0.2.1")), 3, 429}, {as(get("POST /api/reports", from("192.0.2.2")), "X-User=ann"), 5, 429}, {get("/api/health"), 3, 200}},
		"library": {
			{postJSON("/auth/login", `{"email":"ann@example.com"}`, viaCloudflare("192.0.2.1")...), 10, 429},
			{get("POST /auth/register/"), 4, 429},
			{as(get("/api/books"), "X-User=bob"), 61, 429},
			{as(get("/api/books"), "X-User=eve", "X-Role=student"), 61, 200},
			{as(get("POST /api/bulk"), "X-User=cy"), 6, 429},
		},
		"plans": {{as(get("/"), "X-User=ann"), 21, 429}, {as(get("/"), "X-User=bob", "X-Role=pro", "X-Limit=3"), 4, 429}, {as(get("/usage"), "X-User=cy"), 25, 200}},
		"llm":   {{as(chat, "X-User=ann"), 3, 429}, {as(get("/v1/models"), "X-User=bob"), 3, 200}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startExample(t, name, "")
			for _, sent := range sendings {
				var want []int
				for range sent.times {
					want = append(want, s.statusAfterAnyWait(sent.call))
				}
				r := s.request(t.Context(), sent.call)
				args := []string{r.URL.String(), "--ip", "127.0.0.1", "-X", r.Method, "--times", fmt.Sprint(sent.times)}
				for _, header := range sent.headers {
					args = append(args, "-H", header)
				}
				if sent.body != "" {
					args = append(args, "-d", sent.body)
				}
				if got := explainJSON(t, s.env, s.caddyfile, args...).Statuses; !slices.Equal(got, want) || want[sent.times-1] != sent.last {
					t.Errorf("%s: explain says %v, and the server %v, which should end in %d", sent.target, got, want, sent.last)
				}
			}
		})
	}
}

func TestExplainSaysWhyEachZoneAppliesOrDoesNot(t *testing.T) {
	t.Parallel()
	zone := func(name, options string) string {
		return "zone " + name + " {\nevents 9\nwindow 1m\n" + options + "\n}\n"
	}
	caddyfile := shop(`
		rate_limit {
			cost {
				POST /export 3
			}
			`+zone("plan", "key {header.X-User}\nrole {header.X-Role} {\npro 50\n}")+zone("fallback", "key {header.X-Other}")+
		zone("staff", "key static\nrole {header.X-Role} {\npro unlimited\n}")+zone("free", "key static\ncost {\n/export 0\n}")+
		zone("reads", "key static\nmatch method GET")+zone("mutual", "key {tls_client_subject}")+`
		}
		rate_limit /admin/* admin 1 1m
		rate_limit {
			exempt header X-User Ann
			`+zone("guests", "key static")+`
		}
		handle /private/* {
			rate_limit private 1 1m
		}
		handle_errors {
			rate_limit errors 1 1m
		}`) + "other.example {\nrate_limit other 1 1m\n}\n:8080 {\nrate_limit port 1 1m\n}"

	got := explainJSON(t, nil, caddyfile, "-X", "post", "-H", "x-user:Ann", "-H", "X-Role: PRO", "--ip", "2001:db8::9", "example.com/export").Zones
	for name, want := range map[string]explainZone{
		"plan":     {Applies: true, Key: "Ann", Role: "pro", Limit: 50, Cost: 3},
		"fallback": {Applies: true, Key: "2001:db8::/64", Limit: 9, Cost: 3},
		"staff":    {Limit: 9, Reason: "the client's role is unlimited"},
		"free":     {Limit: 9, Reason: "the request costs 0"},
		"reads":    {Limit: 9, Reason: "the request does not match method GET"},
		"mutual":   {Limit: 9, Reason: "not judged: it needs {http.request.tls.client.subject}, which is not known here"},
		"admin":    {Limit: 1, Reason: "the request does not match path /admin/*"},
		"guests":   {Limit: 9, Reason: "the request is exempt: header X-User"},
		"private":  {Limit: 1, Reason: "the request does not take its route: path /private/*"},
		"errors":   {Limit: 1, Reason: "it is in an error route, which the request does not get to"},
		"other":    {Limit: 1, Reason: "it is in another site"},
		"port":     {Limit: 1, Reason: "it is in another site"},
	} {
		if got[name] != want {
			t.Errorf("zone %s is %+v, want %+v", name, got[name], want)
		}
	}
}

func TestExplainTakesAProxyForForwardAuthIfA2xxGoesOn(t *testing.T) {
	t.Parallel()
	proxy := func(options string) string { return "reverse_proxy localhost:1 {\n@ok status 2xx\n" + options + "\n}" }
	onSuccess := func(routes string) string { return "handle_response @ok {\n" + routes + "\n}" }
	const rewrite = "method GET\nrewrite /auth\n"
	for handler, want := range map[string]bool{
		"forward_auth localhost:1 {\nuri /auth\n}":                   true,
		"forward_auth localhost:1 {\nuri /auth\nmethod POST\n}":      true,
		proxy(onSuccess("request_header X-User {rp.header.X-User}")): true,
		proxy(rewrite + onSuccess("respond /closed 403")):            true,
		proxy(rewrite + onSuccess("respond 204")):                    false,
		proxy(rewrite + onSuccess("handle {\ncopy_response\n}")):     false,
		proxy(rewrite + "replace_status @ok 204"):                    false,
	} {
		notes := explainJSON(t, nil, "example.com {\nrate_limit z 1 1m\n"+handler+"\n}", "/").Notes
		if got := strings.Contains(strings.Join(notes, " "), "forward_auth is not asked"); got != want {
			t.Errorf("%s\nhas the notes %q", handler, notes)
		}
	}
}

func TestExplainTakesTheBackendsAnswerAndParallelRequests(t *testing.T) {
	t.Parallel()
	guard, slots := zoneWith("key static\nevents 2\nwindow 1m\ncount_status 401"), zoneWith("key static\nevents 2\nalgorithm concurrency")
	onUnauthorized := func(routes string) string {
		return "reverse_proxy / localhost:1 {\n@no status 401\nhandle_response @no {\n" + routes + "\n}\n}"
	}
	for _, tt := range []struct {
		caddyfile, flag string
		want            []int
	}{
		{shop(guard), "--status=200", []int{200, 200, 200}},
		{shop(guard), "--status=401", []int{401, 401, 429}},
		{shop(guard), "--at-once", []int{200, 200, 200}},
		{shop(slots), "--at-once=false", []int{200, 200, 200}},
		{shop(slots), "--at-once", []int{200, 200, 429}},
		{shop(slots + "respond 204"), "--at-once", []int{204, 204, 429}},
		{shop(strings.Replace(slots, "concurrency", "concurrency {\nmax_wait 1s\n}", 1)), "--at-once", []int{200, 200, 200}},
		{shop(strings.Replace(slots, "concurrency", "concurrency {\nmax_wait 1s\n}", 1)), "--at-once --duration=2s", []int{200, 200, 429}},
		{shop(guard + onUnauthorized("redir * /login 302")), "--status=401", []int{302, 302, 302}},
		{shop(guard + onUnauthorized("rate_limit y 1 1m\ncopy_response")), "--status=401", []int{401, 429, 429}},
		{shop(guard + onUnauthorized("redir * /login 302")), "--status=404", []int{404, 404, 404}},
		{"example.com {\n" + guard + "file_server\nhandle_errors {\nfile_server {\nstatus 200\n}\n}\n}", "--status=401", []int{200, 200, 200}},
		{shop(guard + strings.Replace(onUnauthorized("respond 204"), "status 401", "status 2xx", 1)), "--status=200", []int{204, 204, 204}},
		{shop("rate_limit z 2 1m\nabort"), "--at-once=false", []int{0, 0, 429}},
	} {
		if got := explainJSON(t, nil, tt.caddyfile, append(strings.Fields(tt.flag), "--times=3", "/")...).Statuses; !slices.Equal(got, tt.want) {
			t.Errorf("%s with\n%s: %v", tt.flag, tt.caddyfile, got)
		}
	}
}
