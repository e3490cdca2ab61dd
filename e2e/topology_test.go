package e2e_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// Each topology returns its store option, and a way to see whether faultAnn's
// key has arrived where it belongs.
var faultTopologies = map[string]func(t *testing.T) (store string, arrived func() bool){
	"unix socket": func(t *testing.T) (string, func() bool) {
		server := redistest.StartUnix(t)
		return faultStore(server.URL()), faultHolds(t, server, faultAnnKey)
	},
	"database number": func(t *testing.T) (string, func() bool) {
		server := redistest.Start(t)
		return faultStore(server.URL() + "/3"), func() bool {
			return strings.HasPrefix(server.Info("keyspace", "db3"), "keys=1,") && server.Info("keyspace", "db0") == ""
		}
	},
	"query parameters": func(t *testing.T) (string, func() bool) {
		server := redistest.Start(t)
		return faultStore(server.URL() + "?db=2&client_name=edge&read_timeout=1ns&protocol=3"), func() bool {
			return server.Info("keyspace", "db2") != "" && strings.Contains(server.Client().ClientList(t.Context()).Val(), "name=edge")
		}
	},
	"prefix": func(t *testing.T) (string, func() bool) {
		server := redistest.Start(t)
		return faultStore(server.URL(), "prefix shop:"), faultHolds(t, server, strings.Replace(faultAnnKey, "rl:", "shop:", 1))
	},
	"password in a file": func(t *testing.T) (string, func() bool) {
		const password = "p@ss/w#rd {env.HOME}%"
		server, path := redistest.Start(t, "--requirepass", password), filepath.Join(t.TempDir(), "password")
		writeFile(t, path, password+"\n")
		return faultStore("redis://:replaced@"+server.Addr, "password {file."+path+"}"), faultHolds(t, server, faultAnnKey)
	},
	"TLS with a private CA and a client certificate": func(t *testing.T) (string, func() bool) {
		server := redistest.StartTLS(t)
		store := faultStore(server.URL(), "tls_ca "+server.CAFile, "tls_client_auth "+server.CertFile+" "+server.KeyFile)
		return store, faultHolds(t, server.Server, faultAnnKey)
	},
	"TLS by host name": func(t *testing.T) (string, func() bool) {
		server := redistest.StartTLS(t)
		url := strings.Replace(server.URL(), "127.0.0.1", "localhost", 1)
		return faultStore(url, "tls_ca "+server.CAFile, "tls_client_auth "+server.CertFile+" "+server.KeyFile), faultHolds(t, server.Server, faultAnnKey)
	},
	"TLS with skip_verify": func(t *testing.T) (string, func() bool) {
		server := redistest.StartTLS(t)
		return faultStore(server.URL()+"?skip_verify=true", "tls_client_auth "+server.CertFile+" "+server.KeyFile), faultHolds(t, server.Server, faultAnnKey)
	},
	"Sentinel with both passwords": func(t *testing.T) (string, func() bool) {
		group := redistest.StartSentinel(t, "for-data", "for-sentinel")
		store := faultStore("redis://:for-data@"+group.Sentinels[0].Addr, "sentinel "+group.Master, "sentinel_auth for-sentinel")
		return store, faultHolds(t, group.Primary, faultAnnKey)
	},
	"Sentinel with an ACL user, and the first one dead": func(t *testing.T) (string, func() bool) {
		group := redistest.StartSentinel(t, "", "for-sentinel")
		group.Sentinels[0].Do(faultDocumentedACL(t, "sluice-sentinel")[0]...)
		store := faultStore(redistest.New(t).URL(), "sentinel "+group.Master+" "+group.Sentinels[0].Addr, "sentinel_auth sluice-sentinel secret")
		return store, func() bool {
			faultDeniedNothing(t, group.Sentinels[0])
			return faultHolds(t, group.Primary, faultAnnKey)()
		}
	},
	"Cluster with the first seed dead": func(t *testing.T) (string, func() bool) {
		cluster := redistest.StartCluster(t, false)
		return faultStore(redistest.New(t).URL(), "cluster "+cluster.Primaries[1].Addr), faultHolds(t, cluster.Owner(faultAnnKey), faultAnnKey)
	},
}

func faultHolds(t *testing.T, server *redistest.Server, key string) func() bool {
	return func() bool { return slices.Contains(faultKeys(t, server), key) }
}

func TestTopology(t *testing.T) {
	t.Parallel()
	for name, prepare := range faultTopologies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, arrived := prepare(t)
			s := faultStart(t, store, faultSite)
			faultOnRedis(s, func() { s.admits(faultAnn, 12, 10) })
			if !arrived() {
				t.Error("the key is not where it belongs")
			}
			faultLogsOutages(s, 0, "")
		})
	}
}

func TestKeyNamesNeverChange(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := faultStart(t, faultStore(server.URL()), faultSite+"\nrate_limit {\nzone user {\nkey {header.X-User}\nevents 5\nwindow 1h\n}\n}")
	s.expect(get("/", from("192.0.2.1"), "X-User: alice"), http.StatusOK)
	want := []string{"rl:v1:eR-fv1KxDnPHljWkCpkW6A", "rl:v1:x6c8HqqoIUZVStC5Vk6Cbw"}
	if got := slices.Sorted(slices.Values(faultKeys(t, server))); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q: an upgrade would forget every count", got, want)
	}
}

