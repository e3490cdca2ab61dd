package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/caddytest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/faultproxy"
	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// A faultLink is a way to Redis that can be cut while Redis keeps its data.
type faultLink struct {
	*faultproxy.Proxy
	server  *redistest.Server
	url     string
	nowhere string
	outages int
}

func faultStartLink(t *testing.T) *faultLink {
	server := redistest.Start(t)
	proxy := faultproxy.Start(t, server.Addr)
	return &faultLink{Proxy: proxy, server: server, url: "redis://" + proxy.Addr, nowhere: freeport.Addr(t)}
}

// cut returns once s knows. Asking for the status makes it look, and spends no quota.
func (l *faultLink) cut(s *site) {
	s.t.Helper()
	l.SetTarget(l.nowhere)
	l.CloseConnections()
	l.outages++
	s.admin("GET", "/rate_limit/status", "").is(200)
	faultAwaitLines(s, faultPatience, faultLeftLine, l.outages)
}

func (l *faultLink) mend(s *site) {
	s.t.Helper()
	l.SetTarget(l.server.Addr)
	faultAwaitLines(s, faultRecovery, faultBackLine, l.outages)
}

func (l *faultLink) awaitKeys(t *testing.T, want int) {
	t.Helper()
	await.Until(t, faultPatience, fmt.Sprint(want, " keys in Redis"), func() bool { return len(faultKeys(t, l.server)) == want })
}

