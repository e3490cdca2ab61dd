package redis

import (
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func TestStalledServerMakesNoChargeThatNobodyCouldRefund(t *testing.T) {
	for provisional, want := range map[bool]int64{false: 1, true: 0} {
		server := redistest.Start(t)
		s, err := New(Config{URL: server.URL(), Timeout: 200 * time.Millisecond})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.Close)
		checks := []store.Check{storetest.Check("key", storetest.Limit(algorithms.SlidingLog, 3, time.Hour), 1)}
		checks[0].Limit.Provisional = provisional
		var seen store.Result
		answers := func() bool {
			seen = s.Do(store.Peek, checks)[0]
			return seen.Err == nil
		}
		await.Until(t, 10*time.Second, "a connection", answers)

		server.Freeze()
		failed := s.Do(store.Take, checks)[0].Err != nil && !answers()
		server.Thaw()
		await.Until(t, 10*time.Second, "the server", answers)
		if !failed || seen.Used != want {
			t.Errorf("provisional %v: %d used, want %d", provisional, seen.Used, want)
		}
	}
}