func TestKeysOfPlainValuesKeepTheirNames(t *testing.T) {
	t.Parallel()
	server, zones := redistest.Start(t), ""
	for name, key := range map[string]string{
		"body": "{body.email} {client_ip}", "query": "{query.api_key}", "cookie": "{cookie.session}", "basic": "{header.Authorization}",
		"path": "{path} {header.X-Forwarded-For}", "absent": "{body.none} {header.X-None}",
	} {
		zones += fmt.Sprintf("zone %s {\nkey %q\nevents 5\nwindow 1h\n}\n", name, key)
	}
	s := start(t, "{\nrate_limit {\n"+faultStore(server.URL())+"\n}\n}\n{$SITE} {\nrate_limit {\n"+zones+"}\n}")
	s.expect(postForm("/A/b/?api_key=K%2B1", "email=+Ann%40Example.com", `Cookie: session="a%2Bb=="`, login("Ann", "pw"), from("1.1.1.1, 2.2.2.2")), http.StatusOK)
	want := strings.Fields(`rl:v1:8WxJVOlpcSxRs5LtF7AZPA rl:v1:HWd7uUnOtj-F8yw6LogoLw rl:v1:W1MGgok2kJkZ4v-hNIbL3w
		rl:v1:mLK6Dz7F501FtncP50YM0w rl:v1:rbbmVuOnJ3iNK1k8ylX76A rl:v1:xOEjsz7oI2ywrqbzi53jdQ`)
	if got := slices.Sorted(slices.Values(faultKeys(t, server))); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q: an upgrade would forget these counts", got, want)
	}
}

// faultDocumentedACL returns the commands in docs/redis.md that set up user.
func faultDocumentedACL(t *testing.T, user string) (commands [][]string) {
	t.Helper()
	for line := range strings.Lines(readFile(t, "../docs/redis.md")) {
		if strings.HasPrefix(line, "ACL SETUSER "+user+" ") {
			commands = append(commands, strings.Fields(line))
		}
	}
	if len(commands) == 0 {
		t.Fatalf("docs/redis.md does not set up %s", user)
	}
	return commands
}

func TestDocumentedACLIsEnough(t *testing.T) {
	t.Parallel()
	rules := faultDocumentedACL(t, "sluice")
	t.Run("one server", func(t *testing.T) {
		t.Parallel()
		server := redistest.Start(t)
		server.Do(rules[0]...)
		faultUseEveryCommand(t, faultStore("redis://sluice:secret@"+server.Addr), server)
		for _, rule := range rules[0] {
			if command, grants := strings.CutPrefix(rule, "+"); grants && server.Calls(command) == 0 {
				t.Errorf("%s is granted and never run", command)
			}
		}
	})
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		cluster := redistest.StartCluster(t, false)
		for _, shard := range cluster.Primaries {
			shard.Do(rules[0]...)
			shard.Do(rules[1]...)
		}
		to := cluster.Primaries[(cluster.Shard(faultAnnKey)+1)%len(cluster.Primaries)]
		cluster.BeginMove(cluster.Slot(faultAnnKey), to)
		faultUseEveryCommand(t, faultStore("redis://sluice:secret@"+to.Addr, "cluster"), cluster.Primaries...)
		if to.Calls("asking") == 0 {
			t.Error("ASKING is granted and never run")
		}
	})
}

func faultUseEveryCommand(t *testing.T, store string, servers ...*redistest.Server) {
	t.Helper()
	routes := faultSite + "\nrate_limit {\nzone concurrency {\nkey static\nevents 5\nalgorithm concurrency\n}\n"
	for _, name := range []string{"sliding_counter", "fixed_window", "token_bucket", "leaky_bucket"} {
		routes += fmt.Sprintf("zone %[1]s {\nkey static\nevents 1000\nwindow 1s\nalgorithm %[1]s\n}\n", name)
	}
	routes += `zone log {
			match path /crowd
			key static
			events 100
			window 1h
			count_status 401
		}
	}
	@wrong query wrong=1
	respond @wrong 401`
	s := faultStart(t, store, routes)
	s.admits(faultAnn, 12, 10)
	// A log of three pages, whose newest entry is then refunded.
	for range 70 {
		s.expect(get("/crowd?wrong=1"), http.StatusUnauthorized)
	}
	s.admits(get("/crowd"), 3, 3)
	s.send(get("/crowd?wrong=1")).is(http.StatusUnauthorized)
	await.Until(t, faultPatience, "the log to hold the 71 failures", func() bool {
		output, _ := s.Command("rate-limit", "inspect", "--json", "log")
		return strings.Contains(strings.ReplaceAll(output, " ", ""), `"used":71,`)
	})

	s.earnLease(get("/crowd", from("192.0.2.9")))
	faultStart(t, store, routes).expect(get("/crowd", from("192.0.2.9")), http.StatusOK)
	await.Until(t, faultPatience, "a ping", func() bool { return servers[0].Calls("ping") > 0 })

	if failed := s.metric("store_errors_total"); failed != 0 {
		t.Errorf("Redis failed %v requests", failed)
	}
	for _, server := range servers {
		faultDeniedNothing(t, server)
	}
}

func faultDeniedNothing(t *testing.T, server *redistest.Server) {
	t.Helper()
	if denials, err := server.Client().Do(t.Context(), "ACL", "LOG").Slice(); err != nil || len(denials) > 0 {
		t.Errorf("%s denied %v (%v)", server.Addr, denials, err)
	}
}
