package redis

import (
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// open is patient, so that a busy machine fails no test.
func open(t testing.TB, config Config) *Store {
	t.Helper()
	config.Prefix, config.Timeout = "rl:", 10*time.Second
	s, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func take(t testing.TB, s store.Store, key string, limit *algorithms.Limit, cost int64) store.Result {
	t.Helper()
	check := storetest.Check(key, limit, cost)
	result := s.Reserve([]store.Check{check})[0]
	if result.Err != nil {
		t.Fatal(result.Err)
	}
	return result
}

func nameOf(key string) string {
	return string((&target{Config: Config{Prefix: "rl:"}}).appendKeyName(nil, storetest.Key(key)))
}

func TestContract(t *testing.T) {
	server := redistest.Start(t)
	storetest.Run(t, func(t *testing.T, clock store.Clock) store.Store {
		return open(t, Config{URL: server.URL(), Clock: clock})
	})
	for _, key := range server.Client().Keys(t.Context(), "*").Val() {
		if !strings.HasPrefix(key, "rl:v1:") || server.Client().Do(t.Context(), "pttl", key).Val() == int64(-1) {
			t.Errorf("key %q lacks the prefix or a TTL", key)
		}
	}
}

func TestContractOnCluster(t *testing.T) {
	cluster := redistest.StartCluster(t, false)
	storetest.Run(t, func(t *testing.T, clock store.Clock) store.Store {
		return open(t, Config{URL: cluster.Primaries[0].URL(), Cluster: true, Clock: clock})
	})
	for _, primary := range cluster.Primaries {
		if keys := primary.Client().DBSize(t.Context()).Val(); keys < 20 {
			t.Errorf("%s holds only %d keys", primary.Addr, keys)
		}
		if redirected := primary.Info("errorstats", "errorstat_MOVED"); redirected != "" {
			t.Errorf("%s was sent other shards' keys: %s", primary.Addr, redirected)
		}
	}
}

func TestLogOutgrowsItsPageWhileItsSlotMoves(t *testing.T) {
	cluster, clock := redistest.StartCluster(t, false), new(storetest.Clock)
	s, limit := open(t, Config{URL: cluster.Primaries[0].URL(), Cluster: true, Clock: clock.Now}), storetest.Limit(algorithms.SlidingLog, 150, time.Hour)
	slot, to := cluster.Slot(nameOf("key")), cluster.Primaries[(cluster.Shard(nameOf("key"))+1)%3]
	for used := int64(1); used <= 150; used++ {
		switch used {
		case 20:
			cluster.AnnounceMove(slot, to)
		case 80:
			cluster.BeginMove(slot, to)
		case 120:
			cluster.FinishMove(slot, to)
		}
		clock.Move(1)
		if got := take(t, s, "key", limit, 1).Used; got != used {
			t.Fatalf("%d used, want %d", got, used)
		}
	}
	if result := take(t, s, "key", limit, 50); result.Wait != limit.Window-100 {
		t.Errorf("the entries lost their times: %+v", result)
	}
}

func TestServerClockSetsTheTTL(t *testing.T) {
	server := redistest.Start(t)
	s := open(t, Config{URL: server.URL()})
	for _, algorithm := range algorithms.All {
		result := take(t, s, algorithm.Name, storetest.Limit(algorithm, 1, algorithms.MaxWindow), 1)
		want := max(result.Reset, algorithms.SlotTime).Duration()
		if ttl := server.Client().PTTL(t.Context(), nameOf(algorithm.Name)).Val(); (ttl - want).Abs() > 10*time.Second {
			t.Errorf("%s: TTL %v, want about %v", algorithm.Name, ttl, want)
		}
	}
}

func TestConstantSizeKeysAreSmall(t *testing.T) {
	server := redistest.Start(t)
	s := open(t, Config{URL: server.URL()})
	for _, algorithm := range algorithms.All {
		if algorithm.LogsTimes || algorithm.Reserves == algorithms.Slot {
			continue
		}
		take(t, s, algorithm.Name, storetest.Limit(algorithm, 1000, time.Hour), 500)
		size := server.Client().MemoryUsage(t.Context(), nameOf(algorithm.Name)).Val()
		if size == 0 || size > 120 {
			t.Errorf("%s: %d bytes", algorithm.Name, size)
		}
		t.Logf("%s: %d bytes", algorithm.Name, size)
	}
}

func TestLongLogIsReadInFewSteps(t *testing.T) {
	const events = 8000
	server, clock := redistest.Start(t), new(storetest.Clock)
	s, limit := open(t, Config{URL: server.URL(), Clock: clock.Now}), storetest.Limit(algorithms.SlidingLog, events, time.Hour)
	for range events {
		clock.Move(1)
		take(t, s, "key", limit, 1)
	}
	before := server.Calls("lindex")
	result := take(t, s, "key", limit, events/2)
	if reads := server.Calls("lindex") - before; reads > 20 || result.Wait != limit.Window-events/2 {
		t.Errorf("%d reads gave %+v", reads, result)
	}
}

func TestConfigMistakesHideThePassword(t *testing.T) {
	for want, configs := range map[string][]Config{
		"the URL cannot be read": {
			{URL: "redis://:hunter2%zz@host"},
			{URL: "redis://u:1/hunter2@host"},
			{URL: "redis://:1#hunter2@host"},
			{URL: "redis://:1?hunter2@host"},
			{URL: "http://:hunter2@host"},
			{URL: "host:6379"},
			{URL: "redis:hunter2"},
		},
		"exclude each other": {{URL: "redis://:hunter2@host", Cluster: true, SentinelMaster: "main"}},
		"only database 0":    {{URL: "redis://:hunter2@host/1", Cluster: true}},
		"a brace in prefix":  {{URL: "redis://host", Cluster: true, Prefix: "{rl}"}},
		"need a redis://":    {{URL: "unix:///run/redis.sock", Cluster: true}},
		"write host:port":    {{URL: "redis://host", Cluster: true, Addresses: []string{"redis://:hunter2@other:1"}}},
		"needs sentinel":     {{URL: "redis://host", SentinelPassword: "hunter2"}},
		"with rediss://":     {{URL: "redis://host", CA: []byte("x")}},
		"give a PEM file":    {{URL: "rediss://host", CA: []byte("hunter2")}},
		"tls_client_auth":    {{URL: "rediss://host", Certificate: []byte("x"), CertificateKey: []byte("hunter2")}},
	} {
		for _, config := range configs {
			if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%+v: got %v, want %q", config, err, want)
			}
		}
	}
}

func TestStrayValuesCountAsUnused(t *testing.T) {
	server := redistest.Start(t)
	s := open(t, Config{URL: server.URL(), Clock: new(storetest.Clock).Now})
	name := nameOf("key")
	strays := [][]string{{"HSET", name, "field", "value"}, {"RPUSH", name, "one", "two"}, {"SADD", name, "member"}, {"ZADD", name, "1", "member"}}
	for size := range 60 {
		strays = append(strays, []string{"SET", name, strings.Repeat("\xff", size)}, []string{"SET", name, strings.Repeat("+", size)})
	}
	for _, algorithm := range algorithms.All {
		for _, stray := range strays {
			server.Do("DEL", name)
			server.Do(stray...)
			result := take(t, s, "key", storetest.Limit(algorithm, 10, time.Hour), 1)
			if !result.Reserved || result.Used != 1 || server.Client().PExpireTime(t.Context(), name).Val() < 0 {
				t.Errorf("%s after %q: %+v, or no TTL", algorithm.Name, stray, result)
			}
		}
	}
}
