package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

// A loggedSite is a server whose access log is replayed through its own config.
type loggedSite struct {
	*site
	caddyfile, logPath string
	env                []string

	sent    int64
	replied atomic.Int64
	passed  time.Duration
}

var firstSite = regexp.MustCompile(`(?m)^(http://:\{\$PORT[:\d]*\}|\{\$SITE\}) \{\n`)

// startLogged adds a log, and more directives, to a Caddyfile's site.
func startLogged(t *testing.T, caddyfile, more string, env ...string) *loggedSite {
	path := filepath.Join(t.TempDir(), "access.log")
	caddyfile = firstSite.ReplaceAllStringFunc(caddyfile, func(opening string) string {
		return opening + "log {\noutput file " + path + "\n}\n" + more + "\n"
	})
	s := &loggedSite{site: start(t, caddyfile, env...), caddyfile: caddyfile, logPath: path}
	s.env = append(slices.Clone(env), "SITE="+s.URL, "PORT="+s.URL[strings.LastIndex(s.URL, ":")+1:])
	return s
}

// arrive sends a request, and returns once it has been answered or waits.
func (s *loggedSite) arrive(c call) {
	s.sent++
	// A microsecond for each keeps in order the requests of one instant.
	c.headers = append(slices.Clone(c.headers), fmt.Sprint("Sent-At: ", int64(storetest.Midnight)+s.passed.Microseconds()+s.sent))
	answered := make(chan struct{})
	go func() {
		s.send(c)
		s.replied.Add(1)
		close(answered)
	}()
	await.Until(s.t, time.Minute, "a request to be answered or to wait", func() bool {
		select {
		case <-answered:
			return true
		case <-time.After(20 * time.Millisecond):
			replied := s.replied.Load()
			return replied+int64(max(0, s.metric("waiting"))) == s.sent
		}
	})
}

// drive sends requests in bursts, on a node's still clock.
func (s *loggedSite) drive(requests int, longestPause time.Duration, next func(*rand.Rand) call) {
	random := rand.New(rand.NewPCG(7, 14))
	for range requests {
		if random.IntN(4) == 0 {
			pause := time.Duration(random.Int64N(int64(longestPause))).Round(time.Millisecond)
			s.advance(pause)
			s.passed += pause
		}
		s.arrive(next(random))
	}
	await.Until(s.t, time.Minute, "all answers", func() bool {
		s.advance(time.Second)
		return s.replied.Load() == s.sent
	})
}

var (
	sentAt     = regexp.MustCompile(`"Sent-At":\["(\d+)"\]`)
	loggedTime = regexp.MustCompile(`"ts":[\d.]+`)
	loggedSpan = regexp.MustCompile(`"(duration|rate_limit_wait)":[\d.e-]+`)
)

// log returns the log once it is whole. Caddy dates a line by the real time, so those of a
// node with a still clock get that clock's.
func (s *loggedSite) log() string {
	await.Until(s.t, time.Minute, "the access log", func() bool { return int64(strings.Count(readFile(s.t, s.logPath), "\n")) == s.sent })
	lines := slices.Collect(strings.Lines(readFile(s.t, s.logPath)))
	for i, line := range lines {
		if slices.Contains(s.env, stillClock) {
			lines[i] = loggedSpan.ReplaceAllString(loggedTime.ReplaceAllString(line, `"ts":`+sentAt.FindStringSubmatch(line)[1]), `"$1":0`)
		}
	}
	return strings.Join(lines, "")
}

