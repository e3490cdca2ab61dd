package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/faultproxy"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

var (
	byUser = limited("api", "key {header.X-User}", "events 3", "window 1h", "role {header.X-Role} {\npro 10\ninternal unlimited\n}")
	ann    = get("/api", "X-User: ann")
)

// makes runs a command that makes an entry, and returns its id.
func (s *site) makes(args ...string) string {
	s.t.Helper()
	output, code := s.Command(append([]string{"rate-limit", "--json"}, args...)...)
	var made struct{ ID string }
	if err := json.Unmarshal([]byte(output), &made); err != nil || code != 0 || made.ID == "" {
		s.t.Fatalf("%q: exit code %d:\n%s", args, code, output)
	}
	return made.ID
}

// awaitEntries waits for the node to get them by itself.
func (s *site) awaitEntries(n int) {
	s.t.Helper()
	s.awaitMetric("entries", float64(n))
}

// makes runs the command on one node, and waits until all have that many entries.
func (f *fleet) makes(entries int, args ...string) string {
	f.nodes[0].t.Helper()
	id := f.next().makes(args...)
	for _, node := range f.nodes {
		node.awaitEntries(entries)
	}
	return id
}

func TestBanHoldsOnAllNodesUntilItEndsOrIsLifted(t *testing.T) {
	onEachFleet(t, config(eitherStore, byUser+limited("login", "key {body.email}", "events 3", "window 1h")), func(_ *testing.T, f *fleet) {
		f.admits(ann, 1, 1)
		id := f.makes(1, "ban", "API", " ann ", "--for", "1H", "--reason", "leaked key")
		f.logged(`"msg":"entry made","id":"`+id+`","does":"ban","zone":"api","key":"a…","ends":"in 1h","reason":"leaked key"`, 1)
		for _, node := range f.nodes {
			node.send(ann).is(429).has("Retry-After: 3600", "RateLimit-Remaining: 0")
			node.expect(get("/api", "X-User: ann", "X-Role: internal"), 429)
			node.expect(get("/api", "X-User: bob", "X-User: ann"), 429)
			node.send(get("/api", "X-User: cy", "X-Role: internal")).is(200).has("RateLimit-Limit:")
		}
		f.next().command([]string{"inspect", "api", "ann"}, 0, "used 1", "banned for 1h", "entry "+id+": ban, ends in 1h (leaked key)")
		f.next().command([]string{"reset", "api", "ann"}, 0, "stays", "lift "+id)
		f.next().command([]string{"list"}, 0, id+" ban api a… in 1h leaked key")
		f.admits(get("/api", "X-User: bob"), 4, 3)

		f.makes(0, "lift", strings.ToUpper(id), "--reason", "rotated")
		f.logged(`"reason":"rotated"`, 1)
		f.admits(ann, 4, 3)
		f.next().command([]string{"lift", id}, 1, "no entry in force has the id")

		f.makes(1, "ban", "login", "Ann@Example.com", "--for", "1m")
		f.admits(postForm("/login", "email=ANN@example.com"), 2, 0)
		f.advance(time.Minute)
		f.admits(postForm("/login", "email=ann@example.com"), 4, 3)
		f.next().command([]string{"list"}, 0, "no ban or override is in force")
	})
}

