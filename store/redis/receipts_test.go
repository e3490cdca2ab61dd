package redis

import (
	"errors"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func TestMeteredReservationHasAKeyUntilItIsSettled(t *testing.T) {
	server, cluster, clock := redistest.Start(t), redistest.StartCluster(t, false), new(storetest.Clock)
	check := storetest.Check("key", storetest.Metered(algorithms.FixedWindow, 100, time.Hour), 40)
	check.Request = store.MaxRequest - 1
	name := nameOf("key")
	receipt := "rl:v1:{" + name + "}4503599627370495"

	for owner, config := range map[*redistest.Server]Config{
		server:              {URL: server.URL(), Clock: clock.Now},
		cluster.Owner(name): {URL: cluster.Primaries[0].URL(), Cluster: true, Clock: clock.Now},
	} {
		s, client := open(t, config), owner.Client()
		settlement := s.Reserve([]store.Check{check})[0].Receipt().At(70)
		if ticket, ttl := client.Get(t.Context(), receipt).Val(), client.TTL(t.Context(), receipt).Val(); ticket != "3786912000000000" || ttl <= 0 {
			t.Errorf("the key has %q, and lasts %v", ticket, ttl)
		}
		settlement.Again = true
		for range 2 {
			if after := s.Settle([]store.Settlement{settlement})[0]; after.Used != 70 || after.Pending != 0 || client.Exists(t.Context(), receipt).Val() != 0 {
				t.Errorf("%+v, %v", after.Result, after.Err)
			}
		}
	}
}

func TestMeteredAmountIsExactAtEachStageOfASlotsMove(t *testing.T) {
	cluster, clock := redistest.StartCluster(t, false), new(storetest.Clock)
	s := open(t, Config{URL: cluster.Primaries[0].URL(), Cluster: true, Clock: clock.Now})
	check := storetest.Check("key", storetest.Metered(algorithms.FixedWindow, 1_000_000, time.Hour), 40)
	name := nameOf("key")
	slot, to := cluster.Slot(name), cluster.Primaries[(cluster.Shard(name)+1)%3]
	var from *redistest.Server
	stages := []func(){
		func() {},
		func() { from = cluster.AnnounceMove(slot, to) },
		func() { cluster.MoveKey(name, from, to) },
		func() { cluster.BeginMove(slot, to) },
		func() { cluster.FinishMove(slot, to) },
	}

	// Each stage reserves for itself and for each later one, once with a settlement that is in doubt.
	due, putOff, want := make([][]store.Settlement, len(stages)), []store.Settlement(nil), int64(0)
	for stage, enter := range stages {
		enter()
		for later := stage; later < len(stages); later++ {
			for _, inDoubt := range []bool{false, true} {
				check.Request, want = check.Request+1, want+70
				reserved := s.Reserve([]store.Check{check})[0]
				if !reserved.Reserved {
					t.Fatalf("stage %d: %+v, %v", stage, reserved.Result, reserved.Err)
				}
				settlement := reserved.Receipt().At(70)
				settlement.Again = inDoubt && settlement.IsMetered()
				due[later] = append(due[later], settlement)
			}
		}
		for i, result := range s.Settle(due[stage]) {
			if errors.Is(result.Err, store.ErrNotApplied) {
				putOff = append(putOff, due[stage][i])
			} else if result.Err != nil {
				t.Fatalf("stage %d: %v", stage, result.Err)
			}
		}
	}
	s.Settle(putOff)
	if after := s.Peek([]store.Check{check})[0]; after.Used != want || after.Pending != 0 {
		t.Errorf("%+v, %v, want %d used", after.Result, after.Err, want)
	}
}
