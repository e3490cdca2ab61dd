package redis

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

// The bytes in this file are what running deployments hold. A change that
// needs other ones needs a new formatVersion.

const (
	second     = algorithms.Second
	pinnedName = "rl:v1:AAECAwQFBgcICQoLDA0O_w"
)

var pinnedKey = store.Key{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 255}

// A charge is a Reserve, some time after storetest.Midnight.
type charge struct {
	at   algorithms.Micros
	cost int64
}

// A format is a history, the bytes that it leaves, and what they mean.
type format struct {
	limit   *algorithms.Limit
	history []charge
	// stored is hex: one element for a string, several for a list.
	stored  []string
	expires algorithms.Micros
	next    charge
	want    algorithms.Result
}

func tenAMinute(algorithm *algorithms.Algorithm) *algorithms.Limit {
	return storetest.Limit(algorithm, 10, time.Minute)
}

func wide(algorithm *algorithms.Algorithm) *algorithms.Limit {
	return storetest.Limit(algorithm, 1<<40, time.Minute)
}

func oneEachSecond(n int) (history []charge) {
	for i := range n {
		history = append(history, charge{algorithms.Micros(i) * second, 1})
	}
	return history
}

func refused(used int64, wait, reset algorithms.Micros) algorithms.Result {
	return algorithms.Result{Verdict: algorithms.Refused, Used: used, Wait: wait, Reset: reset}
}

