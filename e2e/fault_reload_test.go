package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

func faultAwaitGoroutines(s *site, before int) {
	s.t.Helper()
	const slack = 5 // connections and timers come and go
	s.client.CloseIdleConnections()
	if !await.Poll(faultPatience, func() bool { return s.Goroutines() <= before+slack }) {
		s.t.Errorf("goroutines grew from %d to %d", before, s.Goroutines())
	}
}

// A node has one connection for its scripts, and one for recalls.
const faultConnections = 2

func faultAwaitConnections(t *testing.T, link *faultLink, want int) {
	t.Helper()
	await.Until(t, faultPatience, fmt.Sprint(want, " connections to Redis"), func() bool { return link.Connections() == want })
}

func TestFaultOfFlappingWithReloads(t *testing.T) {
	t.Parallel()
	const flaps = 4
	link := faultStartLink(t)
	caddyfile := config(faultStore(link.url), faultSite)
	s := faultStart(t, faultStore(link.url), faultSite)
	goroutines, crowd := s.Goroutines(), faultStartCrowd(s)
	for range flaps {
		link.cut(s)
		s.expect(faultAnn, http.StatusOK)
		s.Reload(caddyfile)
		crowd.goesOn()
		link.mend(s)
		s.Reload(caddyfile)
		s.expect(faultAnn, http.StatusOK)
		crowd.goesOn()
	}
	crowd.isCharged(flaps * faultCutOff)
	faultOnRedis(s, func() { s.admits(faultAnn, 10, 10-2*flaps) })
	faultLogsOutages(s, flaps, "")
	faultAwaitConnections(t, link, faultConnections)
	faultAwaitGoroutines(s, goroutines)
}

func TestReloadsUnderTrafficLeakAndForgetNothing(t *testing.T) {
	t.Parallel()
	link := faultStartLink(t)
	s := faultStart(t, faultStore(link.url), faultSite)
	s.admits(faultAnn, 7, 7)
	await.Until(t, faultPatience, "a subscription", func() bool { return link.server.Calls("subscribe") > 0 })
	dials := link.server.Info("stats", "total_connections_received")
	goroutines, crowd := s.Goroutines(), faultStartCrowd(s)
	for range 200 {
		s.Reload(config(faultStore(link.url), faultSite))
	}
	crowd.goesOn()
	crowd.stop()
	if counted, admitted := int64(s.metric(decisions("crowd", "allowed"))), crowd.admitted.Load(); counted < admitted || counted > admitted+crowd.dropped.Load() {
		t.Errorf("the metric counts %d of %d requests", counted, admitted)
	}
	crowd.isCharged(0)
	s.admits(faultAnn, 10, 3)
	if now := link.server.Info("stats", "total_connections_received"); now != dials {
		t.Errorf("Redis had accepted %s connections, and now %s", dials, now)
	}
	faultAwaitGoroutines(s, goroutines)
}

func TestReloadToAnotherStoreClosesTheOldOne(t *testing.T) {
	t.Parallel()
	first, second := faultStartLink(t), faultStartLink(t)
	s := start(t, config("store memory", faultSite))
	goroutines, crowd := s.Goroutines(), faultStartCrowd(s)
	// With deny, a request that met a closed store would show as a 503.
	for range 3 {
		for _, link := range []*faultLink{first, second} {
			s.Reload(config(faultStore(link.url, "on_failure deny"), faultSite))
			crowd.goesOn()
		}
	}
	faultAwaitConnections(t, first, 0)
	faultAwaitConnections(t, second, faultConnections)
	s.Reload(config("store memory", faultSite))
	faultAwaitConnections(t, second, 0)
	crowd.stop()
	faultAwaitGoroutines(s, goroutines)
	faultLogsOutages(s, 0, "")
}

func TestReloadToAnotherStoreLetsARequestFinishOnTheOldOne(t *testing.T) {
	t.Parallel()
	const routes = "rate_limit {\nzone login {\nkey {body.email}\nevents 5\nwindow 1h\n}\n}"
	server := redistest.Start(t)
	s := faultStart(t, faultStore(server.URL(), "on_failure deny"), routes)

	// Caddy asks for the body once the handler reads it, and gets it after the reload.
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got100Continue: func() {
		if err := s.TryReload(config("store memory", routes)); err != nil {
			t.Error(err)
		}
	}})
	s.client.Transport.(*http.Transport).ExpectContinueTimeout = faultPatience
	s.do(s.request(ctx, postJSON("/", `{"email":"ann@example.com"}`, "Expect: 100-continue"))).is(http.StatusOK)
	if keys := faultKeys(t, server); len(keys) != 1 {
		t.Errorf("Redis holds %q, want the request's key", keys)
	}
}

func TestReloadThatEndsAnOutageGivesNoSecondQuota(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--requirepass", "right")
	caddyfile := config(faultStore(server.URL(), "password wrong"), faultSite)
	s := start(t, caddyfile)
	s.admits(faultAnn, 7, 7)
	s.Reload(strings.Replace(caddyfile, "wrong", "right", 1))
	await.Until(t, faultPatience, "the charge-back", faultHolds(t, server, faultAnnKey))
	faultOnRedis(s, func() { s.admits(faultAnn, 10, 3) })
}
