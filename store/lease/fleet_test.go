package lease_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/lease"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/redis"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	second   = algorithms.Second
	patience = 20 * time.Second
)

var counters = []*algorithms.Algorithm{algorithms.SlidingLog, algorithms.SlidingCounter, algorithms.FixedWindow, algorithms.TokenBucket}

// A fleet is nodes on one real Redis. Its time stands still, and its nodes do their
// background work only when they are flushed or recalled.
type fleet struct {
	*testing.T
	config  redis.Config
	options lease.Options
	clock   *storetest.Clock
	// step is how far Redis's clock has been set ahead.
	step atomic.Int64
	// recalling keeps the time still while a recall is answered.
	recalling sync.RWMutex
	nodes     []*node
	// redis is a client that holds no leases.
	redis *redis.Store
}

var fleets atomic.Int64

func newFleet(t *testing.T, server *redistest.Server) *fleet {
	return fleetOn(t, redis.Config{URL: server.URL()})
}

func fleetOn(t *testing.T, config redis.Config) *fleet {
	f := &fleet{T: t, config: config, clock: new(storetest.Clock), options: lease.Options{Timeout: patience}}
	f.config.Prefix, f.config.Timeout, f.config.Clock = fmt.Sprint("rl", fleets.Add(1), ":"), patience, f.redisTime
	f.redis = f.connect(f.config)
	t.Cleanup(f.redis.Close)
	return f
}

// impatient is for tests in which a recall goes unanswered.
func (f *fleet) impatient() *fleet {
	f.options.Timeout = 3 * time.Millisecond
	return f
}

func (f *fleet) redisTime() algorithms.Micros {
	return f.clock.Now() + algorithms.Micros(f.step.Load())
}

func (f *fleet) connect(config redis.Config) *redis.Store {
	s, err := redis.New(config)
	if err != nil {
		f.Fatal(err)
	}
	return s
}

// pass moves the time on, and lets the nodes work.
func (f *fleet) pass(span algorithms.Micros) {
	f.recalling.Lock()
	f.clock.Move(span)
	f.recalling.Unlock()
	for _, n := range f.nodes {
		if !n.paused.Load() && !n.dead {
			n.Flush()
		}
	}
}

// uses asks Redis itself, which recalls all leases.
func (f *fleet) uses(check store.Check, want int64) store.Result {
	f.Helper()
	result := f.usage(check)
	if result.Used != want {
		f.Fatalf("%s: Redis has %d used, want %d", check.Limit.Algorithm.Name, result.Used, want)
	}
	return result
}

func (f *fleet) usage(check store.Check) (result store.Result) {
	await.Until(f, patience, "the leases to come back", func() bool {
		result = f.redis.Peek([]store.Check{check})[0]
		return result.Err == nil && result.Verdict != algorithms.Leased
	})
	return result
}

// leased counts the requests that leases have decided.
func (f *fleet) leased() (requests int64) {
	for _, n := range f.nodes {
		requests += n.sources.Lease.Load()
	}
	return requests
}

// othersSpend is what a node without leases does.
func (f *fleet) othersSpend(check store.Check, cost int64) store.Result {
	check.Cost = cost
	return f.redis.Reserve([]store.Check{check})[0]
}

// A node is one process. Its own clock is minutes off.
type node struct {
	*lease.Store
	*link
	fleet   *fleet
	process *lease.Node
	table   *memory.Store
	sources store.Sources
	dead    bool
	// A paused node does no background work, and a deaf one hears no recall.
	paused, deaf atomic.Bool
}

func (f *fleet) addNode() *node {
	off := algorithms.Micros(len(f.nodes)*97-130) * second
	n := &node{fleet: f, table: memory.New(func() algorithms.Micros { return f.clock.Now() + off })}
	n.process, f.nodes = lease.NewNode(n.table.Table), append(f.nodes, n)
	n.open(f.config)
	return n
}