func faultKeys(t *testing.T, server *redistest.Server) []string {
	t.Helper()
	keys, err := server.Client().Keys(t.Context(), "*").Result()
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func TestFaultStopsNoStartReloadOrValidate(t *testing.T) {
	t.Parallel()
	server := redistest.New(t)
	caddyfile := config(faultStore("redis://:hunter2@"+server.Addr), faultSite)
	s := start(t, caddyfile)
	s.AwaitLog(server.Addr + ": connect: connection refused")
	s.admits(faultAnn, 4, 4)
	s.Reload(caddyfile)
	s.admits(faultAnn, 10, 6)
	if up := s.metric("store_up"); up != 0 {
		t.Errorf("store_up is %v", up)
	}

	path := filepath.Join(t.TempDir(), "Caddyfile")
	writeFile(t, path, caddytest.Prepare(caddyfile))
	if output, status := caddytest.Run(t, nil, "validate", "--config", path); status != 0 {
		t.Errorf("validate ended with status %d:\n%s", status, output)
	}
}

func TestFaultOfTheConfigIsPlainAtStart(t *testing.T) {
	t.Parallel()
	server, group := redistest.Start(t, "--requirepass", "right"), redistest.StartSentinel(t, "right", "right")
	server.Do("ACL", "SETUSER", "narrow", "on", ">hunter2", "~*", "+@all", "-zcount")
	private, sentinel := redistest.StartTLS(t), group.Sentinels[0].URL()
	s := start(t, "{\ndebug\n}\n")
	for i, mistake := range []struct{ store, says string }{
		{faultStore("redis://:hunter2@" + redistest.New(t).Addr), "connection refused"},
		{faultStore("redis://:hunter2@" + server.Addr), "WRONGPASS"},
		{faultStore(server.URL()), "NOAUTH"},
		{faultStore("redis://narrow:hunter2@" + server.Addr), "add +zcount"},
		{faultStore(server.URL()+"/99", "password right"), "DB index is out of range"},
		{faultStore(server.URL(), "password right", "cluster"), "cluster support disabled"},
		{faultStore(sentinel, "sentinel "+group.Master, "sentinel_auth hunter2"), "WRONGPASS"},
		{faultStore(sentinel, "sentinel "+group.Master, "sentinel_auth right", "password hunter2"), "WRONGPASS"},
		{faultStore(sentinel, "sentinel other", "sentinel_auth right"), "no Sentinel knows a master named"},
		{faultStore(private.URL(), "password hunter2"), "certificate"},
	} {
		s.Reload(strings.Replace(config(mistake.store, faultSite), "{", "{\ndebug", 1))
		faultAwaitLines(s, faultPatience, faultLeftLine, i+1)
		logs := s.Logs()
		if line, _, _ := strings.Cut(logs[strings.LastIndex(logs, faultLeftLine):], "\n"); !strings.Contains(line, mistake.says) {
			t.Errorf("%s\nlogs %s, want %q", mistake.store, line, mistake.says)
		}
	}
	status, _ := s.Command("rate-limit", "status")
	if strings.Contains(s.Logs()+status, "hunter2") {
		t.Error("the password is in the log or the status")
	}
}

func TestFaultMakesOnlyAFewRequestsWait(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := faultStart(t, faultHastyStore(server.URL()), faultSite)
	server.Freeze()
	defer server.Thaw()
	waited := 0
	for client := range 50 {
		began := time.Now()
		s.expect(faultCrowdCall(client), http.StatusOK)
		if took := time.Since(began); took > 5*faultTimeout {
			t.Errorf("request %d took %v", client, took)
		} else if took >= faultTimeout {
			waited++
		}
	}
	if waited < 1 || waited > 4 {
		t.Errorf("%d requests waited for the timeout, want a few", waited)
	}
}

func TestFaultWithDeny(t *testing.T) {
	t.Parallel()
	link := faultStartLink(t)
	zone := func(name, option string) string {
		return fmt.Sprintf("zone %s {\nkey {client_ip}\nevents 3\nwindow 1h\n%s\n}\n", name, option)
	}
	s := faultStart(t, faultStore(link.url, "on_failure deny"), `
		rate_limit /plain {
			`+zone("shared", "")+zone("local", "store memory")+`
		}
		rate_limit /json {
			`+zone("shared", "")+`json_body
		}
		rate_limit /local {
			`+zone("local", "store memory")+`
		}
		rate_limit /dry {
			`+zone("dry", "dry_run")+`
		}
		respond ok`)
	s.expect(get("/plain"), http.StatusOK)

	link.cut(s)
	for range 5 {
		s.send(get("/plain")).is(http.StatusServiceUnavailable).has("Retry-After: 1")
	}
	s.send(get("/json")).is(http.StatusServiceUnavailable).has("Retry-After: 1", "Content-Type: application/json").
		says(`{"error":"rate_limit_unavailable","retryAfter":1`)
	s.admits(get("/dry"), 5, 5)
	s.admits(get("/local"), 5, 2)
	if denied := s.metric(decisions("shared", "unavailable")); denied != 6 {
		t.Errorf("%v requests count as unavailable, want 6", denied)
	}

	link.mend(s)
	s.admits(get("/json"), 5, 2)
}

func TestFaultIsChargedBackForEveryAlgorithm(t *testing.T) {
	t.Parallel()
	// The windows are so long that nothing refills or rolls over meanwhile.
	algorithms := []string{"sliding_log", "sliding_counter", "fixed_window", "token_bucket"}
	var routes string
	for _, name := range algorithms {
		routes += fmt.Sprintf("rate_limit /%[1]s {\nzone %[1]s {\nkey {client_ip}\nevents 10\nwindow 366d\nalgorithm %[1]s\n}\n}\n", name)
	}
	link := faultStartLink(t)
	cutOff, other := faultStart(t, faultStore(link.url), routes), faultStart(t, faultStore(link.server.URL()), routes)
	each := func(s *site, client string, sent, want int) {
		t.Helper()
		for _, name := range algorithms {
			s.admits(get("/"+name, from(client)), sent, want)
		}
	}
	const known, quiet, greedy = "192.0.2.1", "192.0.2.2", "192.0.2.3"
	each(other, known, 5, 5)
	each(cutOff, known, 1, 1)

	link.cut(cutOff)
	each(cutOff, known, 10, 4)
	each(cutOff, quiet, 6, 6)
	each(cutOff, greedy, 8, 8)
	each(other, greedy, 8, 8)

	link.mend(cutOff)
	link.awaitKeys(t, 3*len(algorithms)) // with no request to prompt it
	each(other, quiet, 10, 4)
	faultOnRedis(cutOff, func() {
		each(cutOff, known, 1, 0)
		each(cutOff, greedy, 1, 0)
	})
	if output, _ := other.Command("rate-limit", "inspect", "--json", "sliding_log", greedy); !strings.Contains(strings.ReplaceAll(output, " ", ""), `"used":10,`) {
		t.Errorf("the charge-back is not capped at the limit: %s", output)
	}
}

func TestFaultKeepsAndHandsOnBans(t *testing.T) {
	t.Parallel()
	const routes = "rate_limit {\nzone login {\nkey {client_ip}\nevents 1\nwindow 1m\nban 1h\n}\n}"
	link := faultStartLink(t)
	cutOff, other := faultStart(t, faultStore(link.url), routes), faultStart(t, faultStore(link.server.URL()), routes)
	banned := func(s *site, c call, longest int) int {
		t.Helper()
		wait := s.send(c).is(http.StatusTooManyRequests).number("Retry-After")
		if wait < 3500 || wait > longest {
			t.Errorf("Retry-After is %d, want the rest of the ban", wait)
		}
		return wait
	}
	cutOff.admits(faultAnn, 2, 1)

	link.cut(cutOff)
	cutOff.admits(faultBob, 2, 1)
	// A second after Redis's refusal, only the local copy can know of the ban.
	await.Until(t, faultPatience, "the bans to run down", func() bool { return banned(cutOff, faultBob, 3600) < 3599 })
	banned(cutOff, faultAnn, 3599)

	link.mend(cutOff)
	link.awaitKeys(t, 2)
	banned(other, faultAnn, 3599)
	banned(other, faultBob, 3599) // a ban that began only now would have 3600 left
}

func TestFaultOfOneKeyIsNoOutage(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	// The head of a sliding log whose newest entry is in 2090, with one page before it.
	const in2090 = "\x43\x2a\xe8\x5a\x51\x1c\x80\x00"
	const head = in2090 + "\x00\x00\x00\x01" + "\x00\x00\x00\x00\x00\x00\x00\x00" + in2090 + "\x00\x00\x00\x01"
	s := faultStart(t, faultStore(server.URL()), faultSite)
	crowd := faultStartCrowd(s)

	for _, damage := range [][]string{
		{"SET", faultAnnKey, "garbage"},
		{"SET", faultAnnKey, strings.Repeat("\xff", 32)},
		{"HSET", faultAnnKey, "field", "value"},
		{"RPUSH", faultAnnKey, "one", "two"},
		{"ZADD", faultAnnKey, "1", "member"},
	} {
		server.Do("DEL", faultAnnKey)
		server.Do(damage...)
		faultOnRedis(s, func() { s.admits(faultAnn, 3, 3) })
		s.send(faultAnn).has("RateLimit-Remaining: 6")
	}

	// The script cannot read this one, so it is limited locally.
	server.Do("DEL", faultAnnKey)
	server.Do("RPUSH", faultAnnKey, "x", head)
	s.admits(faultAnn, 20, 6)
	if failed := s.metric("store_errors_total"); failed != 20 {
		t.Errorf("Redis failed %v requests, want only the 20 with the damaged key", failed)
	}
	if output, status := s.Command("rate-limit", "reset", "story", "192.0.2.1"); status != 0 {
		t.Fatal(output)
	}
	faultOnRedis(s, func() { s.admits(faultAnn, 12, 10) })
	crowd.isCharged(0)
	faultLogsOutages(s, 0, "")
}

func TestFaultOfClientsThatHangUpIsNoOutage(t *testing.T) {
	t.Parallel()
	link := faultStartLink(t)
	s := faultStart(t, faultStore(link.url), faultSite)
	link.SetDelay(100 * time.Millisecond)
	for range 6 {
		before := link.server.Calls("mget")
		ctx, hangUp := context.WithCancel(t.Context())
		go func() {
			if response, err := s.client.Do(s.request(ctx, faultAnn)); err == nil {
				response.Body.Close()
			}
		}()
		await.Until(t, faultPatience, "the request to reach Redis", func() bool { return link.server.Calls("mget") > before })
		hangUp()
	}
	link.SetDelay(0)
	s.admits(faultAnn, 10, 4)
	if failed := s.metric("store_errors_total"); failed != 0 {
		t.Errorf("Redis failed %v requests", failed)
	}
	faultLogsOutages(s, 0, "")
}
