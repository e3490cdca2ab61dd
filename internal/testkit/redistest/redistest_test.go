package redistest_test

import (
	"crypto/tls"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

func TestServerRestartsEmpty(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--requirepass", "secret")
	set(t, server)
	if calls := server.Calls("SET"); calls != 1 {
		t.Errorf("SET was called %d times, want 1", calls)
	}
	server.Kill()
	server.Start()
	wantGet(t, server, redis.Nil.Error())
}

func TestFrozenServerAnswersAfterThaw(t *testing.T) {
	t.Parallel()
	const pause = 100 * time.Millisecond
	server := redistest.Start(t)
	server.Freeze()
	start := time.Now()
	time.AfterFunc(pause, server.Thaw)
	set(t, server)
	if took := time.Since(start); took < pause {
		t.Errorf("answered after %v, while frozen", took)
	}
}

func TestURLReachesUnixSocket(t *testing.T) {
	t.Parallel()
	if err := connect(t, redistest.StartUnix(t).URL(), nil).Ping(t.Context()).Err(); err != nil {
		t.Error(err)
	}
}

func TestTLSNeedsTheClientCertificate(t *testing.T) {
	t.Parallel()
	server := redistest.StartTLS(t)
	pair, err := tls.LoadX509KeyPair(server.CertFile, server.KeyFile)
	if err != nil {
		t.Fatal(err)
	}
	for _, certificates := range [][]tls.Certificate{{pair}, nil} {
		config := server.Client().Options().TLSConfig.Clone()
		config.Certificates = certificates
		err := connect(t, server.URL(), config).Ping(t.Context()).Err()
		if (err == nil) != (certificates != nil) {
			t.Errorf("PING with %d certificates: %v", len(certificates), err)
		}
	}
}

func TestSentinelPromotesTheReplica(t *testing.T) {
	t.Parallel()
	for name, password := range map[string]string{"open": "", "with passwords": "secret"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pair := redistest.StartSentinel(t, password, strings.ToUpper(password))
			pair.Primary.Kill()
			pair.AwaitFailover()
			set(t, pair.Replica)
		})
	}
}

func TestClusterMovesASlotAndFailsOver(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, true)
	from := cluster.Owner("key")
	to := cluster.Primaries[(slices.Index(cluster.Primaries, from)+1)%3]
	set(t, from)

	cluster.BeginMove(cluster.Slot("key"), to)
	wantGet(t, from, "ASK")
	cluster.FinishMove(cluster.Slot("key"), to)
	wantGet(t, from, "MOVED")
	wantGet(t, to, "value")

	to.Kill()
	heir := cluster.AwaitFailover(to)
	if owner := cluster.Owner("key"); owner != heir {
		t.Errorf("the owner is %s, want %s", owner.Addr, heir.Addr)
	}
	set(t, heir)
}

func TestProxiedClusterRedirectsToTheProxy(t *testing.T) {
	t.Parallel()
	cluster, proxies := redistest.StartProxiedCluster(t)
	owner := slices.Index(cluster.Primaries, cluster.Owner("key"))
	wantGet(t, cluster.Primaries[(owner+1)%3], proxies[owner].Addr)

	set(t, cluster.Primaries[owner])
	got, err := connect(t, "redis://"+proxies[owner].Addr, nil).Get(t.Context(), "key").Result()
	if got != "value" {
		t.Errorf("GET through the proxy = %q, %v", got, err)
	}
}

func connect(t *testing.T, url string, config *tls.Config) *redis.Client {
	t.Helper()
	options, err := redis.ParseURL(url)
	if err != nil {
		t.Fatal(err)
	}
	options.TLSConfig = config
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func set(t *testing.T, server *redistest.Server) {
	t.Helper()
	if err := server.Client().Set(t.Context(), "key", "value", 0).Err(); err != nil {
		t.Fatal(err)
	}
}

// wantGet checks the value of the key, or the error that comes instead.
func wantGet(t *testing.T, server *redistest.Server, want string) {
	t.Helper()
	got, err := server.Client().Get(t.Context(), "key").Result()
	if err != nil {
		got = err.Error()
	}
	if !strings.Contains(got, want) {
		t.Fatalf("GET = %q, want %q in it", got, want)
	}
}
