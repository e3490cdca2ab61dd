package e2e_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

const leasedSite = "rate_limit api 900 24h\nrespond ok"

// earnLease returns how many requests that took.
func (s *site) earnLease(c call) (sent int) {
	s.t.Helper()
	before := s.metric(`store_decisions_total{source="lease"}`)
	await.Until(s.t, faultPatience, "a lease", func() bool {
		sent++
		s.expect(c, http.StatusOK)
		return s.metric(`store_decisions_total{source="lease"}`) > before
	})
	return sent
}

func (s *site) leaves(c call, remaining int) {
	s.t.Helper()
	s.send(c).is(http.StatusOK).has("RateLimit-Remaining: " + strconv.Itoa(remaining))
}

func (s *site) statusSays(texts ...string) {
	s.t.Helper()
	status, _ := s.Command("rate-limit", "status")
	for _, text := range texts {
		if !strings.Contains(status, text) {
			s.t.Errorf("the status lacks %q:\n%s", text, status)
		}
	}
}

func TestLeasesChangeNoAnswer(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]func(*testing.T) string{
		"one server": func(t *testing.T) string { return faultStore(redistest.Start(t).URL()) },
		"Sentinel": func(t *testing.T) string {
			group := redistest.StartSentinel(t, "", "")
			return faultStore(group.Sentinels[0].URL(), "sentinel "+group.Master)
		},
		"Cluster": func(t *testing.T) string {
			return faultStore(redistest.StartCluster(t, false).Primaries[0].URL(), "cluster")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := store(t)
			one, other := faultStart(t, store, leasedSite), faultStart(t, store, leasedSite)
			left := 900 - one.earnLease(faultAnn)
			for range 50 {
				left--
				one.leaves(faultAnn, left)
			}
			one.statusSays("decided without Redis: ", "leases held: 1")
			other.leaves(faultAnn, left-1)
			one.leaves(faultAnn, left-2)
			statuses := atOnce(900, func(i int) reply { return []*site{one, other}[i%2].send(faultAnn) })
			if statuses[http.StatusOK] != left-2 {
				t.Errorf("%v, with %d left", statuses, left-2)
			}

			one.earnLease(faultBob)
			if output, status := other.Command("rate-limit", "reset", "api", "192.0.2.2"); status != 0 {
				t.Fatal(output)
			}
			one.leaves(faultBob, 899)
		})
	}
}

func TestIdleHolderFollowsAPlannedFailover(t *testing.T) {
	t.Parallel()
	group := redistest.StartSentinel(t, "", "")
	store := faultStore(group.Sentinels[0].URL(), "sentinel "+group.Master)
	holder := faultStart(t, store, leasedSite)
	sent := holder.earnLease(faultAnn)
	group.Primary.AwaitCopy(group.Replica)
	await.Until(t, faultPatience, "Sentinel to begin", func() bool {
		return group.Sentinels[0].Client().Do(t.Context(), "SENTINEL", "FAILOVER", group.Master).Err() == nil
	})
	// Sentinel demotes the old primary, and so ends the subscription, only after about 10 s.
	await.Until(t, faultRecovery, "a subscription on the new primary", func() bool {
		return len(group.Replica.Client().PubSubChannels(t.Context(), "rl:*").Val()) == 1
	})
	faultStart(t, store, leasedSite).leaves(faultAnn, 899-sent)
}

func TestReloadAndExitStrandNoLease(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL()
	one, other := faultStart(t, faultStore(url), leasedSite), faultStart(t, faultStore(url), leasedSite)
	sent := one.earnLease(faultAnn)
	one.Reload(config(faultStore(url, "timeout 19s"), leasedSite))
	other.leaves(faultAnn, 899-sent)

	sent = one.earnLease(faultBob)
	one.client.CloseIdleConnections()
	one.Stop()
	other.leaves(faultBob, 899-sent)
	if strings.Contains(one.Logs(), "exiting before") {
		t.Error("the node says that it left something unsent")
	}
}

