package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
)

const (
	// faultPatience only matters on an overloaded machine.
	faultPatience = 20 * time.Second
	// faultRecovery is the 2 s that are promised, and slack for a busy machine.
	faultRecovery = 6 * time.Second
	// faultTimeout is for the faults that only a timeout can find.
	faultTimeout = 500 * time.Millisecond

	faultLeftLine = `"msg":"Redis is unavailable"`
	faultBackLine = `"msg":"Redis is back"`
)

// faultSite gives each client 10 an hour, and the crowd more than it can use.
const faultSite = `
	@story not path /crowd
	rate_limit @story story 10 1h
	rate_limit /crowd crowd 1000000 1h
	respond ok`

var (
	faultAnn = get("/", from("192.0.2.1"))
	faultBob = get("/", from("192.0.2.2"))
)

// faultAnnKey is faultAnn's key in the zone story.
const faultAnnKey = "rl:v1:x6c8HqqoIUZVStC5Vk6Cbw"

// faultStore is patient unless the options have a timeout.
func faultStore(url string, options ...string) string {
	block := strings.Join(options, "\n")
	if !strings.Contains(block, "timeout ") {
		block += "\ntimeout 20s"
	}
	return fmt.Sprintf("store %s {\n%s\n}", url, block)
}

func faultHastyStore(url string, options ...string) string {
	return faultStore(url, append(options, "timeout "+faultTimeout.String())...)
}

// faultStart returns once the node uses Redis.
func faultStart(t *testing.T, store, routes string) *site {
	t.Helper()
	s := start(t, config(store, routes))
	s.AwaitLog("connected to Redis")
	return s
}

func faultAwaitLines(s *site, within time.Duration, line string, count int) {
	s.t.Helper()
	await.Until(s.t, within, fmt.Sprintf("%d of %s", count, line), func() bool { return strings.Count(s.Logs(), line) >= count })
}

// faultLogsOutages wants one line for the start of each outage, with its cause,
// one for its end, and no line that is not JSON.
func faultLogsOutages(s *site, outages int, cause string) {
	s.t.Helper()
	logs := s.Logs()
	if left, back := strings.Count(logs, faultLeftLine), strings.Count(logs, faultBackLine); left != outages || back != outages {
		s.t.Errorf("the log has Redis leave %d times and return %d times, want %d", left, back, outages)
	}
	for line := range strings.Lines(logs) {
		if !strings.HasPrefix(line, "{") {
			s.t.Errorf("a line of plain text: %s", line)
		} else if strings.Contains(line, faultLeftLine) && !strings.Contains(line, cause) {
			s.t.Errorf("the cause is not %q: %s", cause, line)
		}
	}
}

// faultOnRedis fails the test if Redis does not decide all that requests sends.
func faultOnRedis(s *site, requests func()) {
	s.t.Helper()
	before := s.metric("store_errors_total")
	requests()
	if failed := s.metric("store_errors_total") - before; failed != 0 {
		s.t.Errorf("Redis failed %v requests", failed)
	}
}

const (
	// faultWorkers is too few for one lost batch to open the breaker.
	faultWorkers = 2
	// faultClients is enough to reach every shard of a Cluster.
	faultClients = 16
)

// A faultCrowd is traffic in the background, all of which must be admitted.
type faultCrowd struct {
	site     *site
	admitted atomic.Int64
	// dropped counts the connections that Caddy closed unanswered, as a reload may.
	dropped atomic.Int64
	stop    func()
}

func faultStartCrowd(s *site) *faultCrowd {
	stopping := make(chan struct{})
	var workers sync.WaitGroup
	c := &faultCrowd{site: s, stop: sync.OnceFunc(func() {
		close(stopping)
		workers.Wait()
	})}
	s.t.Cleanup(c.stop)
	for range faultWorkers {
		workers.Go(func() {
			for client, pace := 0, time.Tick(10*time.Millisecond); ; client++ {
				select {
				case <-pace:
					c.send(faultCrowdCall(client % faultClients))
				case <-stopping:
					return
				}
			}
		})
	}
	c.goesOn()
	return c
}

func faultCrowdCall(client int) call { return get("/crowd", from(fmt.Sprint("198.51.100.", client))) }

func (c *faultCrowd) send(request call) {
	response, err := c.site.client.Do(c.site.request(c.site.t.Context(), request))
	if err != nil {
		c.dropped.Add(1)
		return
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	if response.StatusCode != http.StatusOK {
		c.site.t.Errorf("the crowd got a %d", response.StatusCode)
		return
	}
	c.admitted.Add(1)
}

// goesOn waits until the crowd has been round all its clients again.
func (c *faultCrowd) goesOn() {
	c.site.t.Helper()
	goal := c.admitted.Load() + faultWorkers*(faultClients+1)
	await.Until(c.site.t, faultPatience, "the crowd to be served", func() bool { return c.admitted.Load() >= goal })
}

// isCharged stops the crowd, and wants Redis to have counted each of its
// requests once, but for mayLack of them.
func (c *faultCrowd) isCharged(mayLack int64) {
	c.site.t.Helper()
	c.stop()
	var charged int64
	faultOnRedis(c.site, func() {
		for client := range faultClients {
			answer := c.site.send(faultCrowdCall(client)).is(http.StatusOK)
			charged += int64(answer.number("RateLimit-Limit") - answer.number("RateLimit-Remaining") - 1)
		}
	})
	if admitted := c.admitted.Load(); charged > admitted+c.dropped.Load() || charged < admitted-mayLack {
		c.site.t.Errorf("Redis counts %d of the crowd's %d requests, and may lack %d", charged, admitted, mayLack)
	}
}
