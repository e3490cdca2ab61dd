package redis

import (
	"encoding/hex"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

// A workbench is a store, and another node that takes leases and never returns them.
type workbench struct {
	*Store
	testing.TB
	server *redistest.Server
	clock  *storetest.Clock
	holder *Store
	limit  *algorithms.Limit
}

type deafListener struct{}

func (deafListener) Recalled(int64) {}
func (deafListener) Disconnected()  {}

func newWorkbench(t testing.TB) workbench {
	w := workbench{TB: t, server: redistest.Start(t), clock: new(storetest.Clock), limit: storetest.Limit(algorithms.SlidingLog, 1e6, time.Minute)}
	w.Store, w.holder = open(t, Config{URL: w.server.URL(), Clock: w.clock.Now}), open(t, Config{URL: w.server.URL(), Clock: w.clock.Now})
	w.holder.servers.target.holder = 7
	w.holder.Listen(deafListener{})
	w.holder.Connect()
	await.Until(t, 20*time.Second, "a subscription", w.holder.Lends)
	return w
}

func (w workbench) keys(n int) (checks []store.Check) {
	for i := range n {
		checks = append(checks, storetest.Check(fmt.Sprint(i), w.limit, 1))
	}
	return checks
}

// each reserves for all keys at once, as separate requests.
func (w workbench) each(keys []store.Check) store.Results {
	results := make(store.Results, len(keys))
	var all sync.WaitGroup
	for i := range keys {
		all.Go(func() { results[i] = w.Reserve(keys[i : i+1])[0] })
	}
	all.Wait()
	return results
}

func (w workbench) lease(keys []store.Check) {
	for _, key := range keys {
		ask := store.Report{Check: key, Lease: 5, Want: 100, Least: 1, Shared: true, SharedLife: 10 * second}
		if result := w.holder.Sync([]store.Report{ask})[0]; result.Err != nil || result.Reply.Grant.Units != 100 {
			w.Fatalf("%+v", result)
		}
	}
}

// report has each key spend some units, that far apart or else a grain. The last is now.
func (w workbench) report(keys []store.Check, apart algorithms.Micros, units int) {
	if apart == 0 {
		apart = w.limit.Grain()
		w.clock.Move(apart * algorithms.Micros(units))
	}
	var spends []store.Spend
	for i := range units {
		spends = append(spends, store.Spend{At: w.clock.Now() - apart*algorithms.Micros(units-1-i), Units: 1})
	}
	var reports []store.Report
	for _, key := range keys {
		reports = append(reports, store.Report{Check: key, Spends: spends})
	}
	for _, result := range w.Sync(reports) {
		if result.Err != nil {
			w.Fatal(result.Err)
		}
	}
}

func TestCallWithTooMuchWorkIsCutShortAndAllIsChargedOnce(t *testing.T) {
	w := newWorkbench(t)
	keys := w.keys(40)
	w.lease(keys)
	for round := range int64(60) {
		w.clock.Move(w.limit.Grain())
		for _, result := range w.each(keys) {
			if !result.Reserved || result.Used != round+1 {
				t.Fatalf("round %d: %+v", round, result)
			}
		}
	}
	batch := new(call)
	for _, key := range keys {
		batch.add(newRequest(opReserve, []item{checkItem(key)}))
	}
	if err := w.servers.given.send([]*call{batch})[0]; err != nil || batch.requests[0].wasDeferred() || !batch.requests[10].wasDeferred() {
		t.Errorf("%v: one script went through 11 journals of 60 entries, or none", err)
	}
}

func TestLogThatIsRefundedStaysShort(t *testing.T) {
	w := newWorkbench(t)
	w.limit.Reserves = algorithms.Pending
	var refunds []store.Settlement
	for i := range 4000 {
		w.clock.Move(w.limit.Grain() / 20)
		if receipt := w.Reserve(w.keys(1))[0].Receipt(); i%8 == 0 {
			refunds = append(refunds, receipt.Refund())
		}
	}
	if pages := w.server.Client().LLen(t.Context(), nameOf("0")).Val(); pages > 40 {
		t.Errorf("%d pages", pages)
	}
	w.Settle(refunds)
	if used := w.Peek(w.keys(1))[0].Used; used != 3500 {
		t.Errorf("%d used, want 3500", used)
	}
}

// A release that knows no leases reads the account as one without pending units, and keeps its header.
func TestLeasesLeaveTheAccountAsOlderReleasesReadIt(t *testing.T) {
	w := newWorkbench(t)
	w.limit = storetest.Limit(algorithms.FixedWindow, 1000, time.Minute)
	key := []store.Check{{Zone: storetest.Zone, Key: pinnedKey, Limit: w.limit, Cost: 3}}
	w.Reserve(key)
	w.lease(key)
	w.clock.Move(5 * second)
	w.Reserve(key)

	stored := map[string]string{
		pinnedName: `2b 0000000000000000 3ff0000000000000 3ff0000000000000
			432ae85a511c8000 00000003`,
		"rl:v1:{" + pinnedName + "}": `01
			4014000000000000 401c000000000000 4059000000000000 0000000000000000 432ae85a511c8000 432ae85a524dad00 0000000000000000 00 01
			432ae85a51b51680 4008000000000000`, // leases; id, holder, units, reported, from, end, ticket, status, shared; time, units
	}
	for name, want := range stored {
		if got := hex.EncodeToString([]byte(w.server.Client().Get(t.Context(), name).Val())); got != strings.Join(strings.Fields(want), "") {
			t.Errorf("%s is %s", name, got)
		}
	}
	// A lease that never comes back may count for two windows after the account would have gone.
	sandbox{T: t, redis: w.server.Client()}.expiresAt(181 * second)
	w.server.Do("DEL", pinnedName) // which is all that its reset does
	if result := w.Peek(key)[0]; result.Verdict != algorithms.Allowed || result.Used != 0 {
		t.Errorf("after a reset: %+v", result)
	}
}

func TestBookThatIsOnAnotherShardFailsOnlyItsKey(t *testing.T) {
	cluster, clock := redistest.StartCluster(t, false), new(storetest.Clock)
	s := open(t, Config{URL: cluster.Primaries[0].URL(), Cluster: true, Clock: clock.Now})
	check := storetest.Check("key", storetest.Limit(algorithms.FixedWindow, 1000, time.Minute), 1)
	booked, _ := hex.DecodeString("2b00000000000000003ff00000000000003ff0000000000000432ae85a511c800000000003")
	cluster.Owner(nameOf("key")).Do("SET", nameOf("key"), string(booked))
	slot, to := cluster.Slot(nameOf("key")), cluster.Primaries[(cluster.Shard(nameOf("key"))+1)%3]
	for _, move := range []func(){func() { cluster.AnnounceMove(slot, to) }, func() { cluster.BeginMove(slot, to) }} {
		move()
		if result := s.Reserve([]store.Check{check})[0]; mayHaveRun(result) {
			t.Errorf("%+v", result)
		}
	}
	cluster.FinishMove(slot, to)
	if result := s.Reserve([]store.Check{check})[0]; result.Used != 4 {
		t.Errorf("once the slot has moved: %+v", result)
	}
}

func TestAttemptsDoNotLapseInAnOutage(t *testing.T) {
	w := newWorkbench(t)
	w.limit = storetest.Limit(algorithms.SlidingLog, 1, time.Hour)
	w.limit.Reserves, w.limit.Ban = algorithms.Pending, 3600*second
	w.holder.Reserve(w.keys(1))
	w.server.Follow(redistest.New(t))
	awaitHealth(t, w.Store, "READONLY")
	w.clock.Move(36 * second)
	w.server.Do("REPLICAOF", "NO", "ONE")
	awaitHealth(t, w.Store, "")
	if result := w.Reserve(w.keys(1))[0]; result.Verdict != algorithms.Busy || result.Ban != 0 {
		t.Errorf("%+v", result.Result)
	}
}

func TestLeasesThatAreNotGranted(t *testing.T) {
	w := newWorkbench(t)
	granted := func(key string, events int64) bool {
		check := storetest.Check(key, storetest.Limit(algorithms.SlidingLog, events, time.Minute), 1)
		result := w.holder.Sync([]store.Report{{Check: check, Lease: 5, Want: 10, Least: 1, Shared: true, SharedLife: second}})[0]
		return result.Reply.Grant.Units > 0
	}
	if !granted("large", store.SharedFrom) || granted("small", store.SharedFrom-1) {
		t.Error("the smallest limit with shared leases is another")
	}
	w.server.Do("CONFIG", "SET", "maxmemory", "1")
	if granted("full", store.SharedFrom) {
		t.Error("a full server has granted one")
	}
}
