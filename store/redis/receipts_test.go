package redis

import (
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
	name := "rl:v1:" + string((&target{}).appendKeyName(nil, check.Key)[len(formatVersion):])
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
