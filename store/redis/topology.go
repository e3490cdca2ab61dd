package redis

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/store"
)

const slotCount = 16384

var errNoOwner = store.NotApplied(errors.New("no server of the cluster holds this key's slot"))

var errSomeUnowned = errors.New("some slots of the cluster have no server, so their keys are limited on each node: run redis-cli --cluster fix")

// topology knows which primary holds each hash slot, and keeps a lane to each.
// go-redis's cluster client would make every shard wait for the slowest, and
// may send a command twice.
//
// Unless the config says Cluster, the given server holds them all until it shows
// otherwise. Many services keep their shards behind that one address.
type topology struct {
	target *target
	given  *lane // nil if the config says Cluster
	// redirected is set once a server has pointed to another.
	redirected atomic.Bool
	slots      atomic.Pointer[[slotCount]*lane]
	// discovery is open while no server has ever told us its hash slots.
	discovery *breaker

	mu    sync.Mutex
	lanes map[string]*lane // nil once closed
	known []string         // servers to ask, replicas too

	once            sync.Once
	stale           chan struct{}
	asked           chan struct{} // closed after the first attempt
	closing, closed chan struct{}
}

func newTopology(t *target) *topology {
	servers := &topology{
		target: t, discovery: newBreaker(t, t.name()), lanes: map[string]*lane{},
		stale: make(chan struct{}, 1), asked: make(chan struct{}), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	if !t.Cluster {
		servers.given = servers.laneFor(t.name())
		servers.slots.Store((*[slotCount]*lane)(slices.Repeat([]*lane{servers.given}, slotCount)))
	}
	return servers
}

func (t *topology) connect() {
	if t.target.sharded.Load() {
		t.once.Do(func() { go t.run() })
	} else {
		t.given.start()
	}
}

// split starts to send each key by itself, and to look for other servers.
func (t *topology) split() {
	if t.target.sharded.CompareAndSwap(false, true) {
		t.target.Log().Info("Redis is sharded, so each key is sent by itself", zap.String("address", t.target.name()))
		t.connect()
	}
}

// behindOneAddress is true of a sharded service that has never pointed elsewhere.
// The addresses that it lists, if any, may be out of our reach.
func (t *topology) behindOneAddress() bool { return t.given != nil && !t.redirected.Load() }

func (t *topology) run() {
	defer close(t.closed)
	t.refresh()
	close(t.asked)
	for {
		select {
		case <-t.stale:
			t.refresh()
		case <-t.closing:
			return
		}
		// The pause keeps a stream of redirections from flooding the servers.
		select {
		case <-time.After(probeInterval):
		case <-t.closing:
			return
		}
	}
}

func (t *topology) refreshSoon() { signal(t.stale) }

// refresh takes the first answer, so that a frozen server delays nothing.
func (t *topology) refresh() {
	if t.behindOneAddress() {
		return
	}
	type answer struct {
		ranges []goredis.ClusterSlot
		err    error
	}
	sources := t.sources()
	answers := make(chan answer, len(sources))
	for _, address := range sources {
		go func() {
			client := t.target.client(address)
			//nolint:staticcheck // every server and proxy has it, and it gives the port that fits the connection
			ranges, err := client.ClusterSlots(context.Background()).Result()
			_ = client.Close()
			if err == nil && len(ranges) == 0 {
				err = errors.New("the cluster has no slots assigned")
			}
			answers <- answer{ranges, err}
		}()
	}
	var failure error
	for range sources {
		a := <-answers
		if a.err == nil {
			t.adopt(a.ranges)
			return
		}
		failure = cmp.Or(failure, a.err)
	}
	if t.slots.Load() == nil {
		t.discovery.open(failure)
	} else if goredis.IsPermissionError(failure) {
		t.target.Log().Debug("cannot ask for the Cluster's slots, so each key takes a redirection", zap.Error(failure))
		return
	}
	t.refreshSoon()
}

// sources are a few healthy primaries or, if there is none, every address known.
func (t *topology) sources() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var sources []string
	for address, l := range t.lanes {
		if l.breaker.err() == nil && len(sources) < 3 {
			sources = append(sources, address)
		}
	}
	if len(sources) < 2 {
		sources = slices.Concat(sources, t.target.addresses, t.known)
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}

func (t *topology) adopt(ranges []goredis.ClusterSlot) {
	var slots [slotCount]*lane
	var known []string
	owners := map[*lane]bool{}
	for _, r := range ranges {
		for _, node := range r.Nodes {
			known = append(known, t.complete(node.Addr))
		}
		if len(r.Nodes) > 0 {
			owner := t.laneFor(r.Nodes[0].Addr)
			owners[owner] = true
			for slot := r.Start; slot <= min(r.End, slotCount-1); slot++ {
				slots[slot] = owner
			}
		}
	}
	t.slots.Store(&slots)
	if t.discovery.err() != nil {
		t.discovery.close()
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.known = known
	for address, l := range t.lanes {
		if owners[l] {
			l.start()
			continue
		}
		if l.breaker.err() != nil {
			t.target.Log().Info("Redis is back", zap.String("replaced", address))
		}
		delete(t.lanes, address)
		go l.close()
	}
}

// complete fills in the host that a server leaves out when it does not know it.
func (t *topology) complete(address string) string {
	if host, port, _ := net.SplitHostPort(address); host == "" {
		host, _, _ = net.SplitHostPort(t.target.url.Addr)
		return net.JoinHostPort(host, port)
	}
	return address
}

// laneFor returns nil once the store is closed.
func (t *topology) laneFor(address string) *lane {
	if address != t.target.name() {
		address = t.complete(address)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lanes != nil && t.lanes[address] == nil {
		l := newLane(t.target, address)
		l.breaker.onOpen = t.refreshSoon // after every failed probe too: a replica may have taken over
		l.owns = func(key store.Key) bool { return t.owner(key) == l }
		l.onShards, l.onRedirection = t.split, t.noteRedirection
		t.lanes[address] = l
	}
	return t.lanes[address]
}

func (t *topology) noteRedirection() {
	t.redirected.Store(true)
	t.refreshSoon()
}

func (t *topology) awaitSlots(patience *store.Patience) error {
	if t.slots.Load() != nil {
		return nil
	}
	t.connect()
	if err := t.discovery.err(); err != nil {
		return err
	}
	for patience.Step() > 0 {
		began := time.Now()
		select {
		case <-t.asked:
			return t.discovery.err()
		case <-time.After(patience.Step()):
			patience.Waited(patience.Step(), time.Since(began))
		}
	}
	t.discovery.failed(errTimeout)
	return errUnsent
}

func (t *topology) owner(key store.Key) *lane {
	slots := t.slots.Load()
	if slots == nil {
		return nil
	}
	return slots[slotOf(t.target.appendKeyName(make([]byte, 0, 64), key))]
}

// slotOf is CRC-16/XMODEM, of the first text in braces if the prefix has any.
func slotOf(name []byte) uint16 {
	_, afterBrace, _ := bytes.Cut(name, []byte("{"))
	if tag, _, closed := bytes.Cut(afterBrace, []byte("}")); closed && len(tag) > 0 {
		name = tag
	}
	var crc uint16
	for _, b := range name {
		x := crc>>8 ^ uint16(b)
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return crc % slotCount
}

func (t *topology) probe() {
	t.mu.Lock()
	lanes := slices.Collect(maps.Values(t.lanes))
	t.mu.Unlock()
	var all sync.WaitGroup
	for _, l := range lanes {
		all.Go(l.verify)
	}
	all.Wait()
}

func (t *topology) health() []Health {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.lanes) == 0 {
		return []Health{{Address: t.target.name(), Err: t.discovery.cause()}}
	}
	var all []Health
	for _, address := range slices.Sorted(maps.Keys(t.lanes)) {
		all = append(all, t.lanes[address].health())
	}
	if slots := t.slots.Load(); slots != nil && slices.Contains(slots[:], nil) {
		all = append(all, Health{Address: t.target.name(), Err: errSomeUnowned})
	}
	return all
}

func (t *topology) close() {
	t.discovery.retire()
	close(t.closing)
	t.once.Do(func() { close(t.closed) })
	<-t.closed
	t.mu.Lock()
	lanes := t.lanes
	t.lanes = nil
	t.mu.Unlock()
	for _, l := range lanes {
		l.close()
	}
}