// agrees wants the server's own counts in each zone but the unjudged, and some refusals in those that are to fire.
func (s *loggedSite) agrees(firing, unjudged string) replayReport {
	s.t.Helper()
	log := s.log()
	report := replayJSON(s.t, s.env, s.caddyfile, log)
	for name, zone := range report.Zones {
		count := func(outcome string) int64 {
			return int64(s.metric(decisions(name, outcome)) + s.metric(decisions(name, "dry_run_"+outcome)))
		}
		switch {
		case slices.Contains(strings.Fields(unjudged), name) == zone.Judged:
			s.t.Errorf("zone %s: judged is %v: %v", name, zone.Judged, zone.Notes)
		case zone.Judged && (zone.Refused != count("refused") || zone.Delayed != count("delayed")):
			s.t.Errorf("zone %s: the replay has refused %d and delayed %d, and the server %d and %d", name, zone.Refused, zone.Delayed, count("refused"), count("delayed"))
		}
	}
	for name := range strings.FieldsSeq(firing) {
		if zone := report.Zones[name]; zone.Refused == 0 || zone.Refused == zone.Requests {
			s.t.Errorf("zone %s has refused %d of %d, so the traffic shows little", name, zone.Refused, zone.Requests)
		}
	}
	if refused := int64(strings.Count(log, `"status":429`)); report.Requests != s.sent || unjudged == "" && report.Refused != refused {
		s.t.Errorf("%d of %d refused, want %d of %d", report.Refused, report.Requests, refused, s.sent)
	}
	return report
}

func pick[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func someClient(random *rand.Rand) string {
	return from(pick(random, "192.0.2.1", "192.0.2.1", "192.0.2.1", "198.51.100.9", "2001:db8::1", "2001:db8::2"))
}

// answerAsAsked takes its status, its cost and the size of its body from the query.
func answerAsAsked(w http.ResponseWriter, r *http.Request) {
	number := func(name string) int {
		n, _ := strconv.Atoi(r.URL.Query().Get(name))
		return n
	}
	w.Header().Set("X-Cost", r.URL.Query().Get("cost"))
	w.WriteHeader(max(number("status"), http.StatusOK))
	_, _ = w.Write(make([]byte, number("size")))
}

func TestAReplayAgreesWithTheServerForEachAlgorithm(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]string{
		"sliding_log":     "events 12",
		"sliding_counter": "events 12\nalgorithm sliding_counter",
		"fixed_window":    "events 12\nalgorithm fixed_window",
		"token_bucket":    "events 9\nalgorithm token_bucket {\nburst 7\n}",
		"leaky_bucket":    "events 12\nalgorithm leaky_bucket {\nmax_wait 3s\n}",
		"delay":           "events 9\ndelay 1s 2s",
		"ban":             "events 14\nban 15s",
		"count_status":    "events 5\ncount_status 401",
		"meter bytes":     "events 20kB\nmeter bytes",
		"meter header":    "events 60\nmeter header X-Cost",
		"dry_run":         "events 12\ndry_run",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			limit := "rate_limit {\nexempt path /health\ncost {\nPOST /export 3\n}\nzone z {\nkey {client_ip}\nwindow 10s\n" + options + "\n}\n}\nreverse_proxy {$APP}"
			s := startLogged(t, config("", limit), "", stillClock, startBackend(t, answerAsAsked))
			s.drive(150, 2*time.Second, func(random *rand.Rand) call {
				query := fmt.Sprintf("?status=%d&cost=%d&size=%d", pick(random, 200, 200, 401), random.IntN(12), random.IntN(4000))
				return get(pick(random, "/", "/a", "/health", "POST /export")+query, someClient(random))
			})
			s.agrees("z", "")
		})
	}
}

func TestAReplayAgreesOnRoutes(t *testing.T) {
	t.Parallel()
	s := startLogged(t, config("", `
		map {header.X-Plan} {tier} {
			gold pro
			default free
		}
		rewrite /old /api/new
		rate_limit all 50 1m
		handle_path /api/* {
			rate_limit /new {
				zone inner {
					key {header.X-Api-Key}
					events 2
					window 1m
					role {tier} {
						pro 4
					}
				}
				zone all
			}
			respond api
		}
		@bots header User-Agent *bot*
		handle @bots {
			invoke slowly
		}
		handle {
			file_server {
				root /nowhere
			}
		}
		handle_errors 404 {
			rate_limit scans 2 1m
			respond gone 404
		}
	}
	&(slowly) {
		rate_limit bots 2 1m
		respond bot`), "", stillClock)
	s.drive(200, 4*time.Second, func(random *rand.Rand) call {
		return get(pick(random, "/old", "/api/new", "/api/other", "/missing", "/api/a%2F..%2Fnew"), someClient(random),
			pick(random, "User-Agent: a bot", "User-Agent: b"), pick(random, "X-Api-Key: 1", "X-Api-Key: 2", "X_Api_Key: 3"), pick(random, "X-Plan: gold", "X-Plan: tin"))
	})
	s.agrees("all inner bots scans", "")
}

