package sluice_test

import (
	"maps"
	"net/http"
	"sync"
	"testing"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	"github.com/caddysluice/caddy-sluice/internal/testkit/caddytest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

func TestMain(m *testing.M) { caddytest.Main(m, caddycmd.Main) }

const caddyfile = `{
	rate_limit {
		store {env.REDIS_URL} {
			timeout 20s
		}
	}
}
{$SITE} {
	rate_limit {
		zone api {
			key {query.user}
			events 30
			window 1h
		}
	}
	respond ok
}`

// expect sends a user's requests all at once, spread over the nodes, and wants that many to pass.
func expect(t *testing.T, user string, sent, want int, nodes ...*caddytest.Node) {
	t.Helper()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	var mu sync.Mutex
	var all sync.WaitGroup
	statuses := map[int]int{http.StatusOK: 0, http.StatusTooManyRequests: 0}
	for i := range sent {
		all.Go(func() {
			response, err := client.Get(nodes[i%len(nodes)].URL + "/?user=" + user)
			if err != nil {
				t.Error(err)
				return
			}
			defer response.Body.Close()
			mu.Lock()
			defer mu.Unlock()
			statuses[response.StatusCode]++
		})
	}
	all.Wait()
	if !maps.Equal(statuses, map[int]int{http.StatusOK: want, http.StatusTooManyRequests: sent - want}) {
		t.Fatalf("%s got %v, want %d of %d to pass", user, statuses, want, sent)
	}
}

// This is the main job, on a real Caddy and a real Redis. e2e/ has the other black-box tests.
func TestNodesEnforceOneLimitAndOutliveRedis(t *testing.T) {
	redis := redistest.Start(t)
	one := caddytest.Start(t, caddyfile, "REDIS_URL="+redis.URL())
	other := caddytest.Start(t, caddyfile, "REDIS_URL="+redis.URL())

	expect(t, "ann", 100, 30, one, other)
	expect(t, "bob", 10, 10, other)
	one.Reload(caddyfile)
	expect(t, "bob", 5, 5, one)

	redis.Kill()
	expect(t, "bob", 40, 15, one)
	expect(t, "eve", 1, 1, one)
	one.AwaitLog("Redis is unavailable")
	expect(t, "kim", 20, 20, one)

	redis.Start()
	one.AwaitLog("Redis is back")
	expect(t, "kim", 20, 10, one)
}
