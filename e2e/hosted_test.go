package e2e_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/faultproxy"
	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

func busPort(t *testing.T) string { return strings.TrimPrefix(freeport.Addr(t), "127.0.0.1:") }

func unchanged(word string) string { return word }

func TestShardedServerIsExactWithoutBeingNamedOne(t *testing.T) {
	t.Parallel()
	for name, address := range map[string]func(t *testing.T) string{
		"one shard of a Cluster": func(t *testing.T) string { return redistest.StartCluster(t, false).Primaries[0].Addr },
		"the same by another name": func(t *testing.T) string {
			return faultproxy.Start(t, redistest.StartCluster(t, false).Primaries[0].Addr).Addr
		},
		"the same without the right to ask for slots": func(t *testing.T) string {
			cluster := redistest.StartCluster(t, false)
			for _, shard := range cluster.Primaries {
				shard.Do(faultDocumentedACL(t, "sluice")[0]...)
			}
			return "sluice:secret@" + cluster.Primaries[0].Addr
		},
		"all slots behind one address": func(t *testing.T) string {
			server := redistest.Start(t, "--cluster-enabled", "yes", "--cluster-port", busPort(t), "--cluster-announce-ip", "127.0.0.1", "--cluster-announce-port", "1")
			server.Do("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
			await.Until(t, faultPatience, "the node to serve", func() bool { return server.Client().Del(t.Context(), "key").Err() == nil })
			return server.Addr
		},
		"a proxy that goes by the first key": func(t *testing.T) string {
			return redistest.StartRouter(t, unchanged, redistest.Start(t), redistest.Start(t))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			caddyfile := config(patientStore("redis://"+address(t)), `rate_limit {
				zone any {
					key {query.n}
					events 1000
					window 1h
				}
				zone user {
					key {query.user}
					events 3
					window 1h
				}
			}`)
			nodes := []*site{start(t, caddyfile), start(t, caddyfile)}
			statuses := atOnce(20*8, func(i int) reply { return nodes[i%2].send(get(fmt.Sprint("/?user=", i/8, "&n=", i))) })
			if statuses[200] != 20*3 || statuses[429] != 20*5 {
				t.Errorf("statuses %v, want 3 of each user's 8 to pass", statuses)
			}
			for _, s := range nodes {
				s.command([]string{"status", "--json"}, 0, `"type":"redis","up":true,"sharded":true`)
				if lacksRules := strings.Contains(name, "without the right"); strings.Contains(s.Logs(), "add +cluster|slots +asking") != lacksRules {
					t.Errorf("the log names the Cluster's rules: %v", !lacksRules)
				}
				if faultLogsOutages(s, 0, ""); s.metric("store_errors_total") != 0 {
					t.Error("a request fell back")
				}
			}
		})
	}
}

func TestClusterWithUnownedSlotsIsNotUp(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--cluster-enabled", "yes", "--cluster-port", busPort(t), "--cluster-require-full-coverage", "no")
	server.Do("CLUSTER", "ADDSLOTSRANGE", "0", "9000")
	s := start(t, config(faultStore(server.URL(), "cluster"), faultSite))
	await.Until(t, faultPatience, "status to name the cause", func() bool {
		return strings.Contains(s.admin("GET", "/rate_limit/status", "").body, "some slots of the cluster have no server")
	})
	s.awaitMetric("store_up", 0)
}

func TestRefusedRequestKeepsNobodyOutOnACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, false)
	s := faultStart(t, faultStore(cluster.Primaries[0].URL(), "cluster"), `rate_limit {
		zone client {
			key {client_ip}
			events 1
			window 1h
		}
		zone site {
			key static
			events 30
			window 1h
		}
	}`)
	statuses := atOnce(300, func(i int) reply { return s.send(get("/", from(fmt.Sprint("192.0.2.", i%30)))) })
	if refused := s.metric(decisions("site", "refused")); statuses[200] != 30 {
		t.Errorf("statuses %v, want each of 30 clients to pass once; the site refused %v", statuses, refused)
	}
}

func TestIdleTLSConnectionThatWasClosedFailsNoRequest(t *testing.T) {
	t.Parallel()
	server := redistest.StartTLS(t)
	s := faultStart(t, faultStore(server.URL(), "tls_ca "+server.CAFile, "tls_client_auth "+server.CertFile+" "+server.KeyFile, "on_failure deny"), faultSite)
	for used := 1; used <= 3; used++ {
		server.Do("CLIENT", "KILL", "TYPE", "normal")
		s.send(faultAnn).is(200).has(fmt.Sprint("RateLimit-Remaining: ", 10-used))
	}
}