func TestBanOfARangeHoldsInEveryHandlerButNotForTheExempt(t *testing.T) {
	routes := "rate_limit /a* {\nexempt path /a/health\nzone a {\nmatch path /a/x\nkey static\nevents 100\nwindow 1h\n}\n}\nrate_limit /b b 100 1h"
	onEachFleet(t, config(eitherStore, routes), func(_ *testing.T, f *fleet) {
		f.admits(get("/b", from("203.0.113.9")), 1, 1)
		f.makes(1, "ban", "--ip", "203.0.113.77/24", "--for", "1h")
		f.makes(2, "ban", "--ip", "2001:DB8::1", "--for", "2h")
		f.nodes[0].awaitMetric(decisions("banned_ip", "refused"), 0)
		for ip, status := range map[string]int{"203.0.113.9": 429, "64:ff9b::203.0.113.9": 429, "203.0.114.9": 200, "2001:db8::ffff": 429, "2001:db8:0:1::1": 200} {
			for _, path := range []string{"/a", "/a/x", "/b"} {
				f.next().expect(get(path, from(ip)), status)
			}
			f.next().expect(get("/a/health", from(ip)), 200)
		}
		s := f.nodes[0]
		s.send(get("/b", from("203.0.113.9"))).has("Retry-After: 3600", "RateLimit-Limit:")
		s.AwaitLog(`"zone":"banned_ip","client_ip":"203.0.113.9"`)
		s.command([]string{"inspect", "b", "203.0.113.9"}, 0, "used 1", "banned for 1h", "ban 203.0.113.0/24")
		if s.metric(decisions("banned_ip", "refused")) < 1 {
			s.t.Error("the refusals are not counted")
		}
	})
}

func TestOverridesChangeOneCustomersLimit(t *testing.T) {
	month := limited("month", "key {header.X-User}", "events 2", "window month {\nstarts_on {header.X-Day}\n}")
	onEachFleet(t, config(eitherStore, byUser+month), func(_ *testing.T, f *fleet) {
		f.admits(ann, 4, 3)
		id := f.makes(1, "override", "api", "ann", "--times", "5", "--for", "7d")
		f.admits(ann, 13, 12)
		f.next().send(get("/api", "X-User: ann", "X-Role: pro")).has("RateLimit-Limit: 50")
		f.next().command([]string{"inspect", "api", "ann", "--role", "pro"}, 0, "limit 50", "entry "+id+": limit times 5, ends in 7d")
		f.makes(2, "override", "api", "cron", "--events", "010")
		f.admits(get("/api", "X-User: cron", "X-Role: internal"), 11, 10)
		f.makes(3, "override", "api", "bob", "--unlimited")
		f.admits(get("/api", "X-User: bob"), 9, 9)
		f.next().command([]string{"inspect", "api", "bob"}, 0, "limit none", "next request would pass")

		// One has begun its month, so its end is known. The other's shows only in its requests.
		begun, unseen := get("/month", "X-User: begun", "X-Day: 10"), get("/month", "X-User: unseen", "X-Day: 10")
		f.admits(begun, 3, 2)
		f.makes(4, "override", "month", "begun", "--add", "3")
		f.makes(5, "override", "month", "unseen", "--add", "3")
		f.next().command([]string{"list"}, 0, "credit 3 month b… in 9d", "credit 3 month u…n with the client's window", "when lifted")
		f.makes(6, "override", "month", "late", "--add", "3")
		f.admits(unseen, 1, 1)
		for _, node := range f.nodes {
			await.Until(node.t, 30*time.Second, "the credit's end", func() bool {
				return strings.Count(node.admin("GET", "/rate_limit/list", "").body, "ends_with_window") == 1
			})
		}
		f.advance(9*day - time.Second)
		f.admits(begun, 4, 3)
		f.admits(get("/month", "X-User: unseen", "X-Day: 5"), 5, 4)
		f.admits(ann, 4, 3)
		f.advance(time.Second)
		f.admits(begun, 3, 2)
		f.admits(get("/month", "X-User: unseen", "X-Day: 20"), 3, 2)
		f.admits(get("/month", "X-User: late", "X-Day: 10"), 3, 2)
		f.next().command([]string{"inspect", "month", "unseen"}, 0, "limit 2", "is refused")

		f.next().command([]string{"override", "api", "cron", "--events", "7"}, 0, "it replaces: limit 10")
		f.next().command([]string{"override", "api", "cron", "--add", "7"}, 0, "also in force: ", ": limit 7, ends when lifted")
	})
}