func TestANodeThatIsKilledInItsGracePeriodStrandsNoLease(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	stuck := start(t, config(faultStore(redis.URL()), leasedSite+"\nhandle /open {\nreverse_proxy {$APP}\n}"), startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	stuck.AwaitLog("connected to Redis")
	open, err := stuck.client.Do(stuck.request(t.Context(), get("/open", faultBob.headers...)))
	if err != nil {
		t.Fatal(err)
	}
	defer open.Body.Close()
	sent := stuck.earnLease(faultAnn)

	stuck.Signal(syscall.SIGTERM)
	// A lease that is not handed back lasts for longer.
	await.Until(t, 10*time.Second, "the lease to go back", func() bool { return stuck.metric("leases") == 0 })
	stuck.Kill()
	faultStart(t, faultStore(redis.URL()), leasedSite).leaves(faultAnn, 899-sent)
}

func TestPausedHolderDelaysOneRequest(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL()
	one, other := faultStart(t, faultStore(url), leasedSite), faultStart(t, faultHastyStore(url), leasedSite)
	sent := one.earnLease(faultAnn)
	one.Signal(syscall.SIGSTOP)
	other.admits(faultAnn, 5, 5)
	one.Signal(syscall.SIGCONT)
	one.awaitMetric("leases", 0)
	faultOnRedis(one, func() { one.leaves(faultAnn, 899-sent-5) })
}

func TestWithoutLeasesLimitsStayExact(t *testing.T) {
	t.Parallel()
	// These are the rules that the docs gave before there were leases.
	const rules = "ACL SETUSER sluice on >secret ~rl:* +eval +evalsha +time +mget +set +del +pexpireat +lindex +llen +lrange +ltrim +rpush +zadd +zcount +zrem +zremrangebyscore"
	const fix = "add &rl:* +publish +subscribe +pubsub|numsub +ping"
	server := redistest.Start(t)
	server.Do(strings.Fields(rules)...)
	narrow, off := faultStart(t, faultStore("redis://sluice:secret@"+server.Addr), leasedSite), faultStart(t, faultStore(server.URL(), "leases OFF"), leasedSite)
	narrow.admits(faultAnn, 500, 500)
	off.admits(faultAnn, 500, 400)
	narrow.statusSays(fix, "decided without Redis: 0% (0 of 500)")
	if lines := strings.Count(narrow.Logs(), fix); lines != 1 || off.metric(`store_decisions_total{source="lease"}`) != 0 || server.Calls("subscribe") != 0 {
		t.Errorf("%d log lines give the rules, or a node has asked for leases", lines)
	}
	faultDeniedNothing(t, server)

	sent := faultStart(t, faultStore(server.URL()), leasedSite).earnLease(faultBob)
	off.leaves(faultBob, 899-sent)
}

func TestOwnPauseIsNoOutage(t *testing.T) {
	t.Parallel()
	link := faultStartLink(t)
	s := faultStart(t, faultStore(link.url, "timeout 3s"), "rate_limit {\nzone login {\nkey static\nevents 100\nwindow 1h\ncount_status 200\n}\n}\nrespond ok")
	link.SetDelay(100 * time.Millisecond)
	before := link.server.Calls("mget")
	replies := s.sendLater(faultAnn, 8)
	await.Until(t, faultPatience, "a request to reach Redis", func() bool { return link.server.Calls("mget") > before })
	s.Signal(syscall.SIGSTOP)
	time.Sleep(3500 * time.Millisecond)
	s.Signal(syscall.SIGCONT)
	replies.are(8, http.StatusOK)
	if failed := s.metric("store_errors_total"); failed != 0 {
		t.Errorf("Redis failed %v requests", failed)
	}
	faultLogsOutages(s, 0, "")
}

func TestFloodThatFillsRedisLeavesOtherZonesExact(t *testing.T) {
	t.Parallel()
	const routes = `
		rate_limit /api {
			zone keys {
				key {header.X-Key}
				events 2
				window 1h
			}
		}
		rate_limit /site clients 3 1h
		respond ok`
	server := redistest.Start(t)
	one, other := faultStart(t, faultStore(server.URL()), routes), faultStart(t, faultStore(server.URL()), routes)
	key := func(n int) call { return get("/api", fmt.Sprint("X-Key: ", n)) }
	for n := range 1100 {
		one.expect(key(n), http.StatusOK)
	}
	one.admits(get("/site", from("192.0.2.1")), 1, 1)
	server.Do("CONFIG", "SET", "maxmemory", "1")

	stored := len(faultKeys(t, server))
	for n := range 50 {
		one.admits(key(2000+n), 3, 2)
	}
	if grown := len(faultKeys(t, server)) - stored; grown != 0 {
		t.Errorf("the flood added %d keys to a full Redis", grown)
	}
	faultOnRedis(one, func() {
		other.admits(key(1), 1, 1)
		one.admits(key(1), 1, 0)
		other.admits(get("/site", from("192.0.2.1")), 3, 2)
		one.admits(get("/site", from("192.0.2.2")), 2, 2)
		other.admits(get("/site", from("192.0.2.2")), 2, 1)
	})
	one.statusSays("is up, but FULL", "each node counts the new keys of zone keys alone")
	if one.metric("store_full") != 1 || one.metric(`crowded_out{zone="keys"}`) != 1 || one.metric(`crowded_out{zone="clients"}`) != 0 {
		t.Error(one.Metrics())
	}
	for _, reset := range []string{"1", "2049"} {
		if output, status := one.Command("rate-limit", "reset", "keys", reset); status != 0 {
			t.Error(output)
		}
	}
	one.admits(key(2049), 3, 2)
	faultLogsOutages(one, 0, "")

	server.Do("CONFIG", "SET", "maxmemory", "0")
	await.Until(t, faultPatience, "Redis to have room", func() bool {
		one.send(get("/site", from("192.0.2.3")))
		one.send(key(2001))
		return one.metric("store_full") == 0
	})
	one.admits(key(2000), 1, 0)
	other.admits(key(2000), 1, 0)
}

func TestExitInAnOutageSaysWhatRedisMissed(t *testing.T) {
	t.Parallel()
	s := start(t, config(faultStore(redistest.New(t).URL()), faultSite))
	s.admits(faultAnn, 4, 4)
	s.admits(faultBob, 3, 3)
	s.client.CloseIdleConnections()
	s.Stop()
	if !strings.Contains(s.Logs(), `"msg":"exiting before Redis has been told all that was counted here","keys":2,"units":7,`) {
		t.Error("the log does not say how much")
	}
}

func TestSplitCountsTheNodes(t *testing.T) {
	t.Parallel()
	link := faultStartLink(t)
	one := faultStart(t, faultStore(link.url, "on_failure split"), faultSite)
	faultStart(t, faultStore(link.server.URL(), "on_failure Split"), faultSite)
	await.Until(t, faultPatience, "two nodes", func() bool {
		status, _ := one.Command("rate-limit", "status")
		return strings.Contains(status, "nodes: 2")
	})
	link.cut(one)
	one.admits(faultAnn, 10, 5)
}
