package e2e_test

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/caddyserver/caddy/v2/modules/standard"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/caddytest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// Tests mostly wait for their processes, so more of them run at once than there are
// cores. A -parallel flag is parsed later, and wins.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", strconv.Itoa(min(3*runtime.GOMAXPROCS(0), 16))); err != nil {
		panic(err)
	}
	caddytest.Main(m, caddyMain)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// config makes a Caddyfile of one site. Loopback is a trusted proxy, so that a
// test can be any client.
func config(global, site string) string {
	return fmt.Sprintf(`{
	servers {
		trusted_proxies static 127.0.0.1
		trusted_proxies_strict
	}
	rate_limit {
		%s
	}
}
http://:{$PORT} {
	%s
}
`, global, site)
}

// patientStore has a timeout that a busy machine does not reach.
func patientStore(url string) string { return "store " + url + " {\ntimeout 20s\n}" }

// onEachStore runs test with the global option of each kind of store.
func onEachStore(t *testing.T, test func(t *testing.T, store string)) {
	t.Run("memory", func(t *testing.T) { test(t, "store memory") })
	t.Run("redis", func(t *testing.T) { test(t, patientStore(redistest.Start(t).URL())) })
}

// A site is a running Caddy, and a client for it.
type site struct {
	*caddytest.Node
	t      *testing.T
	client *http.Client
}

func start(t *testing.T, caddyfile string, env ...string) *site {
	t.Helper()
	s := &site{Node: caddytest.Start(t, caddyfile, env...), t: t, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	t.Cleanup(s.client.CloseIdleConnections)
	return s
}

// Reload drops the idle connections, which the old config is about to close.
func (s *site) Reload(caddyfile string) {
	s.t.Helper()
	s.Node.Reload(caddyfile)
	s.client.CloseIdleConnections()
}

// overHTTP2 is another client of a site that speaks h2c.
func (s *site) overHTTP2() *site {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	other := &site{Node: s.Node, t: s.t, client: &http.Client{Transport: &http.Transport{Protocols: protocols}}}
	s.t.Cleanup(other.client.CloseIdleConnections)
	return other
}

// A call is a request. Its target is a path, perhaps after a method.
type call struct {
	target  string
	headers []string // as "Name: value"
	body    string
}

func get(target string, headers ...string) call { return call{target: target, headers: headers} }

func postJSON(path, body string, headers ...string) call {
	return call{"POST " + path, append(headers, "Content-Type: application/json"), body}
}

func from(ip string) string { return "X-Forwarded-For: " + ip }

func (s *site) request(ctx context.Context, c call) *http.Request {
	method, path, found := strings.Cut(c.target, " ")
	if !found {
		method, path = http.MethodGet, c.target
	}
	r, err := http.NewRequestWithContext(ctx, method, s.URL+path, strings.NewReader(c.body))
	if err != nil {
		panic(err)
	}
	for _, header := range c.headers {
		name, value, _ := strings.Cut(header, ": ")
		if r.Header.Add(name, value); name == "Host" {
			r.Host = value
		}
	}
	return r
}

// A reply has status 0 if the request failed, which also fails the test.
type reply struct {
	status int
	header http.Header
	body   string
	t      *testing.T
}

func (s *site) send(c call) reply {
	s.t.Helper()
	return s.do(s.request(s.t.Context(), c))
}

func (s *site) do(r *http.Request) reply {
	s.t.Helper()
	response, err := s.client.Do(r)
	if err != nil {
		s.t.Errorf("%s: %v", r.URL.Path, err)
		return reply{t: s.t}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Errorf("%s: %v", r.URL.Path, err)
	}
	return reply{response.StatusCode, response.Header, string(body), s.t}
}

func (r reply) is(status int) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("status %d, want %d; headers %v, body %q", r.status, status, r.header, r.body)
	}
	return r
}

