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
	for kind, want := range map[algorithms.Kind]int64{algorithms.Final: 1, algorithms.Pending: 0} {
		server := redistest.Start(t)
		s, err := New(Config{URL: server.URL(), Timeout: 200 * time.Millisecond})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.Close)
		checks := []store.Check{storetest.Check("key", storetest.Limit(algorithms.SlidingLog, 3, time.Hour), 1)}
		checks[0].Limit.Reserves = kind
		var seen store.Result
		answers := func() bool {
			seen = s.Peek(checks)[0]
			return seen.Err == nil
		}
		await.Until(t, 10*time.Second, "a connection", answers)

		server.Freeze()
		failed := s.Reserve(checks)[0].Err != nil && !answers()
		server.Thaw()
		await.Until(t, 10*time.Second, "the server", answers)
		if !failed || seen.Used != want {
			t.Errorf("kind %v: %d used, want %d", kind, seen.Used, want)
		}
	}
}

func TestCalendarFollowsTheServersClock(t *testing.T) {
	s, limit := open(t, Config{URL: redistest.Start(t).URL()}), storetest.Calendar(5, algorithms.Month, "Asia/Kathmandu", 15)
	result := s.Reserve([]store.Check{storetest.Check("key", limit, 1)})[0]
	if _, end := limit.WindowAt(result.Reply.At); result.Reply.At+result.Reset != end {
		t.Errorf("the month ends %v off", (result.Reply.At + result.Reset - end).Duration())
	}
}