// open gives the node a new store, as a reload does. The old one stays open.
func (n *node) open(config redis.Config) (former *lease.Store) {
	config.Steady, config.Crowded = n.table.Now, n.table.Crowded
	shared, options := n.fleet.connect(config), n.fleet.options
	l := &link{Link: storetest.NewLink(shared), shared: shared, node: n}
	options.Sources = &n.sources
	l.store = n.process.Open(l, options)
	former, n.Store, n.link = n.Store, l.store, l
	shared.Connect()
	await.Until(n.fleet, patience, "a subscription", func() bool { return shared.Lends() || config.NoLeases })
	n.fleet.Cleanup(l.close)
	return former
}

// kill leaves no time to hand anything back.
func (n *node) kill() {
	n.Cut()
	n.close()
	n.dead = true
}

func (n *node) take(checks ...store.Check) store.Results { return n.Store.Reserve(checks) }

func (n *node) settle(s store.Settlement) store.Result {
	return n.Settle([]store.Settlement{s})[0]
}

func (n *node) admits(sent, want int, checks ...store.Check) {
	n.fleet.Helper()
	got := 0
	for range sent {
		if n.take(checks...)[0].Reserved {
			got++
		}
	}
	if got != want {
		n.fleet.Fatalf("%s: %d of %d passed, want %d", checks[0].Limit.Algorithm.Name, got, sent, want)
	}
}

// lease spends the three requests that earn one.
func (n *node) lease(checks ...store.Check) {
	n.fleet.Helper()
	before := n.Leases()
	n.admits(3, 3, checks...)
	n.Flush()
	if n.Leases() != before+len(checks) {
		n.fleet.Fatalf("the node has %d leases", n.Leases())
	}
}

// mend also lets the node send what Redis has missed.
func (n *node) mend() {
	n.Mend()
	n.Flush()
}

// A link is a node's way to Redis.
type link struct {
	*storetest.Link
	shared *redis.Store
	store  *lease.Store
	node   *node
	// delay, if set, runs before and after each reservation and sync.
	delay atomic.Pointer[func()]
	// losesReports fails them as if they might have arrived.
	losesReports atomic.Bool
	answering    sync.WaitGroup
	closeOnce    sync.Once
}

func (l *link) close() {
	l.closeOnce.Do(func() {
		l.store.Close()
		l.shared.Close()
		l.answering.Wait()
	})
}

func (l *link) dawdle() {
	if delay := l.delay.Load(); delay != nil {
		(*delay)()
	}
}

func (l *link) Reserve(checks []store.Check) store.Results {
	l.dawdle()
	defer l.dawdle()
	return l.Link.Reserve(checks)
}

func (l *link) Sync(reports []store.Report) store.Results {
	l.dawdle()
	defer l.dawdle()
	if l.losesReports.Load() {
		results := store.ResultsFor(reports)
		for i := range results {
			results[i].Err = storetest.ErrReplyLost
		}
		return results
	}
	return storetest.Across(l.Link, l.shared.Sync, reports)
}

func (l *link) GiveUp(checks []store.Check) store.Results {
	return storetest.Across(l.Link, l.shared.GiveUp, checks)
}

func (l *link) Lends() bool { return l.shared.Lends() }

func (l *link) Listen(listener store.Listener) { l.shared.Listen(ear{listener, l}) }

type ear struct {
	store.Listener
	link *link
}

func (e ear) Recalled(id int64) {
	n := e.link.node
	if n.deaf.Load() {
		return
	}
	e.Listener.Recalled(id)
	if !n.paused.Load() {
		e.link.answering.Go(func() {
			n.fleet.recalling.RLock()
			defer n.fleet.recalling.RUnlock()
			e.link.store.Flush()
		})
	}
}

func perMinute(key string, events int64) store.Check {
	return storetest.Check(key, storetest.Limit(algorithms.SlidingLog, events, time.Minute), 1)
}

// forCounters runs a test for each algorithm that takes leases, on a fleet of its own.
func forCounters(t *testing.T, events int64, window time.Duration, test func(f *fleet, check store.Check)) {
	server := redistest.Start(t)
	for _, algorithm := range counters {
		t.Run(algorithm.Name, func(t *testing.T) {
			test(newFleet(t, server), storetest.Check("key", storetest.Limit(algorithm, events, window), 1))
		})
	}
}
