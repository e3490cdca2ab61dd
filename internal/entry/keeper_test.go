package entry_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/redis"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

const logName = "rl:v1:entries"

type node struct {
	*entry.Keeper
	t    testing.TB
	list *entry.List
}

func newNode(t testing.TB, url string, clock *storetest.Clock) node {
	shared, err := redis.New(redis.Config{URL: url, Prefix: "rl:", Timeout: 20 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(shared.Close)
	list := entry.NewList(clock.Now, func() {})
	return node{entry.NewKeeper(list, shared.Log()), t, list}
}

// synced returns the ids in force.
func (n node) synced() (ids []string) {
	n.t.Helper()
	await.Until(n.t, 30*time.Second, "a sync", func() bool { return n.Sync() == nil })
	for _, e := range n.list.InForce() {
		ids = append(ids, e.ID)
	}
	return ids
}

func (n node) has(want ...*entry.Entry) {
	n.t.Helper()
	if got := n.synced(); !slices.EqualFunc(got, want, func(id string, e *entry.Entry) bool { return id == e.ID }) {
		n.t.Fatalf("the node has %d entries, want %d others", len(got), len(want))
	}
}

func contracts(n int) (entries []*entry.Entry) {
	for i := range n {
		e := of(fmt.Sprint("customer", i), entry.Events, float64(1000+i), 0)
		e.Label, e.Reason, entries = "cu…42", "contract", append(entries, e)
	}
	return entries
}

func TestNodesWriteBackWhatRedisHasLostButNotWhatWasLifted(t *testing.T) {
	server, clock := redistest.Start(t), new(storetest.Clock)
	a, b, behind := newNode(t, server.URL(), clock), newNode(t, server.URL(), clock), newNode(t, server.URL(), clock)
	all := contracts(1200)
	put(t, a.Keeper, all...)
	behind.has(all...)
	if _, err := b.Lift(all[0].ID); err != nil {
		t.Fatal(err)
	}

	server.Kill()
	if done, err := a.Put(contracts(1)); done != 0 || !errors.Is(err, store.ErrNotApplied) || a.list.Len() != 1200 {
		t.Fatalf("without Redis, %d were put: %v", done, err)
	}
	server.Start()
	var together sync.WaitGroup
	for _, n := range []node{behind, a, b} {
		together.Go(func() { n.synced() })
	}
	together.Wait()
	for _, n := range []node{behind, a, newNode(t, server.URL(), clock)} {
		n.has(all[1:]...)
	}
	if length := server.Client().LLen(t.Context(), logName).Val(); length > 1201 {
		t.Errorf("three nodes have written %d records for 1,200 entries", length)
	}
}

func TestFleetAgreesThroughLossesAndCompactions(t *testing.T) {
	server := redistest.Start(t)
	for seed := range uint64(10) {
		server.Do("FLUSHALL")
		random, clock, want := rand.New(rand.NewPCG(seed, 4)), new(storetest.Clock), map[string]*entry.Entry{}
		nodes := []node{newNode(t, server.URL(), clock), newNode(t, server.URL(), clock), newNode(t, server.URL(), clock)}
		for range 300 {
			switch n, roll := nodes[random.IntN(3)], random.IntN(20); {
			case roll < 6:
				e := of(fmt.Sprint(random.IntN(5)), entry.Events, float64(1+random.IntN(9)), 0)
				if roll < 4 {
					e.Kind, e.Until = entry.Ban, clock.Now()+hour
				}
				n.synced()
				e.Reason = fmt.Sprint(random.Int()) // so that it repeats none
				put(t, n.Keeper, e)
				want[e.ID] = e
			case roll < 9:
				if ids := n.synced(); len(ids) > 0 {
					lifted, _ := n.Lift(ids[random.IntN(len(ids))])
					delete(want, lifted.ID)
				}
			case roll == 9:
				server.Client().LTrim(t.Context(), logName, 0, -2-random.Int64N(4)) // a failover to a replica that lags
			case roll == 10 && random.IntN(4) == 0:
				server.Do("SET", logName, "another program's")
			default:
				n.synced()
			}
			clock.Move(algorithms.Micros(1+random.IntN(300)) * algorithms.Second)
			nodes[random.IntN(3)].list.Sweep()
		}

		var inForce []*entry.Entry
		for _, e := range want {
			if e.Until == 0 || e.Until > clock.Now() {
				inForce = append(inForce, e)
			}
		}
		slices.SortFunc(inForce, func(a, b *entry.Entry) int { return int(a.At - b.At) })
		for _, n := range nodes {
			n.synced()
		}
		for _, n := range append(nodes, newNode(t, server.URL(), clock)) {
			n.has(inForce...)
		}
	}
}

func TestLogShrinksToWhatIsInForce(t *testing.T) {
	server, clock := redistest.Start(t), new(storetest.Clock)
	n, stays := newNode(t, server.URL(), clock), of("ann", entry.Events, 7, 0)
	put(t, n.Keeper, of("a", entry.Ban, 0, 1), stays, of("b", entry.Ban, 0, 1))
	lengthAfter := func(span algorithms.Micros) int64 {
		clock.Move(span)
		n.list.Sweep()
		n.synced()
		return server.Client().LLen(t.Context(), logName).Val()
	}
	if length := lengthAfter(hour); length != 1 {
		t.Errorf("%d records for one entry", length)
	}
	if _, err := n.Lift(stays.ID); err != nil || lengthAfter(entry.LiftedTime-1) == 0 || lengthAfter(1) != 0 {
		t.Errorf("the lift is not kept for just its time: %v", err)
	}
}

func TestLogIsFoundOnAnyShardAndWhileItMoves(t *testing.T) {
	cluster, clock := redistest.StartCluster(t, false), new(storetest.Clock)
	other := cluster.Primaries[(cluster.Shard(logName)+1)%len(cluster.Primaries)]
	a, b, all := newNode(t, other.URL(), clock), newNode(t, other.URL(), clock), contracts(3)
	a.synced()
	put(t, a.Keeper, all[0])
	cluster.BeginMove(cluster.Slot(logName), other)
	put(t, a.Keeper, all[1])
	b.has(all[:2]...)
	cluster.FinishMove(cluster.Slot(logName), other)
	put(t, b.Keeper, all[2])
	a.has(all...)
}

func TestUserWithoutTheKeyIsToldTheRule(t *testing.T) {
	server := redistest.Start(t)
	server.Do("ACL", "SETUSER", "narrow", "on", ">hunter2", "~rl:v1:"+strings.Repeat("?", 22), "+@all")
	n := newNode(t, strings.Replace(server.URL(), "//", "//narrow:hunter2@", 1), new(storetest.Clock))
	if _, err := n.Put(contracts(1)); err == nil || !strings.Contains(err.Error(), "add ~rl:* ") || n.list.Len() != 0 {
		t.Errorf("got %v", err)
	}
}

func TestEntriesHaveACap(t *testing.T) {
	list := entry.NewList(new(storetest.Clock).Now, func() {})
	if done, err := entry.NewKeeper(list, nil).Put(contracts(entry.MaxEntries + 1)); done != 0 || !errors.Is(err, entry.ErrTooMany) || list.Len() != 0 {
		t.Errorf("%d were put: %v", done, err)
	}
}

// These are records as running deployments hold them.
func TestStoredRecordsKeepTheirMeaning(t *testing.T) {
	server := redistest.Start(t)
	const ann = `"zone":"api","subjects":["AAECAwQFBgcICQoLDA0O_w"]`
	server.Do("RPUSH", logName,
		`{"id":"1","kind":"events",`+ann+`,"label":"a…","units":1000,"reason":"contract","at":1,"nonce":7}`,
		`{"id":"2","kind":"times",`+ann+`,"factor":2.5,"at":2,"until":3786915600000000}`,
		`{"id":"3","kind":"add",`+ann+`,"units":3,"at":3786912000000000,"until":3786915600000000,"with_window":true}`,
		`{"id":"4","kind":"unlimited",`+ann+`,"at":4}`, `{"id":"4","kind":"unlimited","at":5,"until":3786915600000000,"lifted":true}`,
		`{"id":"5","kind":"ban","range":"192.0.2.0/24","at":6,"until":3786915600000000}`, "no entry")
	n := newNode(t, server.URL(), new(storetest.Clock))
	n.synced()
	terms := n.list.Apply(entry.Subject{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 255}, hundred)
	if got := describe(terms); got != "2503" || !n.list.BansAddresses() || !n.list.InZone("api").Any() {
		t.Errorf("the limit is %s", got)
	}
}

// A compaction may put a record back at the very index at which a node had stopped.
func TestNodeThatSleptThroughACompactionMissesNoLift(t *testing.T) {
	server := redistest.Start(t)
	for range 12 {
		server.Do("FLUSHALL")
		clock, both := new(storetest.Clock), contracts(2)
		busy, asleep := newNode(t, server.URL(), clock), newNode(t, server.URL(), clock)
		put(t, busy.Keeper, both...)
		asleep.has(both...)
		put(t, busy.Keeper, of("a", entry.Ban, 0, 1), of("b", entry.Ban, 0, 1))
		if _, err := busy.Lift(both[0].ID); err != nil {
			t.Fatal(err)
		}
		clock.Move(hour)
		busy.list.Sweep()
		busy.has(both[1])
		asleep.has(both[1])
	}
}
