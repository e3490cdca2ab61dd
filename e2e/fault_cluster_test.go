package e2e_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// faultClientOn finds a client whose key is on shard, which costs it a request.
func faultClientOn(s *site, shard *redistest.Server, network int) call {
	s.t.Helper()
	for host := range 100 {
		client, before := get("/", from(fmt.Sprintf("10.0.%d.%d", network, host))), len(faultKeys(s.t, shard))
		if s.expect(client, http.StatusOK); len(faultKeys(s.t, shard)) > before {
			return client
		}
	}
	s.t.Fatalf("no key went to %s", shard.Addr)
	return call{}
}

func TestFaultOfOneShardLeavesTheOthersOnRedis(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*redistest.Server){"dead": (*redistest.Server).Kill, "frozen": (*redistest.Server).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := redistest.StartCluster(t, false)
			victim := cluster.Primaries[0]
			s := start(t, config(faultHastyStore(victim.URL(), "cluster"), faultSite))
			faultAwaitLines(s, faultPatience, "connected to Redis", len(cluster.Primaries))
			var clients []call
			for i, shard := range cluster.Primaries {
				clients = append(clients, faultClientOn(s, shard, i))
			}

			fail(victim)
			defer victim.Thaw()
			s.admits(clients[0], 4, 4)
			s.AwaitLog(faultLeftLine + `,"address":"` + victim.Addr)
			await.Until(t, faultPatience, "the cluster to give up on the shard", func() bool {
				return redistest.InfoField(cluster.Primaries[1].Client().ClusterInfo(t.Context()).Val(), "cluster_slots_fail") != "0"
			})
			faultOnRedis(s, func() {
				s.admits(clients[1], 12, 9)
				s.admits(clients[2], 12, 9)
			})
			s.admits(clients[0], 12, 5)
			if up := s.metric("store_up"); up != 0 {
				t.Errorf("store_up is %v", up)
			}
		})
	}
}

func TestLayeredZonesOnCluster(t *testing.T) {
	t.Parallel()
	const routes = `rate_limit {
		zone client {
			key {client_ip}
			events 2
			window 1h
		}
		zone site {
			key static
			events 30
			window 1h
		}
	}`
	cluster := redistest.StartCluster(t, false)
	store := faultStore(cluster.Primaries[0].URL(), "cluster")
	nodes := []*site{faultStart(t, store, routes), faultStart(t, store, routes)}
	client := func(i int) call { return get("/", from(fmt.Sprint("192.0.2.", i))) }

	// What one zone refuses is refunded to the other, on whichever shard.
	for i := range 5 {
		nodes[0].admits(client(i), 3, 2)
		nodes[1].admits(client(i), 3, 0)
	}
	counts := atOnce(60, func(i int) reply { return nodes[i%2].send(client(100 + i)) })
	if counts[http.StatusOK] != 20 || counts[http.StatusTooManyRequests] != 40 {
		t.Errorf("statuses %v, want the site's last 20 to pass", counts)
	}
	keys := 0
	for _, shard := range cluster.Primaries {
		held := len(faultKeys(t, shard))
		if keys += held; held == 0 {
			t.Errorf("%s holds no key", shard.Addr)
		}
	}
	if keys != 1+5+20 {
		t.Errorf("%d keys, want the site's and those of the 25 clients that were admitted", keys)
	}
}