func TestAReplayAgreesOnRoutesWithoutAProxy(t *testing.T) {
	t.Parallel()
	s := startLogged(t, `{$SITE} {
		@keyed query key=*
		vars @keyed who {query.key}
		map {path} {kind} {
			/a first
		}
		rewrite /b /c
		handle /a {
			rate_limit {
				zone a {
					key "{kind} {vars.who}"
					events 3
					window 1m
				}
			}
		}
		handle {
			rate_limit /b b 4 1m
			@local client_ip 127.0.0.1
			rate_limit @local local 9 1m
		}
		respond ok
	}`, "", stillClock)
	s.drive(120, 9*time.Second, func(random *rand.Rand) call { return get(pick(random, "/a", "/a?key=1", "/a?key=2", "/b", "/c")) })
	s.agrees("a b local", "")
}

// Here the log is taken as it is, with the real time.
func TestAReplayAgreesOnSlotsAndTime(t *testing.T) {
	t.Parallel()
	entered, release := make(chan struct{}, 16), make(chan struct{})
	s := startLogged(t, config("", `
		rate_limit /slots {
			zone slots {
				key static
				events 2
				algorithm concurrency
			}
		}
		rate_limit /queue {
			zone queue {
				key static
				events 1
				algorithm concurrency {
					max_wait 1m
				}
			}
		}
		rate_limit /time {
			zone time {
				key static
				events 5ms
				window 1d
				meter time
			}
		}
		reverse_proxy {$APP}`), "", startBackend(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "hold" {
			entered <- struct{}{}
			<-release
		}
	}))
	// A command takes long enough to keep the steps apart, however late a line is dated.
	step := func() { s.Command("rate-limit", "status") }

	var held []replies
	for _, path := range []string{"/slots?hold", "/slots?hold", "/queue?hold", "/time?hold"} {
		held = append(held, s.sendLater(get(path), 1))
		<-entered
	}
	step()
	s.expect(get("/slots"), 429, 429, 429)
	queued := s.sendLater(get("/queue"), 2)
	s.awaitMetric("waiting", 2)
	step()
	close(release)
	for _, each := range held {
		each.are(1, 200)
	}
	queued.are(2, 200)
	step()
	s.expect(get("/slots"), 200)
	s.expect(get("/time"), 429, 429)
	s.sent = 12

	if report := s.agrees("slots time", ""); report.Zones["queue"].Delayed != 2 || strings.Count(s.log(), `"rate_limit_wait":`) != 2 {
		t.Errorf("%+v, from\n%s", report.Zones["queue"], s.log())
	}
}

func logging(headers ...string) (directives string) {
	for _, header := range headers {
		directives += fmt.Sprintf("log_append %s {header.%[1]s}\n", header)
	}
	return directives
}

func startExample(t *testing.T, name, more string) *loggedSite {
	if name == "" {
		return startLogged(t, readFile(t, "../Caddyfile.example"), more, stillClock)
	}
	return startLogged(t, example(t, name+".Caddyfile"), more, stillClock, "REDIS_URL=memory", startBackend(t, authService))
}

