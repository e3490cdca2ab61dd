package e2e_test

import (
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/faultproxy"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

var faultCases = map[string]func(t *testing.T) faultCase{
	"down at start": func(t *testing.T) faultCase {
		server := redistest.New(t)
		return faultCase{store: faultStore(server.URL()), end: server.Start, outage: true, cause: "connection refused"}
	},
	"killed": func(t *testing.T) faultCase {
		server := redistest.Start(t)
		return faultCase{
			store: faultStore(server.URL()), outage: true, cause: server.Addr, loses: faultLosesLatestWrites,
			begin: func() {
				server.Do("SAVE")
				server.Kill()
			},
			end: server.StartFromSnapshot,
		}
	},
	"restarted empty": func(t *testing.T) faultCase {
		server := redistest.Start(t)
		return faultCase{store: faultStore(server.URL()), begin: server.Kill, end: server.Start, outage: true, loses: faultLosesEverything}
	},
	"frozen": func(t *testing.T) faultCase {
		server := redistest.Start(t)
		return faultCase{
			store: faultHastyStore(server.URL()), begin: server.Freeze, end: server.Thaw,
			outage: true, cause: "timeout", inDoubt: faultCutOff,
		}
	},
	"slow": func(t *testing.T) faultCase {
		proxy := faultProxy(t)
		return faultCase{
			store: faultHastyStore("redis://" + proxy.Addr), outage: true, cause: "timeout",
			begin: func() { proxy.SetDelay(faultTimeout + 200*time.Millisecond) },
			end:   func() { proxy.SetDelay(0) },
		}
	},
	"network silent": func(t *testing.T) faultCase {
		proxy := faultProxy(t)
		return faultCase{
			store: faultHastyStore("redis://" + proxy.Addr), outage: true, cause: "timeout", inDoubt: faultCutOff,
			begin: func() { proxy.Blackhole(true) },
			end:   func() { proxy.Blackhole(false) },
		}
	},
	"replies lost": func(t *testing.T) faultCase {
		proxy := faultProxy(t)
		return faultCase{
			store: faultHastyStore("redis://" + proxy.Addr), outage: true, cause: "timeout",
			begin: func() { proxy.DropReplies(true) },
			end:   func() { proxy.DropReplies(false) },
		}
	},
	"reset in mid-reply": func(t *testing.T) faultCase {
		proxy := faultProxy(t)
		return faultCase{store: faultStore("redis://" + proxy.Addr), begin: proxy.CutNextReply, blip: true}
	},
	"scripts flushed": func(t *testing.T) faultCase {
		server := redistest.Start(t)
		flush := func() { server.Do("SCRIPT", "FLUSH") }
		return faultCase{store: faultStore(server.URL()), begin: flush, end: flush}
	},
	"out of memory": func(t *testing.T) faultCase {
		server := redistest.Start(t)
		return faultCase{
			store: faultStore(server.URL()),
			begin: func() { server.Do("CONFIG", "SET", "maxmemory", "1") },
			end:   func() { server.Do("CONFIG", "SET", "maxmemory", "0") },
		}
	},
	"turned read-only": func(t *testing.T) faultCase {
		server, absent := redistest.Start(t), redistest.New(t)
		return faultCase{
			store: faultStore(server.URL()), outage: true, cause: "READONLY",
			begin: func() { server.Follow(absent) },
			end:   func() { server.Do("REPLICAOF", "NO", "ONE") },
		}
	},
	"demoted, and the address moves": func(t *testing.T) faultCase {
		primary := redistest.Start(t)
		heir, proxy := primary.StartReplica(), faultproxy.Start(t, primary.Addr)
		return faultCase{
			store: faultStore("redis://" + proxy.Addr), outage: true, cause: "READONLY", loses: faultLosesLatestWrites,
			begin: func() {
				primary.AwaitCopy(heir)
				heir.Do("REPLICAOF", "NO", "ONE")
				primary.Follow(heir)
			},
			end: func() { proxy.SetTarget(heir.Addr) },
		}
	},
	"wrong password": func(t *testing.T) faultCase {
		server := redistest.Start(t, "--requirepass", "another")
		return faultCase{
			store: faultStore(server.URL(), "password hunter2"), outage: true, cause: "WRONGPASS",
			end: func() { server.Do("ACL", "SETUSER", "default", ">hunter2") },
		}
	},
	"Sentinel failover": func(t *testing.T) faultCase {
		group := redistest.StartSentinel(t, "", "")
		return faultCase{
			store: faultStore(group.Sentinels[0].URL(), "sentinel "+group.Master), outage: true, loses: faultLosesLatestWrites,
			begin: func() {
				group.Primary.AwaitCopy(group.Replica)
				group.Primary.Kill()
			},
			end: group.AwaitFailover,
		}
	},
	"Cluster primary killed": func(t *testing.T) faultCase {
		cluster := redistest.StartCluster(t, true)
		victim := cluster.Owner(faultAnnKey)
		return faultCase{
			store: faultStore(victim.URL(), "cluster"), outage: true, cause: victim.Addr, loses: faultLosesLatestWrites,
			begin: func() {
				victim.AwaitCopy(cluster.Partner(victim))
				victim.Kill()
			},
			end: func() { cluster.AwaitFailover(victim) },
		}
	},
	"Sentinel failover from a frozen primary": func(t *testing.T) faultCase {
		group := redistest.StartSentinel(t, "", "")
		return faultCase{
			store: faultHastyStore(group.Sentinels[0].URL(), "sentinel "+group.Master), outage: true, loses: faultLosesLatestWrites,
			begin: func() {
				group.Primary.AwaitCopy(group.Replica)
				group.Primary.Freeze()
			},
			end: group.AwaitFailover,
		}
	},
	"Cluster primary frozen": func(t *testing.T) faultCase {
		cluster := redistest.StartCluster(t, true)
		victim := cluster.Owner(faultAnnKey)
		return faultCase{
			store: faultHastyStore(victim.URL(), "cluster"), outage: true, cause: victim.Addr, loses: faultLosesLatestWrites,
			begin: func() {
				victim.AwaitCopy(cluster.Partner(victim))
				victim.Freeze()
			},
			end: func() { cluster.AwaitFailover(victim) },
		}
	},
	"Cluster down at start": func(t *testing.T) faultCase {
		cluster, seed := redistest.StartCluster(t, false), faultproxy.Start(t, redistest.New(t).Addr)
		return faultCase{
			store: faultStore("redis://"+seed.Addr, "cluster"), outage: true, cause: seed.Addr,
			end: func() { seed.SetTarget(cluster.Primaries[0].Addr) },
		}
	},
	"Cluster replies lost": func(t *testing.T) faultCase {
		cluster, proxies := redistest.StartProxiedCluster(t)
		proxy := proxies[cluster.Shard(faultAnnKey)]
		return faultCase{
			store: faultHastyStore(cluster.Primaries[0].URL(), "cluster"), outage: true, cause: proxy.Addr,
			begin: func() { proxy.DropReplies(true) },
			end:   func() { proxy.DropReplies(false) },
		}
	},
	"slot moved": func(t *testing.T) faultCase {
		cluster := redistest.StartCluster(t, false)
		slot, to := cluster.Slot(faultAnnKey), cluster.Primaries[(cluster.Shard(faultAnnKey)+1)%len(cluster.Primaries)]
		return faultCase{
			store: faultStore(to.URL(), "cluster"),
			begin: func() { cluster.BeginMove(slot, to) },
			end:   func() { cluster.FinishMove(slot, to) },
		}
	},
}

func faultProxy(t *testing.T) *faultproxy.Proxy { return faultproxy.Start(t, redistest.Start(t).Addr) }
