package redis

import (
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/faultproxy"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func TestPlannedFailoverIsFollowedThoughNoSentinelAnnouncesIt(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		lose          func(*faultproxy.Proxy)
		firstPassword string
	}{
		"the one in use is dead":         {(*faultproxy.Proxy).Close, "for-sentinel"},
		"the one in use is silent":       {func(p *faultproxy.Proxy) { p.Blackhole(true) }, "for-sentinel"},
		"after a password was corrected": {(*faultproxy.Proxy).Close, "wrong"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			group := redistest.StartSentinel(t, "", "for-sentinel")
			sentinel := group.Sentinels[0]
			inUse, spare := faultproxy.Start(t, sentinel.Addr), faultproxy.Start(t, redistest.New(t).Addr)
			config := Config{URL: "redis://" + inUse.Addr, SentinelMaster: group.Master, Addresses: []string{spare.Addr}, Prefix: "rl:", Timeout: time.Second}
			latest := config
			latest.SentinelPassword = tt.firstPassword
			config.Reread = func() (*Config, error) { return &latest, nil }
			s, err := New(config)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(s.Close)
			latest.SentinelPassword = "for-sentinel"
			reaches := func(server *redistest.Server, key string) func() bool {
				return func() bool {
					s.Reserve([]store.Check{storetest.Check(key, storetest.Limit(algorithms.TokenBucket, 1e6, 24*time.Hour), 100)})
					return server.Client().Exists(t.Context(), nameOf(key)).Val() == 1
				}
			}
			await.Until(t, 20*time.Second, "a write to the primary", reaches(group.Primary, "before"))

			// The old primary is otherwise demoted after some seconds, which drops its clients.
			group.Primary.Do("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
			tt.lose(inUse)
			spare.SetTarget(sentinel.Addr)
			sentinel.Do("SENTINEL", "FAILOVER", group.Master)
			group.AwaitFailover()
			await.Until(t, 20*time.Second, "a write to the new primary", reaches(group.Replica, "after"))
		})
	}
}
