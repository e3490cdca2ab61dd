package e2e_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/caddysluice/caddy-sluice/internal/testkit/caddytest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/logtest"
)

type replayReport struct {
	Requests, Refused, Delayed int64
	SkippedLines               int64 `json:"skipped_lines"`
	Zones                      map[string]replayZone
	Notes                      []string
}

type replayZone struct {
	Requests, Refused, Delayed, Clients int64
	NotJudged                           int64 `json:"not_judged"`
	Judged                              bool
	Suggested                           struct{ P99, All int64 }
	Roles                               map[string]replayZone
	Worst                               []struct{ Key string }
	Notes                               []string
}

func tempFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	writeFile(t, path, content)
	return path
}

// offline runs replay or explain with a Caddyfile or JSON, and wants it to succeed.
func offline(t *testing.T, env []string, command, caddyfile string, input io.Reader, args ...string) string {
	t.Helper()
	name := "Caddyfile"
	if json.Valid([]byte(caddyfile)) {
		name = "caddy.json"
	}
	env = slices.DeleteFunc(slices.Clone(env), func(variable string) bool { return variable == stillClock }) // they have their own
	output, status := caddytest.Pipe(t, input, env, append([]string{"rate-limit", command, "--config", tempFile(t, name, caddyfile)}, args...)...)
	if status != 0 {
		t.Fatalf("%s has failed:\n%s", command, output)
	}
	return output
}

// lastLineOf passes over the warnings before the JSON.
func lastLineOf[T any](t *testing.T, output string) (report T) {
	t.Helper()
	if err := json.Unmarshal([]byte(output[strings.LastIndex(strings.TrimSpace(output), "\n")+1:]), &report); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	return report
}

func replayJSON(t *testing.T, env []string, caddyfile, log string, args ...string) replayReport {
	t.Helper()
	return lastLineOf[replayReport](t, offline(t, env, "replay", caddyfile, strings.NewReader(log), append(args, "--json")...))
}

func shop(directives string) string {
	return "example.com {\n" + directives + "\nreverse_proxy localhost:1\n}\n"
}

func zoneWith(options string) string { return "rate_limit {\nzone z {\n" + options + "\n}\n}\n" }

func shopLog(t *testing.T, options logtest.Options) string {
	var log strings.Builder
	if err := logtest.Write(&log, options); err != nil {
		t.Fatal(err)
	}
	return log.String()
}

// line is one of Caddy's JSON log, some seconds into a day. Of two fields with one name, the later counts.
func line(second float64, ofRequest, others string) string {
	return fmt.Sprintf(`{"ts":%.3f,"logger":"http.log.access","request":{"remote_ip":"192.0.2.1","method":"GET","host":"example.com","uri":"/","tls":{},"headers":{}%s},`+
		`"duration":0,"status":200%s}`+"\n", 1_800_000_000+second, ofRequest, others)
}

const commonLine = `192.0.2.1 - - [02/Jan/2027:10:00:00 +0000] "GET / HTTP/1.1" 200 5` + "\n"

func TestTheSuggestedLimitIsTheLeastThatTouchesNobody(t *testing.T) {
	t.Parallel()
	log := shopLog(t, logtest.Options{Lines: 2500, VisitsAMinute: 60, Clients: 150})
	for name, options := range map[string]string{
		"sliding_log":     "window 1m",
		"sliding_counter": "window 1m\nalgorithm sliding_counter",
		"fixed_window":    "window 1m\nalgorithm fixed_window",
		"calendar":        "window day",
		"long window":     "window 2h",
		"token_bucket":    "window 1m\nalgorithm token_bucket",
		"burst":           "window 1m\nalgorithm token_bucket {\nburst 15\n}",
		"leaky_bucket":    "window 1m\nalgorithm leaky_bucket {\nmax_wait 2s\n}",
		"concurrency":     "algorithm concurrency",
		"count_status":    "window 5m\ncount_status 401",
		"cost":            "window 1m\ncost {\n/images/* 0\n/products/* 2\n}",
		"ban":             "window 1m\nban 1h",
		"meter bytes":     "window 1d\nmeter bytes",
		"meter time":      "window 1s\nalgorithm fixed_window\nmeter time",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The first limit refuses most requests, and must not hide them from the second.
			with := func(first, events int64) replayZone {
				limits := fmt.Sprintf("rate_limit first %d 1m\n", first) + zoneWith(fmt.Sprint("key {client_ip}\nevents ", events, map[string]string{"meter time": "ms"}[name], "\n", options))
				return replayJSON(t, nil, shop(limits), log, "--suggest").Zones["z"]
			}
			suggested := with(1, 2).Suggested
			if enough, less := with(1e6, suggested.All), with(1e6, suggested.All-1); enough.Refused != 0 || less.Refused == 0 || enough.Suggested != suggested {
				t.Errorf("%+v: that refuses %d and suggests %+v, and one less refuses %d", suggested, enough.Refused, enough.Suggested, less.Refused)
			}
		})
	}
}