func TestEntriesOutlastEditsOfTheirZone(t *testing.T) {
	t.Parallel()
	s := start(t, config("", byUser))
	s.makes("ban", "api", "ann", "--for", "1h")
	s.makes("override", "api", "bob", "--times", "2")
	s.Reload(config("", limited("api", "key {header.X-User}", "events 4", "window 1d", "algorithm token_bucket")))
	s.admits(ann, 1, 0)
	s.admits(get("/api", "X-User: bob"), 9, 8)

	s.Reload(config("", limited("api", "key {header.X-User}", "events 4", "window 1d", "dry_run")))
	s.admits(ann, 1, 1)
	s.awaitMetric(decisions("api", "dry_run_refused"), 1)
	s.command([]string{"list"}, 0, "the zone is a dry run")
}

func TestEntriesOutlastRedisAndNodes(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	data, stateFile := dataDirectory(t)
	redis.Do(faultDocumentedACL(t, "sluice")[0]...)
	caddyfile := config(patientStore(strings.Replace(redis.URL(), "//", "//sluice:secret@", 1)), byUser)
	first, second := start(t, caddyfile), start(t, caddyfile, data)
	id := first.makes("ban", "api", "ann", "--for", "1h")
	second.awaitEntries(1)
	start(t, caddyfile).admits(ann, 1, 0)

	redis.Kill()
	second.admits(ann, 1, 0)
	second.command([]string{"ban", "api", "bob", "--for", "1h"}, 1, "could not reach Redis, so nothing was changed")
	second.command([]string{"lift", id}, 1, "could not reach Redis")
	second.command([]string{"list"}, 0, "WARNING", id)
	second.admits(get("/api", "X-User: bob"), 1, 1)
	await.Until(t, 30*time.Second, "the entry to be on disk", func() bool { _, err := os.Stat(stateFile); return err == nil })
	second.Kill()
	start(t, caddyfile, data).admits(ann, 1, 0)

	redis.Start()
	redis.Do(faultDocumentedACL(t, "sluice")[0]...)
	await.Until(t, 30*time.Second, "the entry to be written back", func() bool { return redis.Client().LLen(t.Context(), "rl:v1:entries").Val() == 1 })
	redis.Do("CONFIG", "SET", "maxmemory", "1")
	late := start(t, caddyfile)
	late.admits(ann, 1, 0)
	late.makes("lift", id)
	first.awaitEntries(0)
}

func TestEntriesOnCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, false)
	f := &fleet{}
	for _, primary := range cluster.Primaries {
		f.nodes = append(f.nodes, start(t, config(patientStore(primary.URL()), byUser)))
	}
	id := f.makes(1, "ban", "api", "ann", "--for", "1h")
	f.admits(ann, 3, 0)
	f.makes(0, "lift", id)
	f.admits(ann, 4, 3)
}

func TestListIsLoadedWholeOrNotAtAll(t *testing.T) {
	onEachFleet(t, config(eitherStore, byUser), func(t *testing.T, f *fleet) {
		lines := []string{`{"ban": true, "ip": "203.0.113.0/24", "for": "1h"}`}
		for i := range 3000 {
			lines = append(lines, fmt.Sprintf(`{"zone": "api", "values": ["c%d"], "events": %d, "reason": "contract"}`, i, 100+i))
		}
		path := filepath.Join(t.TempDir(), "list.json")
		load := func(lines []string, code int, text string) {
			t.Helper()
			writeFile(t, path, "[\r\n"+strings.Join(lines, ",\r\n")+"]\r\n")
			f.next().command([]string{"load", path}, code, text)
		}
		load(append(lines, `{"zone": "api", "values": ["x"]}`), 1, "entry 3002: give exactly one of")
		load(append(lines, `{"zone": "api", "values": ["x"], "events": "nine"}`), 1, `entry 3002: --events "nine" is not a whole number`)
		f.next().command([]string{"list"}, 0, "no ban or override")
		load(lines, 0, ": 3001")
		load(lines[1:], 0, ": 3000")
		f.logged(`"msg":"entries loaded","count":3000,"reason":"contract"`, 2)
		for _, node := range f.nodes {
			node.awaitEntries(3001)
			node.send(get("/api", "X-User: c2999")).has("RateLimit-Limit: 3099")
		}
	})
}

