package redistest

import "context"

// AnnounceMove marks a slot as moving, and leaves its keys where they are. It
// returns the slot's owner.
func (c *Cluster) AnnounceMove(slot int, to *Server) (from *Server) {
	c.t.Helper()
	from = c.ownerSeenBy(to, slot)
	c.setSlot(to, slot, "IMPORTING", from)
	c.setSlot(from, slot, "MIGRATING", to)
	return from
}

// BeginMove moves a slot's keys to another primary but not yet the slot itself,
// so that its owner answers ASK.
func (c *Cluster) BeginMove(slot int, to *Server) {
	c.t.Helper()
	from := c.AnnounceMove(slot, to)

	const keysPerLook = 100
	ctx := context.Background()
	for {
		keys, err := from.Client().ClusterGetKeysInSlot(ctx, slot, keysPerLook).Result()
		from.must(err)
		if len(keys) == 0 {
			return
		}
		for _, key := range keys {
			c.MoveKey(key, from, to)
		}
	}
}

// MoveKey moves one key of a slot whose move has been announced.
func (c *Cluster) MoveKey(key string, from, to *Server) {
	c.t.Helper()
	from.must(from.Client().Do(context.Background(), "MIGRATE", host, portOf(to.Addr), key, 0, patience.Milliseconds()).Err())
}

// FinishMove ends what BeginMove began, and waits until all nodes answer MOVED
// with the new owner.
func (c *Cluster) FinishMove(slot int, to *Server) {
	c.t.Helper()
	from := c.ownerSeenBy(to, slot)
	c.setSlot(to, slot, "NODE", to)
	c.setSlot(from, slot, "NODE", to)
	c.awaitAll("all nodes to learn the slot's new owner", func(node *Server) bool {
		return c.ownerSeenBy(node, slot) == to
	})
}

func (c *Cluster) setSlot(on *Server, slot int, state string, peer *Server) {
	c.t.Helper()
	on.must(on.Client().Do(context.Background(), "CLUSTER", "SETSLOT", slot, state, c.members[peer].id).Err())
}