func TestEachRoleGetsASuggestionAndNoDelayTouchesAClient(t *testing.T) {
	t.Parallel()
	log := strings.Repeat(line(0, "", `,"user_id":"ann"`), 9) + strings.Repeat(line(1, "", `,"user_id":"bob"`), 4) + strings.Repeat(line(1, "", `,"user_id":"cron"`), 30)
	limit := zoneWith("key {http.auth.user.id}\nevents 2\nwindow 1m\ndelay 1s\nrole {http.auth.user.id} {\nann 5\ncron unlimited\n}")
	z := replayJSON(t, nil, shop(limit), log, "--suggest").Zones["z"]
	if z.Suggested.All != 4 || z.Roles["ann"].Suggested.All != 9 || len(z.Roles) != 1 || z.Refused != 3+1 || z.Delayed != 2 || z.Clients != 2 {
		t.Errorf("%+v", z)
	}
}

func TestARoleKeepsItsBurstAndAContractIsInNoSuggestion(t *testing.T) {
	t.Parallel()
	log := strings.Repeat(line(0, "", `,"user_id":"ann"`), 3) + strings.Repeat(line(30, "", `,"user_id":"ann"`), 3) + line(0, "", "") + strings.Repeat(line(0, "", `,"user_id":"99"`), 50)
	limit := zoneWith("key {http.auth.user.id}\nevents {http.auth.user.id} 2\nwindow 1m\nalgorithm token_bucket\nrole {http.auth.user.id} {\nann 2 3\n}")
	if z := replayJSON(t, nil, shop(limit), log, "--suggest").Zones["z"]; z.Suggested.All != 1 || z.Roles["ann"].Suggested.All != 6 || z.Clients != 3 {
		t.Errorf("%+v", z)
	}
}

// The log is longer than the batches that are used again, and than the time between two sweeps.
func TestALongLogCountsEachRequestOnce(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	var refused int64
	sent := map[[2]int]int{}
	for i := range 80_000 {
		at, client := time.Unix(1_800_000_000+int64(i/40), 0), i*i%1009
		fmt.Fprintf(&log, "host%d.example - - [%s] \"GET / HTTP/1.1\" 200 5\n", client, at.Format("02/Jan/2006:15:04:05 -0700"))
		if sent[[2]int{client, i / 2400}]++; sent[[2]int{client, i / 2400}] > 4 {
			refused++
		}
	}
	z := replayJSON(t, nil, shop(zoneWith("key {client_ip}\nevents 4\nwindow 1m\nalgorithm fixed_window")), log.String()).Zones["z"]
	if z.Refused != refused || z.Clients != 505 || !strings.HasSuffix(z.Worst[0].Key, ".example") {
		t.Errorf("%+v, want %d refused", z, refused)
	}
}

func TestARefusedRequestWouldHaveTakenAsLongAsItsPrecedent(t *testing.T) {
	t.Parallel()
	const refusal = `,"status":429,"rate_limit_zone":"z"`
	for path, want := range map[string]int64{"/reports/1": 4, "/reports/2": 4, "/other": 2} {
		log := line(9, `,"uri":"/reports/1"`, `,"duration":9`) + line(0.5, `,"uri":"/quick"`, "")
		for second := range 3 {
			log += line(float64(1+second), `,"uri":"`+path+`"`, refusal)
		}
		if got := replayJSON(t, nil, shop(zoneWith("key static\nevents 1\nalgorithm concurrency")), log, "--suggest").Zones["z"].Suggested.All; got != want {
			t.Errorf("%s: %d slots, want %d", path, got, want)
		}
	}
}

