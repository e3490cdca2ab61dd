package memory_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func TestContract(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, clock store.Clock) store.Store { return memory.New(clock) })
}

type table struct {
	*memory.Store
	clock *storetest.Clock
}

func newTable(maxKeys int) table {
	clock := new(storetest.Clock)
	s := memory.New(clock.Now)
	s.SetMaxKeys(maxKeys)
	return table{s, clock}
}

func (t table) take(key string, limit *algorithms.Limit, cost int64) store.Result {
	check := storetest.Check(key, limit, cost)
	return t.Reserve([]store.Check{check})[0]
}

func (t table) flood(keys int, limit *algorithms.Limit) {
	for i := range keys {
		t.clock.Move(1)
		t.take(fmt.Sprint("flood", i), limit, 1)
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestFloodFreesNoLimitedClient(t *testing.T) {
	for _, size := range []struct{ maxKeys, flood int }{{4, 100}, {5000, 50_000}} {
		for _, events := range []int64{1, 10} {
			s, limit := newTable(size.maxKeys), storetest.Limit(algorithms.SlidingLog, events, time.Hour)
			s.take("refused", limit, events)
			s.take("refused", limit, 1)
			s.take("spent", limit, events)
			s.flood(size.flood, limit)

			if s.take("refused", limit, 1).Reserved || s.take("spent", limit, 1).Reserved {
				t.Errorf("%+v, events %d: the flood freed a client", size, events)
			}
			if keys, evictions := s.Size("zone"); keys > int64(size.maxKeys) || keys+evictions != int64(size.flood)+2 {
				t.Errorf("%+v, events %d: %d keys and %d evictions", size, events, keys, evictions)
			}
		}
	}
}

func TestFloodKeepsWhatIsMoreSpent(t *testing.T) {
	s, limit := newTable(2000), storetest.Limit(algorithms.FixedWindow, 10, time.Hour)
	s.take("half", limit, 5)
	s.flood(20_000, limit)
	if used := s.take("half", limit, 1).Used; used != 6 {
		t.Errorf("used %d, want 6", used)
	}
}

func TestNewClientIsLimitedInAFullTable(t *testing.T) {
	s, limit := newTable(10), storetest.Limit(algorithms.FixedWindow, 2, time.Hour)
	for i := range 10 {
		s.take(fmt.Sprint(i), limit, 2)
		s.take(fmt.Sprint(i), limit, 1)
	}
	s.take("new", limit, 1)
	s.take("new", limit, 1)
	if s.take("new", limit, 1).Reserved {
		t.Error("the third request passed")
	}
}

func TestExpiredKeysGoFirst(t *testing.T) {
	s, limit := newTable(100), storetest.Limit(algorithms.SlidingLog, 5, time.Minute)
	s.flood(100, limit)
	s.clock.Move(60 * algorithms.Second)
	s.take("new", limit, 1)
	if keys, evictions := s.Size("zone"); keys != 1 || evictions != 0 {
		t.Errorf("%d keys and %d evictions, want 1 and 0", keys, evictions)
	}
}

// The newest of equally spent keys go first, so it is the flood's own slots that are at risk.
func TestSlotsAreNeverEvicted(t *testing.T) {
	s, limit := newTable(2), storetest.Limit(algorithms.Concurrency, 1, 0)
	s.flood(10, limit)
	for i := range 10 {
		if s.take(fmt.Sprint("flood", i), limit, 1).Reserved {
			t.Errorf("slot %d was given out twice", i)
		}
	}
}

func TestSweepKeepsWhatCounts(t *testing.T) {
	s, limit := newTable(1000), storetest.Limit(algorithms.TokenBucket, 1, time.Minute)
	limit.Ban = 3600 * algorithms.Second
	s.flood(100, limit)
	s.take("flood0", limit, 1)
	s.clock.Move(62 * algorithms.Second)
	s.Sweep()
	if keys, _ := s.Size("zone"); keys != 1 || s.take("flood0", limit, 1).Reserved {
		t.Errorf("%d keys are left, want only the banned one", keys)
	}
}

func TestMemoryFollowsUseNotTheLimit(t *testing.T) {
	const keys = 20_000
	for _, algorithm := range algorithms.All {
		if algorithm.Reserves == algorithms.Slot {
			continue
		}
		s, before := newTable(keys), liveHeap()
		s.flood(keys, storetest.Limit(algorithm, 1_000_000, time.Minute))
		each := (liveHeap() - before) / keys
		if stored, _ := s.Size("zone"); each > 250 || stored != keys {
			t.Errorf("%s: %d keys of %d bytes each", algorithm.Name, stored, each)
		}
		t.Logf("%s: %d bytes a key", algorithm.Name, each)
	}
}

func TestFloodOfBannedKeysFreesNoOlderBan(t *testing.T) {
	s, limit := newTable(20), storetest.Limit(algorithms.SlidingLog, 1, time.Second)
	limit.Ban = 3600 * algorithms.Second
	for i := range 100 {
		s.take(fmt.Sprint(i), limit, 1)
		s.take(fmt.Sprint(i), limit, 1)
		s.clock.Move(algorithms.Second / 4)
	}
	if s.take("0", limit, 1).Reserved {
		t.Error("the first ban was dropped")
	}
}
