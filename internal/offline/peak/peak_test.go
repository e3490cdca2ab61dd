package peak

import (
	"crypto/sha256"
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

const minute = 60 * algorithms.Second

func keyOf(client int) store.Key {
	hash := sha256.Sum256(fmt.Append(nil, client))
	return store.Key(hash[:])
}

func newLedger(events int64) (*Ledger, *Group) {
	g := &Group{Limit: &algorithms.Limit{Algorithm: algorithms.SlidingLog, Events: events, Window: minute}}
	return &Ledger{Groups: []*Group{g}}, g
}

func (l *Ledger) spend(client int, at algorithms.Micros, cost int64) {
	g := l.Groups[0]
	l.Spend(l.Ask(g, &store.Check{Key: keyOf(client), Limit: g.Limit, Cost: cost}, at), at, cost, 0)
}

func TestAClientThatComesBackCountsOnceWithItsHighestPeak(t *testing.T) {
	l, g := newLedger(5)
	l.spend(1, minute, 4)
	l.Sweep(2*minute - 1)
	l.spend(1, 2*minute-1, 3)
	if l.Sweep(3 * minute); l.Live() != 0 {
		t.Error("an idle client is live")
	}
	l.spend(1, 3*minute, 2)
	l.Close()
	if clients, isExact := l.Clients(); clients != 1 || !isExact || g.Spread().Covering(1000) != 7 {
		t.Errorf("%d clients: %+v", clients, g.Spread())
	}
}

func TestSpread(t *testing.T) {
	l, g := newLedger(30)
	for client := range 2000 {
		l.spend(client, minute, map[int]int64{0: 9000, 1: 8000, 2: 40}[client]+3+int64(client/1979))
	}
	l.Close()
	s := g.Spread()
	if got := []int64{s.Covering(990), s.Covering(999), s.Highest}; !slices.Equal(got, []int64{4, 43, 9003}) {
		t.Error(got)
	}
	if got := s.Histogram(); !slices.Equal(got, []Bar{{3, 5, 1997}, {6, 30, 0}, {31, 50, 1}, {51, 5000, 0}, {5001, 9003, 2}}) {
		t.Error(got)
	}
}

func TestManyClientsTakeBoundedMemoryAndKeepTheWorst(t *testing.T) {
	l, g := newLedger(1)
	const clients = 3 * mostSampled / 2
	for client := range clients {
		at := algorithms.Micros(client) * algorithms.Second
		l.spend(client, at, map[bool]int64{false: 2, true: 77}[client == 5])
		l.Hit(keyOf(client), func() string { return "any" }, true)
		if client%100 == 0 {
			l.Hit(keyOf(0), func() string { return "again" }, true)
			l.Sweep(at)
		}
	}
	l.Close()
	counted, isExact := l.Clients()
	refused, _ := l.ClientsHit()
	if isExact || math.Abs(float64(counted)/clients-1) > 0.01 || math.Abs(float64(refused)/clients-1) > 0.01 || g.Spread().Highest != 77 {
		t.Errorf("%d clients, of which %d refused; the highest peak is %d", counted, refused, g.Spread().Highest)
	}
	if worst := l.Worst(1)[0]; worst.Refused != clients/100+1 || len(l.named) > mostNamed || len(g.peaks.numbers) > mostSampled {
		t.Errorf("the worst is %+v, with %d named and %d sampled", worst, len(l.named), len(g.peaks.numbers))
	}
}

func TestAClientStaysLiveWhileItsRequestRuns(t *testing.T) {
	l, g := newLedger(5)
	c := l.Ask(g, &store.Check{Limit: g.Limit, Cost: 1}, minute)
	c.Keep()
	l.Sweep(9 * minute)
	kept := l.Live()
	c.Release()
	if l.Sweep(9 * minute); kept != 1 || l.Live() != 0 {
		t.Errorf("%d live, and then %d", kept, l.Live())
	}
}

func TestALongLogFarAboveItsLimitTakesLittleMemoryUnlessItIsExact(t *testing.T) {
	for _, isExact := range []bool{false, true} {
		l, g := newLedger(5)
		l.Exact, g.Limit.Window = isExact, 30*24*60*minute
		check := &store.Check{Limit: g.Limit, Cost: 1}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for i := range algorithms.Micros(100_000) {
			l.Spend(l.Ask(g, check, minute+i*1000), minute+i*1000, 1, 0)
		}
		runtime.ReadMemStats(&after)
		l.Close()
		if each := (after.TotalAlloc - before.TotalAlloc) / 100_000; (each >= 16) != isExact || g.Spread().Highest != 100_000 {
			t.Errorf("exact %v: %d bytes a request, and a peak of %d", isExact, each, g.Spread().Highest)
		}
	}
}