func TestAZoneInTwoHandlersCountsARefusedRequestOnce(t *testing.T) {
	t.Parallel()
	limits := "rate_limit a 1 1m\nrate_limit z 9 1m\nrate_limit {\ncost 2\nzone z\n}"
	if z := replayJSON(t, nil, shop(limits), strings.Repeat(line(0, "", ""), 3), "--suggest").Zones["z"]; z.Requests != 3 || z.Suggested.All != 6 {
		t.Errorf("%+v", z)
	}
}

func filtered(filter string) string { return "log {\nformat filter {\n" + filter + "\n}\n}\n" }

func TestAReplayNamesWhatItCannotKnow(t *testing.T) {
	t.Parallel()
	const limit, forwardAuth = "events 1\nwindow 1m\n", "forward_auth localhost:1 {\nuri /auth\ncopy_headers Remote-User>X-User\n}\n"
	afterAuth := func(options string) string {
		return strings.Replace(zoneWith(limit+options), "rate_limit", "rate_limit_after_auth", 1)
	}
	withToken := line(0, `,"headers":{"Authorization":["REDACTED"],"Cookie":["REDACTED"],"X-User":["forged"],"X-Key":["k"]}`, `,"who":"ann"`)
	for name, tt := range map[string]struct {
		site, line string
		// lacks is empty if the zone is judged, and so refuses the second request.
		lacks string
	}{
		"a body":                         {zoneWith(limit + "key {body.email}"), withToken, "the request's body"},
		"a credential":                   {zoneWith(limit + "key {header.Authorization}"), withToken, "Authorization, which the log has as REDACTED"},
		"a cookie":                       {zoneWith(limit + "key {cookie.sid}"), withToken, "Cookie, which the log has as REDACTED"},
		"a cookie after a known key":     {zoneWith(limit + "key {header.X-Key} {cookie.sid}"), withToken, ""},
		"a cookie after a missing key":   {zoneWith(limit + "key {header.X-Other} {cookie.sid}"), withToken, "Cookie"},
		"only that there is a token":     {zoneWith(limit + "key static\nmatch header Authorization *"), withToken, ""},
		"what a token starts with":       {zoneWith(limit + "key static\nmatch header Authorization Bearer*"), withToken, "Authorization"},
		"an exemption by a token":        {"rate_limit {\nexempt header Authorization x\nzone z {\nkey static\n" + limit + "}\n}", withToken, "Authorization"},
		"a cost by a token":              {"@a header Authorization x\n" + zoneWith(limit+"key static\ncost {\n@a 0\n}"), withToken, "Authorization"},
		"a route by a token":             {"@a header Authorization x\nhandle @a {\nrate_limit z 1 1m\n}", withToken, "Authorization"},
		"a role mapped from a token":     {"map {header.Authorization} {tier} {\nx pro\n}\n" + zoneWith(limit+"key static\nrole {tier} {\npro 9\n}"), withToken, "Authorization"},
		"a forged identity":              {forwardAuth + afterAuth("key {header.X-User}"), withToken, "X-User, which forward_auth sets"},
		"a logged identity":              {"log_append who {header.x-user}\n" + forwardAuth + afterAuth("key {header.X-User}"), withToken, ""},
		"one that another config logged": {forwardAuth + afterAuth("key {header.X-User}"), line(0, "", `,"x-user":"ann"`), ""},
		"one of a request refused before it": {
			"rate_limit first 9 1m\n" + forwardAuth + afterAuth("key {header.X-User}"), line(0, "", `,"X-User":"forged","status":429,"rate_limit_zone":"first"`), "X-User",
		},
		"a user before there were any":        {"basic_auth {\nann {env.NO_HASH}\n}\n" + afterAuth("key {http.auth.user.id}"), withToken, "{http.auth.user.id}"},
		"a redacted parameter":                {zoneWith(limit + "key {query.key}"), line(0, `,"uri":"/?key=REDACTED"`, ""), "parameter key, which the log has as REDACTED"},
		"a deleted parameter":                 {filtered("request>uri query {\ndelete key\n}") + zoneWith(limit+"key {query.key}"), withToken, "parameter key, which a log filter"},
		"a hashed parameter":                  {filtered("request>uri query {\nhash key\n}") + zoneWith(limit+"key {query.key}"), line(0, `,"uri":"/?key=ab"`, ""), ""},
		"a replaced header":                   {filtered("request>headers>X-Key replace k") + zoneWith(limit+"key {header.X-Key}"), withToken, "X-Key, which a log filter"},
		"a deleted header":                    {filtered("request>headers>X-Other delete") + zoneWith(limit+"key {header.X-Other}"), withToken, "X-Other, which a log filter"},
		"a header that is there all the same": {filtered("request>headers>X-Key delete") + zoneWith(limit+"key {header.X-Key}"), withToken, ""},
		"a certificate":                       {zoneWith(limit + "key {tls_client_subject}"), withToken, "tls.client.subject"},
		"tokens":                              {zoneWith(limit + "key static\nmeter llm_tokens"), withToken, "the tokens"},
		"a response route":                    {"reverse_proxy /a localhost:1 {\nhandle_response {\nrate_limit z 1 1m\n}\n}", withToken, "handle_response"},
		"a header in the Common format":       {zoneWith(limit + "key {header.User-Agent}"), commonLine, "User-Agent, which is not in the log"},
		"an agent in the Combined":            {zoneWith(limit + "key {header.User-Agent}"), strings.TrimSpace(commonLine) + ` "-" "curl"` + "\n", ""},
		"slots without a duration":            {zoneWith("key static\nevents 1\nalgorithm concurrency"), commonLine, "the request's duration"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			z := replayJSON(t, nil, shop(tt.site), tt.line+tt.line).Zones["z"]
			if isJudged := tt.lacks == ""; z.Judged != isJudged || (z.Refused == 1) != isJudged || !strings.Contains(fmt.Sprint(z.Notes), tt.lacks) {
				t.Errorf("%+v", z)
			}
		})
	}
}

