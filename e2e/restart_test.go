package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
)

func (s *site) stop() {
	s.t.Helper()
	s.client.CloseIdleConnections()
	s.Stop()
}

var longAndShort = config("", limited("month", "key {header.X-User}", "events 1000000", "window month", "notify_at 1%")+
	limited("login", "key {client_ip}", "events 1", "window 1m", "ban 1h")+limited("minute", "key static", "events 1", "window 1m")+byUser)

func dataDirectory(t *testing.T) (variable, stateFile string) {
	dir := t.TempDir()
	return "XDG_DATA_HOME=" + dir, filepath.Join(dir, "caddy", "rate_limit", "1.state")
}

func TestRestartKeepsLongCountsBansAndEntries(t *testing.T) {
	t.Parallel()
	data, _ := dataDirectory(t)
	s := start(t, longAndShort, data, stillClock)
	s.makes("override", "month", "ann", "--events", "5")
	s.admits(get("/month", "X-User: ann"), 3, 3)
	s.admits(get("/login"), 2, 1)
	s.admits(get("/minute"), 2, 1)
	s.stop()

	s = start(t, longAndShort, data, stillClock)
	s.command([]string{"list"}, 0, "limit 5 month", "ban login ? in 1h (automatic)")
	s.admits(get("/month", "X-User: ann"), 3, 2)
	s.send(get("/login")).is(429).has("Retry-After: 3600")
	s.admits(get("/minute"), 2, 1)
	(&fleet{nodes: []*site{s}}).logged("threshold reached", 0)

	s.makes("ban", "api", "ann", "--for", "1h")
	s.command([]string{"reset", "month", "ann"}, 0, "it had used 5")
	s.Kill()
	s = start(t, longAndShort, data, stillClock)
	s.admits(ann, 1, 0)
	s.admits(get("/month", "X-User: ann"), 6, 5)
}

func TestStateThatCannotBeSavedIsReported(t *testing.T) {
	t.Parallel()
	data, path := dataDirectory(t)
	s := start(t, longAndShort, data)
	if err := os.MkdirAll(path+".new", 0o700); err != nil {
		t.Fatal(err)
	}
	s.command([]string{"ban", "api", "ann", "--for", "1h"}, 0, "WARNING: a restart will lose this change")
	s.admits(ann, 1, 0)
	s.admits(get("/month", "X-User: bob"), 1, 1)
	s.command([]string{"reset", "month", "bob"}, 0, "it had used 1", "WARNING: a restart will lose this change")
	s.command([]string{"status"}, 0, "cannot be saved")
	s.awaitMetric("state_saved", 0)
}

func TestKillInMidTrafficKeepsWhatWasLastSaved(t *testing.T) {
	t.Parallel()
	data, path := dataDirectory(t)
	s := start(t, longAndShort, data, stillClock)
	var sent, answered atomic.Int64
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for {
				sent.Add(1)
				response, err := s.client.Do(s.request(t.Context(), get("/month", "X-User: ann")))
				if err != nil {
					return
				}
				_ = response.Body.Close()
				answered.Add(1)
			}
		})
	}
	await.Until(t, 30*time.Second, "some traffic", func() bool { return answered.Load() > 200 })
	least := answered.Load()
	await.Until(t, 30*time.Second, "a save", func() bool {
		s.advance(15 * time.Second)
		_, err := os.Stat(path)
		return err == nil
	})
	s.advance(15 * time.Second) // the next save may be under way
	s.Kill()
	clients.Wait()

	s = start(t, longAndShort, data, stillClock)
	if used := int64(s.inspect("month", "ann").Used); used < least || used > sent.Load() {
		t.Errorf("%d are used, want from %d to %d", used, least, sent.Load())
	}
}

func TestTruncatedFileStopsNoStart(t *testing.T) {
	t.Parallel()
	data, path := dataDirectory(t)
	s := start(t, longAndShort, data)
	s.admits(ann, 3, 3)
	s.stop()
	whole := readFile(t, path)
	writeFile(t, path, whole[:len(whole)-9])

	s = start(t, longAndShort, data)
	s.AwaitLog("the saved state is damaged, and is set aside")
	s.admits(ann, 4, 3)
}

func TestTwoProcessesShareADataDirectory(t *testing.T) {
	t.Parallel()
	data, _ := dataDirectory(t)
	first := start(t, longAndShort, data)
	first.makes("ban", "api", "ann", "--for", "1h")
	second := start(t, longAndShort, data)
	second.admits(ann, 2, 2)
	first.stop()
	second.stop()

	port := func(s *site) string { return "PORT=" + s.URL[len("http://127.0.0.1:"):] }
	if state := start(t, longAndShort, data, port(second)).inspect("api", "ann"); state.Used != 2 || state.Banned {
		t.Errorf("the second has %+v", state)
	}
	if state := start(t, longAndShort, data, port(first)).inspect("api", "ann"); state.Used != 0 || !state.Banned {
		t.Errorf("the first has %+v", state)
	}
}

func TestOtherServiceDoesNotInheritFromOneThatIsStopped(t *testing.T) {
	t.Parallel()
	for name, other := range map[string]string{
		"other limit": strings.Replace(longAndShort, "events 1000000", "events 2000000", 1),
		"other site":  strings.Replace(longAndShort, "http://:{$PORT}", "http://127.0.0.1:{$PORT}", 1),
	} {
		if other == longAndShort {
			t.Fatalf("%s: the config is the same", name)
		}
		data, _ := dataDirectory(t)
		first := start(t, longAndShort, data)
		first.makes("ban", "api", "ann", "--for", "1h")
		first.stop()
		start(t, other, data).admits(ann, 2, 2)
	}
}
