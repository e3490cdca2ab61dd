package entry_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

const hour = 3600 * algorithms.Second

func subject(name string) entry.Subject { return entry.Subject(storetest.Key(name)) }

// of returns an entry that ends that many hours after midnight, or stays for 0.
func of(name string, kind entry.Kind, number float64, hours algorithms.Micros) *entry.Entry {
	e := &entry.Entry{Kind: kind, Zone: "zone", Subjects: []entry.Subject{subject(name)}, Units: int64(number)}
	if kind == entry.Times {
		e.Units, e.Factor = 0, number
	}
	if hours > 0 {
		e.Until = storetest.Midnight + hours*hour
	}
	return e
}

func put(t testing.TB, k *entry.Keeper, entries ...*entry.Entry) {
	t.Helper()
	if done, err := k.Put(entries); done != len(entries) || err != nil {
		t.Fatalf("%d of %d were put: %v", done, len(entries), err)
	}
}

var hundred = entry.Terms{Limit: storetest.Limit(algorithms.SlidingLog, 100, time.Minute)}

func describe(terms entry.Terms) string {
	switch {
	case terms.Ban > 0:
		return fmt.Sprint("banned for ", terms.Ban.Duration())
	case terms.Unlimited:
		return "unlimited"
	}
	return fmt.Sprint(terms.Limit.Events)
}

func TestEntriesCombine(t *testing.T) {
	events := func(n float64, hours algorithms.Micros) *entry.Entry { return of("ann", entry.Events, n, hours) }
	times := func(x float64, hours algorithms.Micros) *entry.Entry { return of("ann", entry.Times, x, hours) }
	add := func(n float64, hours algorithms.Micros) *entry.Entry { return of("ann", entry.Add, n, hours) }
	for name, tt := range map[string]struct {
		entries           []*entry.Entry
		atFirst, inAnHour string
	}{
		"a week's factor on a contract":      {[]*entry.Entry{events(1000, 0), times(5, 1)}, "5000", "1000"},
		"the newest limit holds":             {[]*entry.Entry{times(5, 0), events(7, 1)}, "7", "500"},
		"a factor twice is that factor":      {[]*entry.Entry{times(5, 2), times(5, 1)}, "500", "500"},
		"credits add up, and are not scaled": {[]*entry.Entry{add(10, 0), add(20, 1), times(2, 0)}, "230", "210"},
		"a fraction leaves at least one":     {[]*entry.Entry{times(0.29, 0), times(0.0001, 1)}, "1", "29"},
		"nothing passes the highest limit":   {[]*entry.Entry{events(1e13, 0), times(1e6, 1), add(1e13, 0)}, "10000000000000", "10000000000000"},
		"a limit ends no limit":              {[]*entry.Entry{of("ann", entry.Unlimited, 0, 2), events(7, 1)}, "7", "unlimited"},
		"a factor slows the unlimited":       {[]*entry.Entry{of("ann", entry.Unlimited, 0, 0), times(0.1, 1)}, "10", "unlimited"},
		"a list again outranks nothing":      {[]*entry.Entry{events(1000, 0), events(7, 1), events(1000, 0)}, "7", "1000"},
		"the longest ban holds over all":     {[]*entry.Entry{of("ann", entry.Ban, 0, 2), of("ann", entry.Ban, 0, 1), of("ann", entry.Unlimited, 0, 0)}, "banned for 2h0m0s", "banned for 1h0m0s"},
		"another's entry":                    {[]*entry.Entry{of("bob", entry.Ban, 0, 2)}, "100", "100"},
	} {
		clock := new(storetest.Clock)
		list := entry.NewList(clock.Now, func() {})
		for _, e := range tt.entries {
			put(t, entry.NewKeeper(list, nil), e)
		}
		atFirst := describe(list.Apply(subject("ann"), hundred))
		clock.Move(hour)
		if inAnHour := describe(list.Apply(subject("ann"), hundred)); atFirst != tt.atFirst || inAnHour != tt.inAnHour {
			t.Errorf("%s: %s and then %s, want %s and %s", name, atFirst, inAnHour, tt.atFirst, tt.inAnHour)
		}
	}
}

func TestLastingLimitReplacesTheOneBefore(t *testing.T) {
	list := entry.NewList(new(storetest.Clock).Now, func() {})
	keeper, second := entry.NewKeeper(list, nil), of("ann", entry.Events, 7, 0)
	put(t, keeper, of("ann", entry.Unlimited, 0, 0), second)
	if _, err := keeper.Lift(second.ID); err != nil || list.Len() != 0 || list.InZone("zone").Any() {
		t.Errorf("%d are left: %v", list.Len(), err)
	}
	put(t, keeper, of("ann", entry.Events, 7, 0))
	if got := describe(list.Apply(subject("ann"), hundred)); got != "7" {
		t.Errorf("made again after its lift, the limit is %s", got)
	}
}

func TestAddressGetsTheLongestBanOfItsRanges(t *testing.T) {
	clock := new(storetest.Clock)
	list := entry.NewList(clock.Now, func() {})
	for text, hours := range map[string]algorithms.Micros{"192.0.2.0/24": 1, "192.0.2.7/32": 2, "2001:db8::/32": 3} {
		put(t, entry.NewKeeper(list, nil), &entry.Entry{Kind: entry.Ban, Range: netip.MustParsePrefix(text), Until: clock.Now() + hours*hour})
	}
	for text, hours := range map[string]algorithms.Micros{"192.0.2.255": 1, "192.0.2.7": 2, "192.0.3.0": 0, "2001:db8:1::1": 3, "::ffff:0:1": 0, "no address": 0} {
		ip, _ := netip.ParseAddr(text)
		if left := list.BanLeft(ip); left != hours*hour {
			t.Errorf("%s is banned for %v", text, left.Duration())
		}
	}
	clock.Move(3 * hour)
	if list.Sweep(); list.BansAddresses() || len(list.Records()) != 0 {
		t.Error("the bans have not gone")
	}
}