func TestBadCommandsNameTheFixAndChangeNothing(t *testing.T) {
	t.Parallel()
	s := start(t, config("", byUser+limited("all", "key static", "events 3", "window 1h")))
	for command, want := range map[string]string{
		"lift 1234":                                "caddy rate-limit list",
		"lift auto-1234":                           "caddy rate-limit list",
		"top apo":                                  "unknown zone",
		"top -n 0":                                 "-n must be from 1",
		"ban apo ann --for 1h":                     `unknown zone "apo"; the zones are: all, api`,
		"ban api ann":                              "a ban needs --for",
		"ban api --for 1h":                         "give one for each placeholder",
		"ban all 192.0.2.1 --for 1h":               "the values fit no key",
		"ban api sk_l\u2026cdef --for 1h":          "top --reveal",
		"ban 192.0.2.1 --for 1h":                   "use ban --ip",
		"ban --ip ::1 --ip ::2 --for 1h":           "takes one range",
		"ban --for 1h":                             "say whom it is for",
		"ban api ann --for 60":                     "write a number and a unit",
		"ban api ann --for 1M":                     "minutes or months",
		"ban api ann --for 9999d":                  "at most 3660d",
		"ban --ip 192.0.2.0/33 --for 1h":           "is no address or range",
		"ban --ip 192.0.2.1-192.0.2.9 --for 1h":    "203.0.113.0/24",
		"ban --ip 0.0.0.0/0 --for 1h":              "would keep everybody out",
		"ban api --ip 192.0.2.1 --for 1h":          "give it without a zone",
		"override api ann":                         "give exactly one of",
		"override api ann --times 2 --unlimited":   "give exactly one of",
		"override api ann --times 0":               "to keep a client out, use ban",
		"override api ann --times NaN":             "write plain digits",
		"override api ann --add -5":                "--add must be from 1",
		"override api ann --events 10,000":         "write plain digits",
		"override api ann --events 10000000000001": "--events must be from 1 to 10000000000000",
	} {
		s.command(strings.Fields(command), 1, want)
	}
	s.command([]string{"ban", "api", "ann", "--for", "1h", "--reason", strings.Repeat("x", 201)}, 1, "keep it to 200 characters")
	s.admin("POST", "/rate_limit/override", `{"zone":"api","values":["ann"],"ban":true,"for":"1h"}`).is(400)
	s.admin("POST", "/rate_limit/ban", `{"zone":"api","values":["ann"],"for":"1h","times":2}`).is(400)
	s.admin("POST", "/rate_limit/ban", `{"zone":"api","values":["ann"],"for":"1h"} {}`).is(400)
	s.admin("GET", "/rate_limit/list?reveal=please", "").is(400)
	s.admin("GET", "/rate_limit/list", "").says(`{"entries":[],"automatic_bans":[]}`)
}

