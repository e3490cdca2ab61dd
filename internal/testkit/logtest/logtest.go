// Package logtest makes up the access log of a shop: visitors who browse and log in, a few
// scrapers, and someone who guesses passwords. The same options give the same log.
package logtest

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"
)

// Options are those of Write.
type Options struct {
	Lines, VisitsAMinute int
	// Clients is how many the visitors are drawn from. With 0, each visit is a new client's.
	Clients int
	// Combined is that format in place of Caddy's JSON.
	Combined bool
	// Proxy, if set, is the peer of every request in JSON.
	Proxy string
}

type request struct {
	end          time.Time
	took         time.Duration
	client       netip.Addr
	method, path string
	status, size int
	agent        string
}

type shop struct {
	Options
	random  *rand.Rand
	visits  int
	pending []request
}

const (
	browser = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
	script  = "python-requests/2.32.3"
)

// Write writes each request as it ends, as Caddy does.
func Write(to io.Writer, options Options) error {
	s, w := &shop{Options: options, random: rand.New(rand.NewPCG(1, 1))}, bufio.NewWriterSize(to, 1<<20)
	now := time.Date(2026, 12, 1, 8, 0, 0, 0, time.UTC)
	for minute := 0; s.Lines > 0; minute++ {
		for range s.VisitsAMinute {
			s.visit(now.Add(s.upTo(time.Minute)))
		}
		s.abuse(now, minute)
		now = now.Add(time.Minute)

		slices.SortFunc(s.pending, func(a, b request) int { return cmp.Or(a.end.Compare(b.end), a.client.Compare(b.client)) })
		ended, _ := slices.BinarySearchFunc(s.pending, now, func(r request, t time.Time) int { return r.end.Compare(t) })
		for _, r := range s.pending[:min(ended, s.Lines)] {
			s.write(w, r)
		}
		s.pending, s.Lines = slices.Delete(s.pending, 0, ended), s.Lines-ended
	}
	return w.Flush()
}

func (s *shop) upTo(d time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(d))).Round(time.Microsecond)
}

func (s *shop) add(at time.Time, r request) {
	r.took, r.method, r.status = time.Millisecond+s.upTo(80*time.Millisecond), cmp.Or(r.method, "GET"), cmp.Or(r.status, 200)
	r.end, r.agent = at.Add(r.took), cmp.Or(r.agent, browser)
	s.pending = append(s.pending, r)
}

// addressOf stays within the ranges for benchmarks and for documentation.
func addressOf(n int) netip.Addr {
	if n < 1<<17 {
		return netip.AddrFrom4([4]byte{198, 18 + byte(n>>16), byte(n >> 8), byte(n)})
	}
	return netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n), 15: 1})
}

func (s *shop) visit(at time.Time) {
	s.visits++
	client := addressOf(s.visits)
	if s.Clients > 0 {
		client = addressOf(1 + s.random.IntN(s.Clients))
	}
	for browses := true; browses; browses = s.random.IntN(5) < 2 {
		product := s.random.IntN(40)
		s.add(at, request{client: client, path: fmt.Sprint("/products/", product), size: 18_000 + product})
		for image := range int(s.random.ExpFloat64() * 2.5) {
			s.add(at.Add(100*time.Millisecond+s.upTo(200*time.Millisecond)), request{client: client, path: fmt.Sprintf("/images/%d-%d.jpg", product, image), size: 90_000 + product})
		}
		at = at.Add(2*time.Second + s.upTo(20*time.Second))
	}
	for logsIn := s.random.IntN(8) == 0; logsIn; at = at.Add(5 * time.Second) {
		attempt := request{client: client, method: "POST", path: "/login", status: 303}
		if logsIn = s.random.IntN(4) == 0; logsIn {
			attempt.status = 401
		}
		s.add(at, attempt)
	}
}

func (s *shop) abuse(now time.Time, minute int) {
	for i := range map[int]int{40: 420, 41: 380, 130: 150}[minute%240] {
		scraper := netip.AddrFrom4([4]byte{203, 0, 113, byte(7 + minute%240/100)})
		s.add(now.Add(s.upTo(time.Minute)), request{client: scraper, path: fmt.Sprint("/products/", i%40), size: 18_000 + i%40, agent: script})
	}
	for range map[int]int{90: 30, 91: 30, 92: 30}[minute%240] {
		s.add(now.Add(s.upTo(time.Minute)), request{client: netip.MustParseAddr("192.0.2.66"), method: "POST", path: "/login", status: 401, agent: script})
	}
}

func (s *shop) write(w io.Writer, r request) {
	if s.Combined {
		fmt.Fprintf(w, "%s - - [%s] \"%s %s HTTP/2.0\" %d %d \"https://example.com/\" %q\n",
			r.client, r.end.Add(-r.took).Format("02/Jan/2006:15:04:05 -0700"), r.method, r.path, r.status, r.size, r.agent)
		return
	}
	peer, forwarded := r.client.String(), ""
	if s.Proxy != "" {
		peer, forwarded = s.Proxy, fmt.Sprintf(`"X-Forwarded-For":["%s"],`, peer)
	}
	fmt.Fprintf(w, `{"level":"info","ts":%d.%06d,"logger":"http.log.access.log0","msg":"handled request","request":{"remote_ip":"%s","remote_port":"50514",`+
		`"client_ip":"%s","proto":"HTTP/2.0","method":%q,"host":"example.com","uri":%q,"headers":{%s"User-Agent":[%q],"Accept":["*/*"],`+
		`"Accept-Language":["en-US,en;q=0.5"],"Accept-Encoding":["gzip, deflate, br, zstd"],"Referer":["https://example.com/"]},`+
		`"tls":{"resumed":false,"version":772,"cipher_suite":4865,"proto":"h2","server_name":"example.com","ech":false}},"bytes_read":0,"user_id":"",`+
		`"duration":%.6f,"size":%d,"status":%d,"resp_headers":{"Via":["1.1 Caddy"],"Alt-Svc":["h3=\":443\"; ma=2592000"],"Content-Length":["%[10]d"]}}`+"\n",
		r.end.Unix(), r.end.Nanosecond()/1000, peer, r.client, r.method, r.path, forwarded, r.agent, r.took.Seconds(), r.size, r.status)
}
