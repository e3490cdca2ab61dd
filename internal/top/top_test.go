package top_test

import (
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/top"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

var (
	limit    = storetest.Limit(algorithms.SlidingLog, 100, time.Minute)
	midnight = time.UnixMicro(int64(storetest.Midnight))
)

func someName(t testing.TB) *key.Name {
	scheme, err := key.NewScheme("zone", limit, "", []string{"static"}, key.Masks{})
	if err != nil {
		t.Fatal(err)
	}
	names, _ := scheme.NamesOf(nil)
	return &names[0]
}

func check(client string) *store.Check { return new(storetest.Check(client, limit, 1)) }

func TestHeavyKeysStandOutOfAFlood(t *testing.T) {
	var r top.Ranking
	name := someName(t)
	for i := range 200_000 {
		r.Add(midnight, check(fmt.Sprint("new", i)), name, 1)
		// They begin when the flood has filled every place: two at a low cost, and one at a high.
		if i >= 100_000 && i%500 == 0 {
			r.Add(midnight, check("seldom"), name, 1)
		}
		if i >= 100_000 && i%50 == 0 {
			r.Add(midnight, check("often"), name, 1)
		}
		if i >= 100_000 && i%10_000 == 0 {
			r.Add(midnight, check("costly"), name, 10_000)
		}
	}
	var next store.Check
	flood := func() {
		binary.LittleEndian.PutUint64(next.Key[:], binary.LittleEndian.Uint64(next.Key[:])+0x9e3779b97f4a7c15)
		copy(next.Key[8:], next.Key[:8])
		r.Add(midnight, &next, name, 1)
	}
	if testing.AllocsPerRun(1000, flood) >= 1 {
		t.Error("every new key still takes a place")
	}
	rows := r.Highest(midnight, 1_000_000)
	costly, often := rows[0], rows[1]
	if costly.Key != check("costly").Key || costly.Count < 70_000 || costly.Count > 100_000 {
		t.Errorf("the first has %d", costly.Count)
	}
	if often.Key != check("often").Key || often.Count < 1700 || often.Count > 2000 {
		t.Errorf("the second has %d", often.Count)
	}
	if len(rows) > 2048 || rows[2].Count < 20 || rows[3].Count != 1 {
		t.Errorf("%d rows; the third has %d, and a key of the flood %d", len(rows), rows[2].Count, rows[3].Count)
	}
}

func TestCountsAreExactAndOfTheLastMinutes(t *testing.T) {
	var r top.Ranking
	name := someName(t)
	r.Add(midnight, check("ann"), name, 5)
	r.Add(midnight.Add(top.Period), check("ann"), name, 2)
	r.Add(midnight.Add(top.Period), check("bob"), name, 3)
	r.Add(midnight.Add(top.Period-1), check("bob"), name, 1)
	for i, want := range []string{"[7 4]", "[4 2]", "[]"} {
		var counts []int64
		for _, row := range r.Highest(midnight.Add(time.Duration(i+1)*top.Period), 20) {
			counts = append(counts, row.Count)
		}
		if fmt.Sprint(counts) != want {
			t.Errorf("in period %d: %v, want %s", i+1, counts, want)
		}
	}
}

func TestNamesHaveACapAndLapse(t *testing.T) {
	var names top.Names
	name := someName(t)
	keeps := func(at time.Time, client string) bool {
		names.Keep(at, check(client).Key, name, time.Hour)
		_, found := names.Find(check(client).Key)
		return found
	}
	for i := range 10_000 {
		keeps(midnight, fmt.Sprint(i))
	}
	if keeps(midnight, "one more") || !keeps(midnight.Add(2*time.Hour), "one more") {
		t.Error("want room for a name only once the others have lapsed")
	}
}