var formats = map[string]format{
	"fixed_window": {
		limit:   tenAMinute(algorithms.FixedWindow),
		history: []charge{{5 * second, 3}, {10 * second, 4}},
		stored:  []string{"432ae85a511c8000 00000007"}, // start, count
		expires: 61 * second,
		next:    charge{20 * second, 4},
		want:    refused(7, 40*second, 40*second),
	},
	"sliding_counter": {
		limit:   tenAMinute(algorithms.SlidingCounter),
		history: []charge{{5 * second, 6}, {70 * second, 4}},
		stored:  []string{"432ae85a5974bb00 00000004 00000006"}, // last, current, previous
		expires: 181 * second,
		next:    charge{90 * second, 4},
		want:    refused(7, 10*second, 90*second),
	},
	"token_bucket": {
		limit:   tenAMinute(algorithms.TokenBucket),
		history: []charge{{0, 8}, {3 * second, 2}},
		stored:  []string{"432ae85a51780d80 4022000000000000 417c9c3800000000 0000000a"}, // last, tokens, fraction, rate
		expires: 61 * second,
		next:    charge{4 * second, 1},
		want:    refused(10, 2*second, 56*second),
	},
	"leaky_bucket": {
		limit:   tenAMinute(algorithms.LeakyBucket),
		history: []charge{{0, 1}, {3 * second, 1}},
		stored:  []string{"432ae85a51780d80 3ff0000000000000 417c9c3800000000 0000000a"},
		expires: 13 * second,
		next:    charge{4 * second, 1},
		want:    algorithms.Result{Used: 2, Wait: 8 * second, Reset: 8 * second},
	},
	"sliding_log": {
		limit:   tenAMinute(algorithms.SlidingLog),
		history: []charge{{5 * second, 3}, {10 * second, 4}},
		stored: []string{`
			432ae85a524dad00 00000000
			00000000 00000000
			432ae85a51b51680 00000003 432ae85a524dad00 00000007`}, // last, other pages; shift, total before; time, total
		expires: 71 * second,
		next:    charge{20 * second, 4},
		want:    refused(7, 45*second, 50*second),
	},
	"sliding_log of three pages": {
		limit:   storetest.Limit(algorithms.SlidingLog, 70, 100*time.Second),
		history: oneEachSecond(66),
		stored: []string{
			`00000000 00000000
			432ae85a511c8000 00000001 432ae85a513b0480 00000002 432ae85a51598900 00000003 432ae85a51780d80 00000004
			432ae85a51969200 00000005 432ae85a51b51680 00000006 432ae85a51d39b00 00000007 432ae85a51f21f80 00000008
			432ae85a5210a400 00000009 432ae85a522f2880 0000000a 432ae85a524dad00 0000000b 432ae85a526c3180 0000000c
			432ae85a528ab600 0000000d 432ae85a52a93a80 0000000e 432ae85a52c7bf00 0000000f 432ae85a52e64380 00000010
			432ae85a5304c800 00000011 432ae85a53234c80 00000012 432ae85a5341d100 00000013 432ae85a53605580 00000014
			432ae85a537eda00 00000015 432ae85a539d5e80 00000016 432ae85a53bbe300 00000017 432ae85a53da6780 00000018
			432ae85a53f8ec00 00000019 432ae85a54177080 0000001a 432ae85a5435f500 0000001b 432ae85a54547980 0000001c
			432ae85a5472fe00 0000001d 432ae85a54918280 0000001e 432ae85a54b00700 0000001f 432ae85a54ce8b80 00000020`,
			`00000000 00000020
			432ae85a54ed1000 00000021 432ae85a550b9480 00000022 432ae85a552a1900 00000023 432ae85a55489d80 00000024
			432ae85a55672200 00000025 432ae85a5585a680 00000026 432ae85a55a42b00 00000027 432ae85a55c2af80 00000028
			432ae85a55e13400 00000029 432ae85a55ffb880 0000002a 432ae85a561e3d00 0000002b 432ae85a563cc180 0000002c
			432ae85a565b4600 0000002d 432ae85a5679ca80 0000002e 432ae85a56984f00 0000002f 432ae85a56b6d380 00000030
			432ae85a56d55800 00000031 432ae85a56f3dc80 00000032 432ae85a57126100 00000033 432ae85a5730e580 00000034
			432ae85a574f6a00 00000035 432ae85a576dee80 00000036 432ae85a578c7300 00000037 432ae85a57aaf780 00000038
			432ae85a57c97c00 00000039 432ae85a57e80080 0000003a 432ae85a58068500 0000003b 432ae85a58250980 0000003c
			432ae85a58438e00 0000003d 432ae85a58621280 0000003e 432ae85a58809700 0000003f 432ae85a589f1b80 00000040`,
			`432ae85a58dc2480 00000002
			00000000 00000040
			432ae85a58bda000 00000041 432ae85a58dc2480 00000042`,
		},
		expires: 166 * second,
		next:    charge{109 * second, 44},
		want:    refused(56, 30*second, 56*second),
	},
	"a month": {
		limit:   storetest.Calendar(10, algorithms.Month, "UTC", 1),
		history: []charge{{5 * second, 7}},
		stored:  []string{"432ae85a511c8000 401c000000000000 432aed398b45c000"}, // start, count, end
		expires: 31*86400*second + second,
		next:    charge{86400 * second, 4},
		want:    refused(7, 30*86400*second, 30*86400*second),
	},
	"a wide fixed_window": {
		limit:   wide(algorithms.FixedWindow),
		history: []charge{{5 * second, 1 << 40}},
		stored:  []string{"432ae85a511c8000 4270000000000000 0000000000000000"},
		expires: 61 * second,
		next:    charge{20 * second, 1},
		want:    refused(1<<40, 40*second, 40*second),
	},
	"a wide sliding_counter": {
		limit:   wide(algorithms.SlidingCounter),
		history: []charge{{5 * second, 1 << 40}},
		stored:  []string{"432ae85a51b51680 4270000000000000 0000000000000000"},
		expires: 121 * second,
		next:    charge{90 * second, 1 << 40},
		want:    refused(1<<39, 30*second, 30*second),
	},
	"a wide token_bucket": {
		limit:   wide(algorithms.TokenBucket),
		history: []charge{{0, 1 << 40}},
		stored:  []string{"432ae85a511c8000 4270000000000000 0000000000000000 4270000000000000"},
		expires: 61 * second,
		next:    charge{30 * second, 1 << 40},
		want:    refused(1<<39, 30*second, 30*second),
	},
	"a wide sliding_log": {
		limit:   wide(algorithms.SlidingLog),
		history: []charge{{5 * second, 1 << 40}},
		stored:  []string{"432ae85a51b51680 80000000 0000000000000000 0000000000000000 432ae85a51b51680 4270000000000000"},
		expires: 66 * second,
		next:    charge{20 * second, 1},
		want:    refused(1<<40, 45*second, 45*second),
	},
	"ban": {
		limit:   &algorithms.Limit{Algorithm: algorithms.FixedWindow, Events: 10, Window: 60 * second, Ban: 600 * second},
		history: []charge{{5 * second, 7}, {10 * second, 4}},
		stored: []string{`
			2b 432ae85a99d43900 0000000000000000 0000000000000000
			432ae85a511c8000 00000007`}, // mark, end of the ban, pending, their lapse
		expires: 611 * second,
		next:    charge{110 * second, 1},
		want:    algorithms.Result{Verdict: algorithms.Refused, Wait: 500 * second, Ban: 500 * second},
	},
	"pending": {
		limit:   &algorithms.Limit{Algorithm: algorithms.FixedWindow, Events: 10, Window: 60 * second, Reserves: algorithms.Pending},
		history: []charge{{5 * second, 7}},
		stored: []string{`
			2b 0000000000000000 401c000000000000 432ae85a55489d80
			432ae85a511c8000 00000007`},
		expires: 61 * second,
		next:    charge{20 * second, 4},
		want:    algorithms.Result{Verdict: algorithms.Busy, Used: 7, Pending: 7, Wait: 40 * second, Reset: 40 * second},
	},
}

// A sandbox is an empty server, and a store whose clock the test sets.
type sandbox struct {
	*testing.T
	redis *goredis.Client
	store *Store
	clock *storetest.Clock
}

func newSandbox(t *testing.T, server *redistest.Server) sandbox {
	server.Do("DEL", pinnedName)
	clock := new(storetest.Clock)
	return sandbox{t, server.Client(), open(t, Config{URL: server.URL(), Clock: clock.Now}), clock}
}