func TestTopRanksThisNodesClientsWithTheFleetsUsage(t *testing.T) {
	t.Parallel()
	const secret = "sk_live_0123456789abcdef"
	redis, data := redistest.Start(t), t.TempDir()
	caddyfile := config(patientStore(redis.URL()), limited("api", "key {query.key}", "events 9", "window 1h", "ban 2h"))
	s, other := start(t, caddyfile, stillClock, "XDG_DATA_HOME="+data), start(t, caddyfile, stillClock)
	other.admits(get("/api?key="+secret), 2, 2)
	s.admits(get("/api?key="+secret), 5, 5)
	other.admits(get("/api", from("192.0.2.1")), 6, 6)
	s.admits(get("/api", from("192.0.2.1")), 7, 3)
	s.admits(get("/api?key=a%22b+c"), 1, 1)
	s.makes("ban", "api", secret, "--for", "1h", "--reason", "\x1b[2Jgone")

	s.command([]string{"top", "-n", "2"}, 0, "zone api SPENT KEY USED LIMIT BANNED 5 sk_l…cdef 7 9 for 1h 3 192.0.2.1 9 9 for 2h REFUSED KEY USED LIMIT BANNED 4 192.0.2.1")
	s.command([]string{"top", "api", "--reveal"}, 0, "5 "+secret+" 7", `1 a"b c 1`)
	s.admin("GET", "/rate_limit/top?n=1&reveal=true", "").says(`"values":["` + secret + `"],"count":5,"used":7,"limit":9,"banned":true,"ban_ends":3600}`)
	s.command([]string{"list"}, 0, `sk_l…cdef in 1h "\x1b[2Jgone"`, "ban api 192.0.2.1 in 2h (automatic)")

	var list struct {
		Bans []struct{ ID string } `json:"automatic_bans"`
	}
	if err := json.Unmarshal([]byte(s.admin("GET", "/rate_limit/list", "").body), &list); err != nil {
		t.Fatal(err)
	}
	s.command([]string{"lift", list.Bans[0].ID}, 0, "lifted, on all nodes: ban for 192.0.2.1 in zone api")
	s.admits(get("/api", from("192.0.2.1")), 9, 9)
	s.advance(10 * time.Minute)
	s.command([]string{"top"}, 0, "zone api: no requests")

	s.stop()
	saved, err := os.ReadFile(filepath.Join(data, "caddy", "rate_limit", "1.state"))
	written := string(saved) + s.Logs() + fmt.Sprint(redis.Client().LRange(t.Context(), "rl:v1:entries", 0, -1).Val())
	if strings.Count(written, "sk_l…cdef") != 3 || strings.Contains(written, "0123456789") {
		t.Errorf("want the key masked on disk, in the log and in Redis: %v\n%s", err, written)
	}
}

func TestKeyThatLooksMaskedCanBeBannedOnceItIsSeen(t *testing.T) {
	t.Parallel()
	s := start(t, config("", byUser))
	odd := get("/api", "X-User: sk_l…cdef", "X-Role: pro")
	s.admits(odd, 1, 1)
	s.command([]string{"inspect", "api", "sk_l…cdef"}, 0, "on this node it last had the limit 10")
	s.makes("ban", "api", "sk_l…cdef", "--for", "1h")
	s.admits(odd, 1, 0)
}

func TestNewNodeServesNobodyBeforeItHasAllEntries(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	records := make([]any, 30_000)
	for i := range records {
		records[i] = fmt.Sprintf(`{"id":"%d","kind":"unlimited","zone":"other","at":1}`, i+1)
	}
	redis.Client().RPush(t.Context(), "rl:v1:entries", records...)
	start(t, config(patientStore(redis.URL()), byUser)).makes("ban", "api", "ann", "--for", "1h")

	// Sixty pages at this distance take longer than a start waits for any one.
	distant := faultproxy.Start(t, redis.Addr)
	distant.SetDelay(25 * time.Millisecond)
	start(t, config(patientStore("redis://"+distant.Addr), byUser)).admits(ann, 1, 0)
}

func TestQueuedRequestsFollowAChangeOfTheirLimit(t *testing.T) {
	t.Parallel()
	backend, app := startHeldBackend(t)
	with := func(slots string) string {
		return config("", limited("api", "key {header.X-User}", "events "+slots, "algorithm concurrency {\nmax_wait 1h\n}")+"reverse_proxy {$APP}")
	}
	s := start(t, with("1"), app, stillClock)
	requests := s.sendLater(ann, 6)
	s.awaitMetric("waiting", 5)
	s.Reload(with("2"))
	backend.awaitArrivals(t, 2)
	s.makes("override", "api", "ann", "--times", "2")
	backend.awaitArrivals(t, 4)
	s.makes("ban", "api", "ann", "--for", "1h")
	requests.next().is(429).has("Retry-After: 3600")
	requests.are(1, 429)
	backend.answers(4)
	requests.are(4, 200)
}