func TestAReplayAgreesOnTheExamples(t *testing.T) {
	t.Parallel()
	billing := func(random *rand.Rand) call {
		return get(pick(random, "POST /api/exports", "POST /api/exports", "POST /api/reports", "/api/health", "/api/invoices"), from(fmt.Sprint("192.0.2.", random.IntN(200))),
			pick(random, "Session: X-User=ann X-Tenant=acme", "Session: X-Api-Key-Id=k", "Session: X-Tenant=acme", "Session: X-Tenant=acme", "X-User: forged"))
	}
	for name, tt := range map[string]struct {
		example, logs, firing, unjudged string
		requests                        int
		longestPause                    time.Duration
		next                            func(*rand.Rand) call
	}{
		"Caddyfile.example": {"", "", "hello api queue account", "login", 160, time.Second / 6, func(random *rand.Rand) call {
			return pick(random, get("/hello"), get("/slow"), get("/slow"), get("POST /api/exports", "X-Api-Key: k"), get("/api/health"), get("/api/a"),
				get("/account", login("student", "demo")), get("/account", login("student", "wrong")), postForm("/login", fmt.Sprint("email=", random.Int())))
		}},
		"billing": {"billing", logging("X-User", "X-Tenant", "X-Api-Key-Id"), "user tenant ip api_key", "", 400, 20 * time.Millisecond, billing},
		"library": {"library", logging("X-User", "X-Role"), "login_ip register api advanced_search upload bulk", "login_email forgot_password refresh", 420, time.Second / 4, func(random *rand.Rand) call {
			c := pick(random, postJSON("/auth/login", fmt.Sprintf(`{"email":"%d"}`, random.Int())), get("POST /auth/register"), get("/api/search/advanced"),
				get("/api/search/advanced"), get("/api/books"), get("/api/books"), get(pick(random, "POST /api/upload", "POST /api/bulk")),
				postJSON(pick(random, "/auth/refresh", "/auth/forgot-password"), fmt.Sprintf(`{"email":"%d","refreshToken":"%[1]d"}`, random.Int())))
			c.headers = slices.Concat(c.headers, viaCloudflare("192.0.2.1"), []string{pick(random, "Session: X-User=ann X-Role=admin", "Session: X-User=bob")})
			return c
		}},
		"plans": {"plans", logging("X-User", "X-Role", "X-Limit", "X-Billing-Day"), "burst month", "", 160, 30 * time.Millisecond, func(random *rand.Rand) call {
			return get(pick(random, "/a", "/a", "/a", "/usage"), pick(random, "Session: X-User=ann", "Session: X-User=bob X-Role=pro X-Limit=25 X-Billing-Day=9"))
		}},
		"llm": {"llm", logging("X-User"), "", "tokens budget", 10, time.Second, func(*rand.Rand) call {
			return postJSON("/v1/chat/completions", `{"model":"small-1","max_tokens":5}`, "Session: X-User=ann")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startExample(t, tt.example, tt.logs)
			s.drive(tt.requests, tt.longestPause, tt.next)
			s.agrees(tt.firing, tt.unjudged)
		})
	}

	t.Run("billing, with no identity in its log", func(t *testing.T) {
		t.Parallel()
		s := startExample(t, "billing", "")
		s.drive(12, time.Second, billing)
		if notes := s.agrees("", "user tenant api_key").Zones["user"].Notes; !strings.Contains(fmt.Sprint(notes), `"log_append X-User {header.X-User}"`) {
			t.Errorf("the fix is not in %q", notes)
		}
	})
}

func TestAPacedDownloadLogsItsWait(t *testing.T) {
	t.Parallel()
	s := startLogged(t, config("", zoneWith("key static\nevents 1kB\nwindow 1s\nalgorithm leaky_bucket\nmeter bytes")+"reverse_proxy {$APP}"), "", stillClock, startBackend(t, answerAsAsked))
	download := s.sendLater(get("/?size=3000"), 1)
	await.Until(t, time.Minute, "the log to have a wait of over a second", func() bool {
		s.advance(100 * time.Millisecond)
		return regexp.MustCompile(`"rate_limit_wait":[1-9]`).MatchString(readFile(t, s.logPath))
	})
	download.are(1, 200)
}