func (b sandbox) do(verb func([]store.Check) store.Results, limit *algorithms.Limit, c charge, request int64) algorithms.Result {
	b.Helper()
	b.clock.Move(storetest.Midnight + c.at - b.clock.Now())
	result := verb([]store.Check{{Zone: storetest.Zone, Key: pinnedKey, Limit: limit, Cost: c.cost, Request: request}})[0]
	if result.Err != nil {
		b.Fatal(result.Err)
	}
	return result.Result
}

func (b sandbox) expiresAt(want algorithms.Micros) {
	b.Helper()
	if got := algorithms.MicrosOf(b.redis.PExpireTime(b.Context(), pinnedName).Val()) - storetest.Midnight; got != want {
		b.Errorf("the key expires at %v, want %v", got.Duration(), want.Duration())
	}
}

func (f format) values(t *testing.T) (values []string) {
	for _, text := range f.stored {
		value, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
		if err != nil {
			t.Fatal(err)
		}
		values = append(values, string(value))
	}
	return values
}

func TestStoredBytesKeepTheirMeaning(t *testing.T) {
	server := redistest.Start(t)
	for name, f := range formats {
		t.Run(name, func(t *testing.T) {
			b := newSandbox(t, server)
			if values := f.values(t); len(values) == 1 {
				server.Do("SET", pinnedName, values[0])
			} else {
				server.Do(append([]string{"RPUSH", pinnedName}, values...)...)
			}
			if got := b.do(b.store.Peek, f.limit, f.next, 0); got != f.want {
				t.Errorf("got %+v, want %+v", got, f.want)
			}
		})
	}
}

func TestScriptWritesTheSameBytes(t *testing.T) {
	server := redistest.Start(t)
	for name, f := range formats {
		t.Run(name, func(t *testing.T) {
			b := newSandbox(t, server)
			for _, c := range f.history {
				b.do(b.store.Reserve, f.limit, c, 0)
			}
			got := []string{b.redis.Get(t.Context(), pinnedName).Val()}
			if len(f.stored) > 1 {
				got = b.redis.LRange(t.Context(), pinnedName, 0, -1).Val()
			}
			if want := f.values(t); !slices.Equal(got, want) {
				t.Errorf("got  %x\nwant %x", got, want)
			}
			b.expiresAt(f.expires)
		})
	}
}

func TestNodesCopyReadsWhatTheScriptWrites(t *testing.T) {
	server := redistest.Start(t)
	for name, f := range formats {
		b := newSandbox(t, server)
		for _, c := range f.history {
			b.do(b.store.Reserve, f.limit, c, 0)
		}
		now := b.clock.Now()
		got := b.store.Sync([]store.Report{{Check: store.Check{Zone: storetest.Zone, Key: pinnedKey, Limit: f.limit}}})[0]
		var account algorithms.Account
		account.Adopt(f.limit, now, got.Reply.Snapshot)
		if copied := account.Look(f.limit, storetest.Midnight+f.next.at, f.next.cost); copied != f.want && f.want.Pending == 0 {
			t.Errorf("%s: got %+v, want %+v", name, copied, f.want)
		}
	}
}

func TestLongLogIsWidenedWithAllItsUnitsAndNoneEarly(t *testing.T) {
	b := newSandbox(t, redistest.Start(t))
	small, large := storetest.Limit(algorithms.SlidingLog, 3000, time.Hour), storetest.Limit(algorithms.SlidingLog, 1<<40, time.Hour)
	for _, c := range oneEachSecond(3000) {
		b.do(b.store.Reserve, small, c, 0)
	}
	if got := b.do(b.store.Reserve, large, charge{3000 * second, 1 << 39}, 0); got.Used != 1<<39+3000 {
		t.Errorf("after the change: %+v", got)
	}
	// The first 1,000 have lapsed by now, but for those that share a page with later ones.
	if left := b.do(b.store.Peek, large, charge{4599 * second, 1}, 0).Used - 1<<39; left < 2000 || left > 2032 {
		t.Errorf("%d of the first units are left", left)
	}
}

func TestSlotsAreASortedSet(t *testing.T) {
	server := redistest.Start(t)
	b, limit := newSandbox(t, server), storetest.Limit(algorithms.Concurrency, 2, 0)
	server.Do("ZADD", pinnedName, "3786912004000000", "11", "3786912015000000", "22")
	if got := b.do(b.store.Reserve, limit, charge{3 * second, 1}, 33); got != refused(2, second, 0) {
		t.Errorf("with both slots held: %+v", got)
	}
	if got := b.do(b.store.Reserve, limit, charge{5 * second, 1}, 4503599627370495); !got.Reserved || got.Used != 2 {
		t.Errorf("with one slot lapsed: %+v", got)
	}
	want := []goredis.Z{{Score: 3786912015000000, Member: "22"}, {Score: 3786912025000000, Member: "4503599627370495"}}
	if got := b.redis.ZRangeWithScores(t.Context(), pinnedName, 0, -1).Val(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	b.expiresAt(26 * second)
}

func TestEveryAlgorithmHasItsFormatPinned(t *testing.T) {
	for _, algorithm := range algorithms.All {
		if formats[algorithm.Name].limit == nil && algorithm != algorithms.Concurrency {
			t.Errorf("%s is missing from formats", algorithm.Name)
		}
	}
}
