package redistest

import (
	"context"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/faultproxy"
	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
)

const (
	shards = 3
	slots  = 16384
)

// Cluster is a Redis Cluster of three shards. A node counts as failed after a
// second of silence, and the other shards go on without it.
type Cluster struct {
	// Replicas[i] follows Primaries[i]. Neither list changes in a failover.
	Primaries, Replicas []*Server

	t       testing.TB
	members map[*Server]member
}

type member struct {
	id, busPort string
}

// StartCluster returns once all nodes agree on the layout. That takes a little
// over two seconds, for which Redis keeps a new primary from serving.
func StartCluster(t testing.TB, replicas bool) *Cluster {
	t.Helper()
	c := &Cluster{t: t, members: map[*Server]member{}}
	for range shards {
		c.Primaries = append(c.Primaries, c.startNode())
		if replicas {
			c.Replicas = append(c.Replicas, c.startNode())
		}
	}
	c.form()
	return c
}

// StartProxiedCluster returns a cluster without replicas in which Primaries[i]
// tells clients that it is at the i-th proxy. The nodes talk to each other
// directly, so they do not notice a proxy's faults.
func StartProxiedCluster(t testing.TB) (*Cluster, []*faultproxy.Proxy) {
	t.Helper()
	c := &Cluster{t: t, members: map[*Server]member{}}
	var proxies []*faultproxy.Proxy
	for range shards {
		proxy := faultproxy.Start(t, "")
		node := c.startNode("--cluster-announce-port", portOf(proxy.Addr))
		proxy.SetTarget(node.Addr)
		c.Primaries, proxies = append(c.Primaries, node), append(proxies, proxy)
	}
	c.form()
	return c, proxies
}

// Slot returns the hash slot of key.
func (c *Cluster) Slot(key string) int {
	c.t.Helper()
	node := c.liveNodes()[0]
	slot, err := node.Client().ClusterKeySlot(context.Background(), key).Result()
	node.must(err)
	return int(slot)
}

// Owner returns the node that is now the primary for key.
func (c *Cluster) Owner(key string) *Server {
	c.t.Helper()
	return c.ownerSeenBy(c.liveNodes()[0], c.Slot(key))
}

// Shard returns the index in Primaries of the shard that holds key.
func (c *Cluster) Shard(key string) int {
	c.t.Helper()
	return slices.Index(c.nodes(), c.Owner(key)) % shards
}

// Partner returns the other node of node's shard.
func (c *Cluster) Partner(node *Server) *Server {
	c.t.Helper()
	if len(c.Replicas) == 0 {
		c.t.Fatal("the cluster has no replicas")
	}
	return c.nodes()[(slices.Index(c.nodes(), node)+shards)%(2*shards)]
}

// AwaitFailover waits until all live nodes agree that the other node of dead's
// shard has taken over, and returns that node.
func (c *Cluster) AwaitFailover(dead *Server) *Server {
	c.t.Helper()
	heir := c.Partner(dead)
	c.awaitAll("the replica to take over", func(node *Server) bool {
		return slices.ContainsFunc(node.layout(), func(r redis.ClusterSlot) bool {
			return r.Nodes[0].ID == c.members[heir].id
		})
	})
	return heir
}

func (c *Cluster) startNode(args ...string) *Server {
	c.t.Helper()
	busPort := portOf(freeport.Addr(c.t))
	node := Start(c.t, slices.Concat(args, replicationArgs, []string{
		"--cluster-enabled", "yes",
		"--cluster-port", busPort,
		"--cluster-announce-ip", host,
		"--cluster-announce-bus-port", busPort,
		"--cluster-node-timeout", "1000",
		"--cluster-require-full-coverage", "no",
		"--cluster-replica-validity-factor", "0",
		"--cluster-allow-replica-migration", "no",
		// A replica is not listed until its primary has sent it something.
		"--repl-ping-replica-period", "1",
	})...)
	id, err := node.Client().ClusterMyID(context.Background()).Result()
	node.must(err)
	c.members[node] = member{id: id, busPort: busPort}
	return node
}

func (c *Cluster) form() {
	c.t.Helper()
	ctx := context.Background()
	for i, primary := range c.Primaries {
		primary.must(primary.Client().Do(ctx, "CLUSTER", "ADDSLOTSRANGE", i*slots/shards, (i+1)*slots/shards-1).Err())
	}
	// Distinct epochs, and introducing every pair, save rounds of gossip.
	nodes := c.nodes()
	for i, node := range nodes {
		node.must(node.Client().Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err())
		for _, other := range nodes[:i] {
			node.must(node.Client().Do(ctx, "CLUSTER", "MEET", host, portOf(other.Addr), c.members[other].busPort).Err())
		}
	}
	for i, replica := range c.Replicas {
		await.Until(c.t, patience, "a replica to meet its primary", func() bool {
			return replica.Client().ClusterReplicate(ctx, c.members[c.Primaries[i]].id).Err() == nil
		})
	}
	for _, replica := range c.Replicas {
		replica.awaitSync()
	}
	c.awaitAll("the cluster to form", func(node *Server) bool {
		listed := 0
		for _, r := range node.layout() {
			listed += len(r.Nodes)
		}
		return listed == len(nodes)
	})
}

// awaitAll waits until every live node is serving and agrees.
func (c *Cluster) awaitAll(what string, agrees func(node *Server) bool) {
	c.t.Helper()
	await.Until(c.t, patience, what, func() bool {
		for _, node := range c.liveNodes() {
			info, err := node.Client().ClusterInfo(context.Background()).Result()
			node.must(err)
			if InfoField(info, "cluster_state") != "ok" || !agrees(node) {
				return false
			}
		}
		return true
	})
}

// ownerSeenBy returns nil if witness knows no owner.
func (c *Cluster) ownerSeenBy(witness *Server, slot int) *Server {
	c.t.Helper()
	for _, r := range witness.layout() {
		for node, m := range c.members {
			if r.Start <= slot && slot <= r.End && r.Nodes[0].ID == m.id {
				return node
			}
		}
	}
	return nil
}

func (c *Cluster) nodes() []*Server {
	return slices.Concat(c.Primaries, c.Replicas)
}

func (c *Cluster) liveNodes() []*Server {
	c.t.Helper()
	live := slices.DeleteFunc(c.nodes(), func(node *Server) bool { return !node.live() })
	if len(live) == 0 {
		c.t.Fatal("no node of the cluster is running")
	}
	return live
}

func (s *Server) layout() []redis.ClusterSlot {
	s.t.Helper()
	//nolint:staticcheck // deprecated, but it is the view that go-redis routes by
	layout, err := s.Client().ClusterSlots(context.Background()).Result()
	s.must(err)
	return layout
}
