package e2e_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
)

// These tests are of requests that pass several handlers, or several zones.

func (s *site) awaitUsed(want int, zone string, values ...string) {
	s.t.Helper()
	await.Until(s.t, 10*time.Second, fmt.Sprint(zone, " to have ", want, " used"), func() bool { return s.inspect(zone, values...).Used == want })
}

func TestErrorRouteTakesAgainASlotThatWasFreed(t *testing.T) {
	t.Parallel()
	backend, app := startHeldBackend(t)
	slots := limited("slots", "key static", "events 1", "algorithm concurrency")
	s := start(t, config("", slots+"error 500\nhandle_errors {\n"+slots+"reverse_proxy {$APP}\n}"), app)
	inErrorRoute := s.sendLater(get("/slots"), 1)
	backend.awaitArrivals(t, 1)
	s.awaitUsed(1, "slots")
	backend.answers(1)
	inErrorRoute.are(1, 200)
}

func TestClientThatLeavesWhileALaterHandlerWaitsHasTriedNothing(t *testing.T) {
	t.Parallel()
	s := start(t, config("", limited("tries", "key static", "events 9", "window 1h", "count_status 2xx 4xx")+
		"rate_limit {\nzone slow {\nkey static\nevents 1\nwindow 1h\ndelay 1h\n}\n}"))
	s.expect(get("/tries"), 200)
	w := s.open("/tries", "Content-Length: 0")
	s.awaitMetric("waiting", 1)
	s.awaitUsed(2, "tries")
	_ = w.Close()
	s.awaitUsed(1, "tries")
}

func TestRequestThatLosesItsClientAndThenItsBackendCountsAsASuccess(t *testing.T) {
	t.Parallel()
	arrived, fail := make(chan struct{}), make(chan struct{})
	app := startBackend(t, func(http.ResponseWriter, *http.Request) {
		close(arrived)
		<-fail
		panic(http.ErrAbortHandler)
	})
	zone := func(name, statuses string) string {
		return fmt.Sprintf("zone %s {\nkey static\nevents 9\nwindow 1h\ncount_status %s\n}\n", name, statuses)
	}
	s := start(t, config("", "rate_limit {\n"+zone("failures", "4xx 5xx")+zone("successes", "2xx")+"}\nreverse_proxy {$APP}"), app)
	w := s.open("/", "Content-Length: 0")
	<-arrived
	_ = w.Close()
	s.awaitMetric("waiting", 1)
	close(fail)
	s.awaitUsed(0, "failures")
	s.awaitUsed(1, "successes")
}

func TestSlowBodyIsCountedOnceByADryRun(t *testing.T) {
	t.Parallel()
	zone := func(name, options string) string {
		return fmt.Sprintf("zone %s {\nkey {body.email}\nwindow 1h\n%s\n}\n", name, options)
	}
	dry := zone("dry", "events 100\ndry_run")
	for name, tt := range map[string]struct {
		inner string
		// Once the backend is asked for this path, no dry run waits for the body any more.
		path   string
		second int
	}{
		"in two handlers":            {dry, "/", 200},
		"before one that refuses it": {dry + zone("enforced", "events 1"), "/auth", 429},
	} {
		t.Run(name, func(t *testing.T) {
			asked := make(chan struct{}, 2)
			app := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == tt.path {
					asked <- struct{}{}
				}
				echo(w, r)
			})
			s := start(t, config("", "rate_limit {\n"+dry+zone("failures", "events 100\ndry_run\ncount_status 401")+"}\n"+
				"forward_auth {$APP} {\nuri /auth\ntransport http {\nkeepalive off\n}\n}\n"+
				"rate_limit_after_auth {\n"+tt.inner+"}\nreverse_proxy {$APP}"), app)
			for i, status := range []int{200, tt.second} {
				w := s.open("/", "Transfer-Encoding: chunked")
				w.write("6\r\nemail=\r\n")
				<-asked
				w.write("3\r\nann\r\n0\r\n\r\n")
				w.reply().is(status)
				s.awaitMetric(decisions("failures", "allowed"), float64(i+1))
			}
			s.awaitUsed(0, "failures", "ann")
			s.awaitUsed(2, "dry", "ann")
		})
	}
}

func TestMetricsCountAZoneOnceByWhatItDid(t *testing.T) {
	t.Parallel()
	s := start(t, config("", `rate_limit {
		zone site {
			key static
			events 100
			window 1h
		}
		zone user {
			key {query.user}
			events 1
			window 1h
		}
	}`))
	s.expect(get("/?user=ann"), 200)
	s.expect(get("/?user=bob&user=ann&user=eve"), 429)
	for series, want := range map[string]float64{
		decisions("site", "allowed"): 1, decisions("site", "refused"): 0, decisions("user", "allowed"): 1, decisions("user", "refused"): 1,
	} {
		if got := s.metric(series); got != want {
			t.Errorf("%s is %v, want %v", series, got, want)
		}
	}
}

// dryRunTwice puts one dry run in two handlers, of which the outer logs keys and the
// inner costs more.
func dryRunTwice(options string) string {
	zone := "zone dry {\nkey {body.email}\ndry_run\n" + options + "\n}\n"
	return "rate_limit {\n" + zone + "log_key\n}\nrate_limit {\n" + zone + "cost 2\n}\nreverse_proxy {$APP}"
}

func TestDryRunInTwoHandlersReportsARefusalOnce(t *testing.T) {
	t.Parallel()
	s := start(t, config("", dryRunTwice("events 2\nwindow 1h")), startBackend(t, echo))
	refusals := decisions("dry", "dry_run_refused")
	s.expect(postForm("/", "email=ann"), 200, 200)
	if got := s.metric(refusals); got != 1 {
		t.Errorf("%v refusals for one request over the limit", got)
	}
	s.expect(postJSON("/", "{broken"), 200)
	if got := s.metric(refusals); got != 2 {
		t.Errorf("%v refusals after one more without a key", got)
	}
}

func TestSlowBodyBelongsToTheOutermostDryRun(t *testing.T) {
	t.Parallel()
	slowly := func(t *testing.T, options string) *site {
		asked := make(chan struct{}, 2)
		s := start(t, config("", dryRunTwice(options)), startBackend(t, func(w http.ResponseWriter, r *http.Request) {
			asked <- struct{}{}
			echo(w, r)
		}))
		// On one connection, each request has ended before the next begins.
		w := s.open("/", "Transfer-Encoding: chunked")
		for _, next := range []string{"POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nTransfer-Encoding: chunked\r\n\r\n", ""} {
			w.write("6\r\nemail=\r\n")
			<-asked
			w.write("3\r\nann\r\n0\r\n\r\n")
			w.reply().is(200)
			w.write(next)
		}
		return s
	}
	t.Run("which logs its key", func(t *testing.T) {
		slowly(t, "events 2\nwindow 1h").AwaitLog(`"key":"ann"`)
	})
	t.Run("which takes the one slot", func(t *testing.T) {
		s := slowly(t, "events 1\nalgorithm concurrency")
		s.awaitMetric(decisions("dry", "allowed"), 2)
		s.awaitUsed(0, "dry", "ann")
		if got := s.metric(decisions("dry", "dry_run_refused")); got != 0 {
			t.Errorf("%v refusals of requests that came one after the other", got)
		}
	})
}