func TestWhatALogSaysOfARequest(t *testing.T) {
	t.Parallel()
	const byIP, guard = "rate_limit z 2 1m\n", "rate_limit {\nzone z {\nkey static\nevents 2\nwindow 1m\ncount_status 401\n}\n}\n"
	five := func(ofRequest, others string) string { return strings.Repeat(line(0, ofRequest, others), 5) }
	sso := shop("forward_auth localhost:1 {\nuri /auth\ncopy_headers X-User\n}\nrate_limit_after_auth z 2 1m")
	slot := zoneWith("key static\nevents 1\nalgorithm concurrency")
	for name, tt := range map[string]struct {
		caddyfile, log string
		refused        int64
		note           string
	}{
		"a 429 is demand":                        {shop(byIP), five("", `,"status":429`), 3, "counts as demand"},
		"the guard's 429 was a failure":          {shop(guard), five("", `,"status":429,"rate_limit_zone":"z"`), 3, ""},
		"another zone's 429 was none":            {shop(guard), five("", `,"status":429,"rate_limit_zone":"other"`), 0, ""},
		"a hang-up is no failure":                {shop(strings.Replace(guard, "401", "4xx", 1)), five("", `,"status":499`), 0, ""},
		"respond gives the log's":                {"example.com {\n" + guard + "respond ok\n}", five("", `,"status":401`), 3, ""},
		"so does no handler":                     {"example.com {\n" + guard + "}", five("", `,"status":401`), 3, ""},
		"turned away by basic_auth":              {shop("basic_auth {\nann x\n}\nrate_limit_after_auth z 2 1m"), five("", `,"status":401`), 0, "turned away"},
		"sent to log in":                         {sso, five("", `,"status":302,"X-User":""`), 0, "turned away"},
		"sent to log in, with a forged identity": {sso, five(`,"headers":{"X-User":["ann"]}`, `,"status":302,"X-User":"ann"`), 0, "turned away"},
		"a user's redirect":                      {sso, five("", `,"status":302,"X-User":"ann"`), 3, ""},
		"a redirect where anyone passes":         {sso, line(0, "", `,"X-User":""`) + five("", `,"status":302,"X-User":""`), 4, "taken to have passed"},
		"a redirect that a second limit refuses": {strings.Replace(sso, "forward_auth", "rate_limit first 9 1m\nforward_auth", 1), five("", `,"status":302`), 3, "5 requests: a redirect"},
		"a redirect where no identity is logged": {sso, five("", `,"status":302`), 3, "taken to have passed"},
		"a sampled log":                          {shop("log {\nsampling {\nfirst 3\n}\n}\n" + byIP), five("", ""), 3, "samples a log"},
		"log_skip":                               {shop("log_skip /a\n" + byIP), five("", ""), 3, "has log_skip"},
		"masked addresses":                       {shop(filtered("request>remote_ip ip_mask 24") + byIP), five("", ""), 3, "changes request>remote_ip"},
		"the config's time_key":                  {shop("log {\nformat json {\ntime_key at\n}\n}\n" + byIP), strings.ReplaceAll(five("", ""), `"ts"`, `"at"`), 3, ""},
		"an error that is answered otherwise":    {shop(guard + "handle_errors 401 {\nredir * /login 302\n}"), five("", `,"status":302`), 0, "handle_errors answers"},
		"a request starts before its line": {
			shop("rate_limit z 1 10s"), line(0, "", "") + line(15, "", `,"duration":9`), 1, "",
		},
		"a wait is not the backend's time": {shop(slot), line(9, "", `,"duration":9,"rate_limit_wait":8`) + line(2, "", ""), 0, ""},
		"a slot comes too late for one": {
			shop(zoneWith("key static\nevents 1\nalgorithm concurrency {\nmax_wait 150s\n}")), strings.Repeat(line(60, "", `,"duration":60`), 4), 1, "",
		},
		"the config's duration_format": {
			shop("log {\nformat json {\nduration_format ms\n}\n}\n" + slot), line(9, "", `,"duration":9000`) + line(2, "", "") + line(-5, "", ""), 1, "",
		},
		"another host":         {shop(byIP), five(`,"host":"other.example"`, ""), 0, "no site has, such as other.example"},
		"another port":         {shop(byIP), five(`,"host":"Example.com:8443"`, ""), 3, ""},
		"the site of its port": {"example.com:8443 {\n}\n" + shop(byIP), five(`,"host":"example.com:8443"`, ""), 0, ""},
		"the second site":      {"a.example.com {\nrate_limit other 1 1m\n}\n*.example.com {\n" + byIP + "}", five(`,"host":"b.example.com"`, ""), 3, ""},
		"a redirect to HTTPS":  {shop(byIP), strings.ReplaceAll(five("", `,"status":308`), `"tls":{},`, ""), 0, "redirected"},
		"a proxy that the config does not trust": {
			shop(byIP), five(`,"client_ip":"203.0.113.1"`, "") + five(`,"client_ip":"203.0.113.2"`, ""), 6, "does not trust, such as 192.0.2.1",
		},
		"a forged address that the log believes": {
			"{\nservers {\ntrusted_proxies static 192.0.2.1\n}\n}\n" + shop(byIP),
			five(`,"client_ip":"1.1.1.1","headers":{"X-Forwarded-For":["1.1.1.1, 203.0.113.1"]}`, "") + five(`,"client_ip":"2.2.2.2","headers":{"X-Forwarded-For":["2.2.2.2, 203.0.113.1"]}`, ""), 8, "",
		},
		"a route by the client behind a proxy": {
			"{\nservers {\ntrusted_proxies static 192.0.2.1\n}\n}\n" + shop("@one client_ip 203.0.113.1\nhandle @one {\n"+byIP+"}"),
			five(`,"client_ip":"203.0.113.1","headers":{"X-Forwarded-For":["203.0.113.1"]}`, ""), 3, "",
		},
		"a user is not the next request's": {
			shop(zoneWith("key {http.auth.user.id}\nevents 5\nwindow 1m")), five("", `,"user_id":"ann"`) + five("", ""), 0, "",
		},
		"a header that Caddy drops": {
			shop(zoneWith("key {header.X_Key}\nevents 5\nwindow 1m")), five(`,"headers":{"X_key":["a"]}`, "") + five(`,"headers":{"X_key":["b"]}`, ""), 5, "",
		},
		"a host that is changed": {
			`{"apps": {"http": {"servers": {"a": {"routes": [{"handle": [{"handler": "headers", "request": {"set": {"Host": ["b.example"]}}}]},
			{"match": [{"host": ["b.example"]}], "handle": [{"handler": "rate_limit", "rate_limits": {"z": {"key": "static", "max_events": 2, "window": "1m"}}}]}]}}}}}`,
			five("", ""), 3, "",
		},
		"a full table": {"{\nrate_limit {\nmax_keys 1\n}\n}\n" + shop(byIP), strings.Repeat(line(0, "", "")+line(0, `,"remote_ip":"::2"`, ""), 3), 0, "Raise max_keys"},
		"which Redis would not be": {
			"{\nrate_limit {\nstore {env.NO_URL}\nmax_keys 1\n}\n}\n" + shop(byIP), strings.Repeat(line(0, "", "")+line(0, `,"remote_ip":"::2"`, ""), 3), 2, "",
		},
		"clients by name": {shop(byIP), strings.Repeat(strings.Replace(commonLine, "192.0.2.1", "a.example", 1)+strings.Replace(commonLine, "192.0.2.1", "b.example", 1), 3), 2, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if r := replayJSON(t, nil, tt.caddyfile, tt.log); r.Refused != tt.refused || r.SkippedLines > 0 || !strings.Contains(fmt.Sprint(r.Notes, r.Zones["z"].Notes), tt.note) {
				t.Errorf("%+v", r)
			}
		})
	}
}