func TestRedirectionToAnIPv6AddressIsFollowed(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, false)
	owner := cluster.Owner(faultAnnKey)
	to := cluster.Primaries[(cluster.Shard(faultAnnKey)+1)%len(cluster.Primaries)]
	s := faultStart(t, faultStore(owner.URL(), "cluster"), faultSite)
	s.admits(faultAnn, 4, 4)

	cluster.BeginMove(cluster.Slot(faultAnnKey), to)
	to.Do("CONFIG", "SET", "cluster-announce-ip", "::ffff:127.0.0.1")
	await.Until(t, faultPatience, "the owner to point to the new address", func() bool {
		return strings.Contains(fmt.Sprint(owner.Client().Get(t.Context(), faultAnnKey).Err()), " ::ffff:127.0.0.1:")
	})
	faultOnRedis(s, func() { s.admits(faultAnn, 8, 6) })
}

func TestUnfitServerIsNamedWithItsFix(t *testing.T) {
	t.Parallel()
	// Redis 6 takes the first line of our script for Lua, as Redis 7 does if it is indented.
	likeRedis6 := func(word string) string { return strings.Replace(word, "#!lua", " #!lua", 1) }
	for says, url := range map[string]string{
		"upgrade to Redis 7.0 or later":     "redis://" + redistest.StartRouter(t, likeRedis6, redistest.Start(t)),
		"allkeys-lru, so a full Redis":      redistest.Start(t, "--maxmemory-policy", "allkeys-lru").URL(),
		"commands are disabled: add +rpush": redistest.Start(t, "--rename-command", "RPUSH", "other").URL(),
	} {
		s := start(t, config(faultStore(url), faultSite))
		s.AwaitLog(says)
		s.command([]string{"status"}, 0, says)
		s.admits(faultAnn, 12, 10)
	}
}

func TestStatusSeesAPolicyThatWasChanged(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := faultStart(t, faultStore(server.URL()), faultSite)
	server.Do("CONFIG", "SET", "maxmemory-policy", "volatile-ttl")
	s.command([]string{"status"}, 0, "is up WARNING: maxmemory-policy is volatile-ttl", "set it to noeviction")
}

func TestPasswordFilesAreReadAtEachDial(t *testing.T) {
	t.Parallel()
	group := redistest.StartSentinel(t, "", "")
	server, path := redistest.Start(t), filepath.Join(t.TempDir(), "password")
	users := []*redistest.Server{server, group.Primary, group.Sentinels[0]}
	rotate := func(password string) {
		writeFile(t, path, password+"\n")
		for _, server := range users {
			server.Do("ACL", "SETUSER", "sluice", "on", "resetpass", ">"+password, "~*", "&*", "+@all")
			server.Do("CLIENT", "KILL", "USER", "sluice")
		}
	}
	rotate("first")
	file := "{file." + path + "}"
	nodes := []*site{
		faultStart(t, faultStore("redis://sluice@"+server.Addr, "password "+file), faultSite),
		faultStart(t, faultStore("redis://sluice:"+file+"@"+server.Addr, "prefix url:"), faultSite),
	}
	watched := faultStart(t, faultStore("redis://sluice@"+users[2].Addr, "password "+file, "sentinel "+group.Master, "sentinel_auth sluice "+file), faultSite)
	rotate("second")
	await.Until(t, faultPatience, "the Sentinel's new login", func() bool { return watched.inspect("story", "192.0.2.1").Store == "redis" })
	for _, s := range append(nodes, watched) {
		faultOnRedis(s, func() { s.admits(faultAnn, 12, 10) })
	}
}

func TestClientNameIsNotSentToSentinels(t *testing.T) {
	t.Parallel()
	group := redistest.StartSentinel(t, "", "for-sentinel")
	group.Sentinels[0].Do(faultDocumentedACL(t, "sluice-sentinel")[0]...)
	s := faultStart(t, faultStore(group.Sentinels[0].URL()+"?client_name=edge", "sentinel "+group.Master, "sentinel_auth sluice-sentinel secret"), faultSite)
	faultOnRedis(s, func() { s.admits(faultAnn, 12, 10) })
	faultDeniedNothing(t, group.Sentinels[0])
	if clients := group.Primary.Client().ClientList(t.Context()).Val(); !strings.Contains(clients, "name=edge") {
		t.Errorf("the primary's clients are %s", clients)
	}
}
