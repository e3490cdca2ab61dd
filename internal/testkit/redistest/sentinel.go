package redistest

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
)

// Sentinel is a primary and a replica, watched by one sentinel that fails over
// after the primary has been silent for a second.
type Sentinel struct {
	// Master is the name that the sentinel knows the pair by.
	Master string
	// Primary and Replica keep their first roles' names after a failover.
	Primary, Replica *Server
	Sentinels        []*Server

	t testing.TB
}

// StartSentinel returns once a failover is possible. password protects the data
// nodes and sentinelPassword the sentinel; either may be empty.
func StartSentinel(t testing.TB, password, sentinelPassword string) *Sentinel {
	t.Helper()
	args := slices.Concat(replicationArgs, []string{"--requirepass", password, "--masterauth", password})
	s := &Sentinel{Master: "sluice", Primary: Start(t, args...), t: t}
	s.Replica = Start(t, slices.Concat(args, []string{"--replicaof", host, portOf(s.Primary.Addr)})...)
	// A sentinel looks for replicas when it starts, and then only every ten seconds.
	s.Replica.awaitSync()

	sentinel := New(t, "--sentinel", "--requirepass", sentinelPassword)
	configFile := sentinel.writeFile("sentinel.conf", s.config(password))
	sentinel.args = slices.Insert(sentinel.args, 0, configFile)
	sentinel.Start()
	s.Sentinels = []*Server{sentinel}
	// Otherwise a two-second stall of a busy machine suspends failovers for thirty.
	sentinel.must(sentinel.Client().Do(context.Background(), "SENTINEL", "DEBUG", "tilt-trigger", 600_000).Err())

	await.Until(t, patience, "the sentinel to find the replica", s.knowsReplica)
	return s
}

// AwaitFailover waits until the sentinel names Replica as the primary.
func (s *Sentinel) AwaitFailover() {
	s.t.Helper()
	await.Until(s.t, patience, "the sentinel to promote the replica", func() bool {
		return s.primaryPort() == portOf(s.Replica.Addr)
	})
}

func (s *Sentinel) config(password string) []byte {
	config := fmt.Appendf(nil, `sentinel monitor %[1]s %[2]s %[3]s 1
sentinel down-after-milliseconds %[1]s 1000
sentinel failover-timeout %[1]s 3000
`, s.Master, host, portOf(s.Primary.Addr))
	if password != "" {
		config = fmt.Appendf(config, "sentinel auth-pass %s %q\n", s.Master, password)
	}
	return config
}

func (s *Sentinel) knowsReplica() bool {
	ctx := context.Background()
	cmd := redis.NewMapStringStringSliceCmd(ctx, "SENTINEL", "REPLICAS", s.Master)
	s.Sentinels[0].must(s.Sentinels[0].Client().Process(ctx, cmd))
	replicas := cmd.Val()
	return len(replicas) == 1 && replicas[0]["flags"] == "slave" && replicas[0]["master-link-status"] == "ok"
}

func (s *Sentinel) primaryPort() string {
	ctx := context.Background()
	cmd := redis.NewMapStringStringCmd(ctx, "SENTINEL", "MASTER", s.Master)
	s.Sentinels[0].must(s.Sentinels[0].Client().Process(ctx, cmd))
	return cmd.Val()["port"]
}