func TestConnectionsThatAreLoggedHoursLateMakeNoBurstAndKeepTheirSlots(t *testing.T) {
	t.Parallel()
	const others, other = 56_000, `,"host":"other.example"`
	var log strings.Builder
	for i := range others {
		log.WriteString(line(float64(i), other, ""))
	}
	for i := range 5 {
		log.WriteString(line(others, "", fmt.Sprint(`,"duration":`, others-60*i)))
	}
	path := tempFile(t, "access.log", log.String())
	if r := replayJSON(t, nil, shop("rate_limit z 2 10s"), "", path); r.Refused != 0 || r.Requests != others+5 || !strings.Contains(fmt.Sprint(r.Notes), "5 requests: left out") {
		t.Errorf("%+v", r)
	}
	slots := shop("rate_limit y 2 10s\n" + zoneWith("key static\nevents 3\nalgorithm concurrency"))
	if r := replayJSON(t, nil, slots, "", path); r.Refused != 2 || r.Zones["z"].Refused != 2 || r.Requests != others+5 || len(r.Notes) != 1 {
		t.Errorf("%+v", r)
	}
}

func gzipped(text string) string {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, _ = io.WriteString(w, text) // a buffer takes all
	_ = w.Close()
	return compressed.String()
}

func TestALogGivesOneReportHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	for _, combined := range []bool{false, true} {
		log, caddyfile := shopLog(t, logtest.Options{Lines: 900, VisitsAMinute: 30, Clients: 20, Combined: combined}), shop("rate_limit z 9 1m")
		want := offline(t, nil, "replay", caddyfile, strings.NewReader(log), "--suggest", "-")
		var nodes [2]string
		for i, each := range slices.Collect(strings.Lines(log)) {
			nodes[i%2] += each
		}
		for name, files := range map[string][]string{
			"CRLF, a byte order mark and blank lines": {"\ufeff" + strings.ReplaceAll(log, "\n", "\r\n \r\n")},
			"two nodes and an empty file":             {gzipped(nodes[1]), "", nodes[0]},
		} {
			args := []string{"--suggest"}
			for _, content := range files {
				args = append(args, tempFile(t, "access.log", content))
			}
			if got := offline(t, nil, "replay", caddyfile, nil, args...); got != want || !strings.Contains(got, "WORST CLIENTS") {
				t.Errorf("%s:\n%s\nwant\n%s", name, got, want)
			}
		}
	}
}