// has checks that each "Name: value" comes exactly once, and each "Name:" never.
func (r reply) has(headers ...string) reply {
	r.t.Helper()
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		want := slices.DeleteFunc([]string{strings.TrimSpace(value)}, func(v string) bool { return v == "" })
		if got := r.header.Values(name); !slices.Equal(got, want) {
			r.t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	return r
}

func (r reply) says(text string) {
	r.t.Helper()
	if !strings.Contains(r.body, text) {
		r.t.Errorf("the body %q lacks %q", r.body, text)
	}
}

func (r reply) number(header string) int {
	r.t.Helper()
	n, err := strconv.Atoi(r.header.Get(header))
	if err != nil {
		r.t.Fatalf("%s: %v", header, err)
	}
	return n
}

// expect sends c once for each status.
func (s *site) expect(c call, statuses ...int) {
	s.t.Helper()
	for _, status := range statuses {
		s.send(c).is(status)
	}
}

// admits sends c that many times in a row, and wants 429 for all that do not pass.
func (s *site) admits(c call, sent, want int) {
	s.t.Helper()
	counts := map[int]int{}
	for range sent {
		counts[s.send(c).status]++
	}
	if counts[http.StatusOK] != want || counts[http.StatusTooManyRequests] != sent-want {
		s.t.Fatalf("%s: statuses %v, want %d of %d to pass", c.target, counts, want, sent)
	}
}

// atOnce makes n requests in parallel, and counts their statuses.
func atOnce(n int, send func(i int) reply) map[int]int {
	var mu sync.Mutex
	var all sync.WaitGroup
	counts := map[int]int{}
	for i := range n {
		all.Go(func() {
			status := send(i).status
			mu.Lock()
			defer mu.Unlock()
			counts[status]++
		})
	}
	all.Wait()
	return counts
}

// sendLater sends c that many times at once, and does not wait for the replies.
func (s *site) sendLater(c call, n int) replies {
	pending := replies{make(chan reply, n), s.t}
	for range n {
		go func() { pending.arrived <- s.send(c) }()
	}
	return pending
}

type replies struct {
	arrived chan reply
	t       *testing.T
}

func (rs replies) next() reply {
	rs.t.Helper()
	select {
	case r := <-rs.arrived:
		return r
	case <-time.After(30 * time.Second):
		rs.t.Fatal("a request still waits")
		return reply{}
	}
}

// are wants that status of the next n to arrive.
func (rs replies) are(n, status int) {
	rs.t.Helper()
	for range n {
		rs.next().is(status)
	}
}

// metric returns the value of a series, given without caddy_rate_limit_, or -1.
func (s *site) metric(series string) float64 {
	for line := range strings.Lines(s.Metrics()) {
		if text, ok := strings.CutPrefix(line, "caddy_rate_limit_"+series+" "); ok {
			value, _ := strconv.ParseFloat(strings.TrimSpace(text), 64)
			return value
		}
	}
	return -1
}

func decisions(zone, outcome string) string {
	return fmt.Sprintf(`decisions_total{outcome=%q,zone=%q}`, outcome, zone)
}

// startBackend returns the variable that makes handler {$APP}.
func startBackend(t *testing.T, handler http.HandlerFunc) string {
	backend := httptest.NewServer(handler)
	t.Cleanup(func() {
		backend.CloseClientConnections()
		backend.Close()
	})
	return "APP=" + backend.Listener.Addr().String()
}

// A wire is a connection on which a test writes a request by itself, as slowly or
// as partly as it likes.
type wire struct {
	net.Conn
	t *testing.T
}

// open sends the head of a POST.
func (s *site) open(path string, headers ...string) wire {
	s.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	w := wire{conn, s.t}
	w.write("POST " + path + " HTTP/1.1\r\nHost: 127.0.0.1\r\n" + strings.Join(headers, "\r\n") + "\r\n\r\n")
	return w
}

func (w wire) write(text string) { _, _ = io.WriteString(w, text) } // the reply tells of a failure

func (w wire) reply() reply {
	w.t.Helper()
	_ = w.SetReadDeadline(time.Now().Add(time.Minute))
	response, err := http.ReadResponse(bufio.NewReader(w), nil)
	if err != nil {
		w.t.Fatal(err)
	}
	body, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body), w.t}
}

func (s *site) awaitMetric(series string, want float64) {
	s.t.Helper()
	await.Until(s.t, 30*time.Second, fmt.Sprint(series, " to be ", want), func() bool { return s.metric(series) == want })
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}
