package engine

import (
	"net/netip"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/testclock"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// An island is an engine with a clock of its own, and nothing else.
type island struct {
	*Engine
	backend *Backend
	clock   *testclock.Clock
}

func newIsland(t *testing.T) island {
	clock := new(testclock.Clock)
	e := New(Options{Clock: clock})
	i := island{e, e.OpenMemory(), clock}
	t.Cleanup(e.Close)
	t.Cleanup(i.backend.Retire)
	return i
}

func (i island) reserve(limit *algorithms.Limit) (admitted bool, delay time.Duration) {
	r := i.backend.Reserve([]store.Check{storetest.Check("key", limit, 1)})
	defer r.End()
	return r.Admitted(), r.Delay().Duration()
}

func TestEnginesShareNeitherCountsNorTime(t *testing.T) {
	one, other, limit := newIsland(t), newIsland(t), storetest.Limit(algorithms.SlidingLog, 1, 24*time.Hour)
	admits := func(i island, want bool) {
		t.Helper()
		if admitted, _ := i.reserve(limit); admitted != want {
			t.Fatalf("admitted: %v", admitted)
		}
	}
	admits(one, true)
	admits(other, true)
	one.clock.Advance(24*time.Hour - time.Microsecond)
	admits(one, false)
	one.clock.Advance(time.Microsecond)
	admits(one, true)
	admits(other, false)
}

func TestDecidingReportsADelayAndDoesNotWait(t *testing.T) {
	i, limit := newIsland(t), storetest.Limit(algorithms.LeakyBucket, 4, time.Hour)
	for turn := range 4 {
		if admitted, delay := i.reserve(limit); !admitted || delay != time.Duration(turn)*15*time.Minute {
			t.Errorf("request %d: admitted %v, with a delay of %v", turn+1, admitted, delay)
		}
	}
}

type client struct{}

func (client) Subscriber() netip.Addr { return netip.Addr{} }
func (client) Revise() bool           { return false }
func (client) Pause() func()          { return func() {} }
func (client) BlocksOthers() bool     { return false }

func TestWaitingFollowsTheEnginesClock(t *testing.T) {
	i, limit := newIsland(t), storetest.Limit(algorithms.LeakyBucket, 2, time.Hour)
	i.reserve(limit)
	waited := make(chan time.Duration)
	go func() {
		var r limiter.Reservation
		i.backend.Admit(t.Context(), client{}, []store.Check{storetest.Check("key", limit, 1)}, nil, &r)
		r.End()
		waited <- r.Waited
	}()
	await.Until(t, 10*time.Second, "the request to wait", func() bool { return i.Queue.Len() == 1 })
	i.clock.Advance(30 * time.Minute)
	select {
	case got := <-waited:
		if got != 30*time.Minute {
			t.Errorf("it waited %v", got)
		}
	case <-time.After(10 * time.Second):
		t.Fatal("it still waits")
	}
}

func TestExpiredKeysAreSwept(t *testing.T) {
	i := newIsland(t)
	i.reserve(storetest.Limit(algorithms.SlidingLog, 1, time.Minute))
	await.Until(t, 10*time.Second, "the key to go", func() bool {
		i.clock.Advance(time.Minute)
		keys, _ := i.Table.Size(storetest.Zone.Name)
		return keys == 0
	})
}