func TestAReportIsMaskedPlainAndNarrow(t *testing.T) {
	t.Parallel()
	const secret = "sk-live-0123456789abcdefghij"
	caddyfile := shop(zoneWith("key {header.X-Key}\nevents 1\nwindow 1m"))
	log := strings.Repeat(line(0, `,"headers":{"X-Key":["`+secret+`"]}`, "")+line(0, `,"headers":{"X-Key":["\u001b[2J\u009b`+strings.Repeat("x", 300)+`\u202e"]}`, ""), 2) +
		line(0, `,"host":"\u001b]0;title\u0007"`, "") + line(0, `,"uri":"/\u001b[31m"`, "") + "\x1b[5m\x9b" + strings.Repeat("?", 200) + "\n"

	for _, args := range [][]string{{"--suggest"}, {"--reveal"}, {"--json", "--reveal"}} {
		output := offline(t, nil, "replay", caddyfile, strings.NewReader(log), args...)
		if strings.ContainsAny(output, "\x1b\x07\u009b\u202e") || !utf8.ValidString(output) || strings.Contains(output, secret) != slices.Contains(args, "--reveal") {
			t.Errorf("%v: %q", args, output)
		}
		for each := range strings.Lines(output) {
			if args[0] != "--json" && utf8.RuneCountInString(each) > 80+1 {
				t.Errorf("%v: too wide: %s", args, each)
			}
		}
		if args[0] == "--suggest" && (!strings.Contains(output, "sk-l…ghij") || !strings.Contains(output, "2 lines skipped:\n  standard input:6: ")) {
			t.Errorf("%s", output)
		} else if args[0] == "--json" && !strings.HasPrefix(output, `{"requests":5,"refused":2,"skipped_lines":2,"zones":{"z":{"refused":2,`) {
			t.Errorf("%s", output)
		}
	}
}

