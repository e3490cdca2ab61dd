package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/caddytest"
)

const jsonType = "Content-Type: application/json"

// startReadme runs the README's config, with this machine as its proxy.
func startReadme(t *testing.T, store string, env ...string) *site {
	_, site, _ := strings.Cut(caddyfileBlock.FindStringSubmatch(readFile(t, "../README.md"))[1], "example.com {")
	site = strings.ReplaceAll(strings.TrimSuffix(strings.TrimSpace(site), "}"), "localhost:3000", "{$APP}")
	return start(t, config(store, site), append(env, startBackend(t, echo))...)
}

func TestUnfinishedBodiesCannotFillMemory(t *testing.T) {
	t.Parallel()
	s := startReadme(t, "", caddytest.MemoryCap(512<<20))
	almostAll := strings.Repeat(" ", 1<<20-10)
	var flood []wire
	for i := range 750 {
		w := s.open("/login", jsonType, fmt.Sprint("Content-Length: ", 1<<20), from(fmt.Sprint("198.51.100.", i%50)))
		_ = w.Conn.(*net.TCPConn).SetWriteBuffer(32 << 10)
		flood = append(flood, w)
		go w.write(almostAll)
	}
	s.send(postJSON("/login", `{"email":"ann@example.com"}`, from("192.0.2.1"))).is(200)

	// The last to find room keep it for as long as a stalled body may, which the buffer's own tests cover.
	const fitInThePool = 64
	answers := make(chan int, len(flood))
	for _, w := range flood {
		go func() {
			if response, err := http.ReadResponse(bufio.NewReader(w), nil); err == nil {
				answers <- response.StatusCode
			}
		}()
	}
	await.Until(t, time.Minute, "the flood to be answered", func() bool { return len(answers) >= len(flood)-fitInThePool })
	statuses := map[int]int{}
	for range len(flood) - fitInThePool {
		statuses[<-answers]++
	}
	if statuses[408] == 0 || statuses[408]+statuses[429] != len(flood)-fitInThePool {
		t.Errorf("the unfinished bodies got %v", statuses)
	}
	for _, w := range flood {
		_ = w.Close()
	}
	s.send(postJSON("/login", almostAll, from("192.0.2.1"))).is(200)
}

func TestParallelLargeBodiesOfOneClientAllPass(t *testing.T) {
	t.Parallel()
	s, body := startReadme(t, ""), strings.Repeat("x", 1<<20)
	if statuses := atOnce(30, func(i int) reply {
		return s.send(call{fmt.Sprint("POST /login?email=", i), []string{"Content-Type: image/png"}, body})
	}); statuses[200] != 30 {
		t.Errorf("statuses %v", statuses)
	}
}

func TestZonesThatNeedNoBodyComeFirst(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		oneBlock := config(store, `rate_limit {
			zone account {
				key {body.email}
				events 5
				window 1h
			}
			zone visitors {
				key {client_ip}
				events 100
				window 1h
			}
		}`)
		for _, s := range []*site{startReadme(t, store), start(t, oneBlock)} {
			for range 100 {
				s.send(postJSON("/login", "{")).is(400)
			}
			s.send(postJSON("/login", "{")).is(429)
			s.open("/login", jsonType, "Content-Length: 100000").reply().is(429)
			s.open("/login", jsonType, "Transfer-Encoding: chunked").reply().is(429)
		}
	})
}

func TestLargeJSONIsScannedWithoutBuildingIt(t *testing.T) {
	t.Parallel()
	s := startReadme(t, "")
	allocations := func() (n float64) {
		_, rest, _ := strings.Cut(s.Metrics(), "\ngo_memstats_mallocs_total ")
		if _, err := fmt.Sscan(rest, &n); err != nil {
			t.Fatal(err)
		}
		return n
	}
	s.send(postJSON("/login", `{"email":"é"}`)).is(200) // it waits for the tables that are built once
	before := allocations()
	s.send(postJSON("/login", "["+strings.Repeat("0,", 500_000)+"0]")).is(200)
	if made := allocations() - before; made > 50_000 {
		t.Errorf("%v allocations for 500,000 values", made)
	}
}

func TestDryRunHoldsNoUpload(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		started := make(chan struct{})
		app := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
			start := make([]byte, len("email="))
			_, _ = io.ReadFull(r.Body, start)
			close(started)
			rest, _ := io.ReadAll(r.Body)
			_, _ = w.Write(append(start, rest...))
		})
		s := start(t, config(store, limited("upload", "key {body.email}", "events 1", "window 1h", "dry_run")+"reverse_proxy {$APP}"), app)
		w := s.open("/upload", "Transfer-Encoding: chunked")
		w.write("6\r\nemail=\r\n")
		select {
		case <-started:
		case <-time.After(15 * time.Second):
			t.Fatal("the open upload did not reach the backend")
		}
		w.write("3\r\nann\r\n0\r\n\r\n")
		w.reply().is(200).says("email=ann")
		await.Until(t, 10*time.Second, "the upload to be counted", func() bool { return s.inspect("upload", "ann").Used == 1 })
	})
}

func TestAmbiguousKeyIsChargedOrRefused(t *testing.T) {
	t.Parallel()
	s := start(t, config("", oncePerHour("body", "{body.email}")+oncePerHour("query", "{query.api_key}")+
		oncePerHour("cookie", "{cookie.sess_id}")+oncePerHour("basic", "{header.Authorization}")))
	part := func(name string) call {
		return call{
			"POST /body",
			[]string{"Content-Type: multipart/form-data; boundary=b"},
			"--b\r\nContent-Disposition: form-data; " + name + "\r\n\r\nv@example.com\r\n--b--\r\n",
		}
	}
	s.sameClient([]call{
		postForm("/body", "email=v@example.com"),
		postForm("/body", "email=v"+strings.Repeat("%CC%81%E2%80%8B", 60)+"@example.com"),
		postJSON("/body", `{"email":"v@éxample.com"}`),
		{"POST /body", []string{"Content-Type: application/x-www-form-urlencoded; charset=latin-1"}, "email=v@example.com\xA0\x85"},
		part(`name="email"`),
	}, postJSON("/body", `{"email":"राम"}`), postJSON("/body", `{"email":"रीमा"}`), postJSON("/body", `{"email":"रम"}`))
	s.sameClient([]call{get("/query?api_key=REAL"), get("/query?API_KEY=ANY&api.key=REAL"), get("/query?api_key=R%C3%89AL")}, get("/query?api_key=real"))
	s.sameClient([]call{get("/cookie", "Cookie: sess_id=REAL"), get("/cookie", "Cookie: SESS_ID=ANY; sess.id=REAL")})
	s.sameClient([]call{get("/basic", login("ann", "pw")), get("/basic", login("án\u200Bn", "pw"))})

	for cause, calls := range map[string][]call{
		"field name":   {postForm("/body", "[email]x=ANY]=v@example.com")},
		"Connection":   {{"POST /body", []string{"Content-Type: text/plain", "Connection: Content-Type"}, "email=v@example.com"}},
		"plain header": {part("name*=email"), part("name*=utf-16le''e%00m%00a%00i%00l%00")},
		"encode it":    {postForm("/body", "email=v@example.com\xA0\x85")},
		"plain base64": {get("/basic", "Authorization: Basic YW5u!*OnB3")},
	} {
		for _, c := range calls {
			s.send(c).is(400).says(cause)
		}
	}
}