func TestNothingIsContactedAndNothingIsWritten(t *testing.T) {
	t.Parallel()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	home := t.TempDir()
	state := filepath.Join(home, "caddy", "rate_limit")
	if err := os.MkdirAll(state, 0o700); err != nil {
		t.Fatal(err)
	}
	env := []string{"HOME=" + home, "XDG_DATA_HOME=" + home, "XDG_CONFIG_HOME=" + home, "XDG_CACHE_HOME=" + home, "APP=" + listener.Addr().String()}
	caddyfile := `{
		admin {$APP}
		storage file_system {$HOME}/storage
		log {
			output file {$HOME}/caddy.log
		}
		rate_limit {
			store STORE {
				tls_ca /no/ca.pem
			}
		}
	}
	example.com {
		tls /no/cert.pem /no/key.pem
		log {
			output net {$APP}
		}
		forward_auth {$APP} {
			uri /auth
		}
		rate_limit z 1 1d
		reverse_proxy {$APP} {
			health_uri /health
		}
	}
	internal.example.com {
		tls internal
		acme_server
	}`
	for _, store := range []string{"{env.NO_REDIS_URL}", "rediss://{$APP}"} {
		caddyfile := strings.Replace(caddyfile, "STORE", store, 1)
		if report := replayJSON(t, env, caddyfile, strings.Repeat(line(0, "", "")+line(100, "", ""), 2)); report.Refused != 3 {
			t.Errorf("%+v", report)
		}
		if got := explainJSON(t, env, caddyfile, "--times", "2", "https://example.com/").Statuses; !slices.Equal(got, []int{200, 429}) {
			t.Error(got)
		}
	}
	for dir, had := range map[string]int{home: 1, filepath.Dir(state): 1, state: 0} {
		if has, _ := os.ReadDir(dir); len(has) != had {
			t.Errorf("%s has %v", dir, has)
		}
	}
	// A connection would be waiting by now.
	_ = listener.SetDeadline(time.Now().Add(50 * time.Millisecond))
	if _, err := listener.Accept(); err == nil {
		t.Error("something has connected")
	}
}

// A plugin that is not built in shows that none is provisioned.
func TestPluginsAreNamedAndNotRun(t *testing.T) {
	t.Parallel()
	limit := func(name, key, match string) string {
		return fmt.Sprintf(`{"handler": "rate_limit", "rate_limits": {%q: {"@id": %[1]q, "key": %q, "max_events": 1, "window": "1m", "match": [%s]}}}`, name, key, match)
	}
	config := tempFile(t, "caddy.json", `{"apps": {"layer4": {}, "http": {"servers": {"a": {"listen": [":{env.NO_PORT}"], "trusted_proxies": {"source": "cloudflare"}, "routes": [{"handle": [
		{"handler": "log_append", "key": "tenant", "value": "{http.auth.user.tenant}"}, {"handler": "waf"}, {"handler": "authentication", "providers": {"jwt": {}}},`+
		limit("geo", "static", `{"not": [{"country": ["XX"]}]}`)+","+limit("role", "{http.auth.user.role}", "")+","+limit("tenant", "{http.auth.user.tenant}", "")+`]}]}}}}}`)
	log := line(0, "", `,"user_id":"a","tenant":"x"`) + line(0, "", `,"user_id":"b","tenant":"x"`) + line(0, "", `,"user_id":"c","tenant":"y"`)
	output, _ := caddytest.Pipe(t, strings.NewReader(log), nil, "rate-limit", "replay", "--json", "--config", config)
	r := lastLineOf[replayReport](t, output)
	if r.Zones["geo"].Judged || r.Zones["role"].Judged || r.Zones["tenant"].Refused != 1 || len(r.Notes) != 4 || !strings.Contains(output, "log_append role {http.auth.user.role}") {
		t.Error(output)
	}
}

func TestOfflineMistakesNameTheirFix(t *testing.T) {
	t.Parallel()
	good, two := tempFile(t, "Caddyfile", shop("rate_limit z 1 1m")), tempFile(t, "Caddyfile", shop("rate_limit z 1 1m")+"b.example {\nrate_limit y 1 1m\n}")
	log := tempFile(t, "access.log", commonLine)
	for want, args := range map[string][]string{
		"Combined Log Format. Line 2, \"hello\"": {"replay", "-c", good, log, tempFile(t, "notes", "\nhello\n")},
		"its lines are other loggers'":           {"replay", "-c", good, tempFile(t, "caddy.log", `{"ts":1800000000,"logger":"tls","msg":"x"}`)},
		"the log is empty":                       {"replay", "-c", good, tempFile(t, "empty", "")},
		"no such file":                           {"replay", "-c", good, log + ".1"},
		"would count twice":                      {"replay", "-c", good, log, log},
		"give one with --host":                   {"replay", "-c", two, log},
		"--host: no site":                        {"replay", "-c", two, "--host", "https://b.example", log},
		"docker logs":                            {"replay", "-c", good, tempFile(t, "json.log", `{"log":"GET /?key=secret"}`)},
		"has no rate_limit":                      {"replay", "-c", tempFile(t, "Caddyfile", shop("")), log},
		"rate_limit_after_auth":                  {"replay", "-c", tempFile(t, "Caddyfile", shop("basic_auth {\na b\n}\n"+zoneWith("key {http.auth.user.id}\nevents 1\nwindow 1m"))), log},
		"give a whole URL":                       {"explain", "-c", two, "/"},
		`has the host "c.example"`:               {"explain", "-c", two, "https://c.example/"},
		`write it as "Name: value"`:              {"explain", "-c", good, "-H", "Bearer secret", "/"},
		"--ip:":                                  {"explain", "-c", good, "--ip", "me", "/"},
		"--times must be":                        {"explain", "-c", good, "--times", "0", "/"},
	} {
		if output, status := caddytest.Run(t, nil, append([]string{"rate-limit"}, args...)...); status != 1 || !strings.Contains(output, want) || strings.Contains(output, "secret") {
			t.Errorf("%v: status %d, and no %q in\n%s", args, status, want, output)
		}
	}
	if output, _ := caddytest.Run(t, nil, "rate-limit", "replay", "-c", two, "--host", "b.example", "--json", log); lastLineOf[replayReport](t, output).Zones["y"].Requests != 1 {
		t.Error(output)
	}
}
