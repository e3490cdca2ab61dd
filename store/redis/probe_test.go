package redis

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/faultproxy"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

// awaitHealth waits for an outage with this cause or, given none, for its end.
func awaitHealth(t *testing.T, s *Store, cause string) {
	t.Helper()
	s.Connect()
	await.Until(t, 20*time.Second, "the health to be "+cause, func() bool {
		err := s.Health()[0].Err
		return err == nil && cause == "" || err != nil && cause != "" && strings.Contains(err.Error(), cause)
	})
}

func commandsIn(lua, pattern string) []string {
	var commands []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(lua, -1) {
		commands = append(commands, strings.ToLower(match[1]))
	}
	slices.Sort(commands)
	return slices.Compact(commands)
}

func TestProbeNamesEveryCommandThatTheACLLacks(t *testing.T) {
	server := redistest.Start(t)
	server.Do("ACL", "SETUSER", "sluice", "on", ">secret", "~*", "+eval", "+evalsha")
	s := open(t, Config{URL: "redis://sluice:secret@" + server.Addr})
	awaitHealth(t, s, "lacks permissions")

	named, used := commandsIn(s.Health()[0].Err.Error(), `\+(\w+)`), commandsIn(usualScript.text, `redis\.p?call\('(\w+)'`)
	used = slices.DeleteFunc(used, func(command string) bool { return command == "publish" || command == "pubsub" }) // only leases need them
	if !slices.Equal(named, used) {
		t.Errorf("permissions.lua checks %v, and the script runs %v", named, used)
	}
	server.Do("ACL", "SETUSER", "sluice", "+@all")
	awaitHealth(t, s, "")
}

func TestProbeLeavesASickServerOnceTheAddressMoves(t *testing.T) {
	sick, well := redistest.Start(t), redistest.Start(t)
	sick.Follow(redistest.New(t))
	proxy := faultproxy.Start(t, sick.Addr)
	s := open(t, Config{URL: "redis://" + proxy.Addr})
	awaitHealth(t, s, "READONLY")
	proxy.SetTarget(well.Addr)
	awaitHealth(t, s, "")
}

func TestScriptThatFailsHalfwayMayHaveCharged(t *testing.T) {
	server, clock := redistest.Start(t), new(storetest.Clock)
	s, limit := open(t, Config{URL: server.URL(), Clock: clock.Now}), storetest.Limit(algorithms.SlidingLog, 100, time.Hour)
	for range 40 {
		clock.Move(1)
		take(t, s, "key", limit, 1)
	}
	server.Do("ACL", "SETUSER", "default", "-pexpireat")
	err := s.Reserve([]store.Check{storetest.Check("key", limit, 1)})[0].Err
	if err == nil || errors.Is(err, store.ErrNotApplied) {
		t.Errorf("got %v, want a failure that is in doubt", err)
	}
	awaitHealth(t, s, "add +pexpireat")
	server.Do("ACL", "SETUSER", "default", "+pexpireat")
	awaitHealth(t, s, "")
	if used := take(t, s, "key", limit, 1).Used; used != 42 {
		t.Errorf("%d used, want 42", used)
	}
}

func TestRequestThatWaitsForAConnectionIsNotInDoubt(t *testing.T) {
	proxy := faultproxy.Start(t, redistest.Start(t).Addr)
	s, err := New(Config{URL: "redis://" + proxy.Addr, Timeout: 700 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	checks := []store.Check{storetest.Check("key", storetest.Limit(algorithms.FixedWindow, 100, time.Hour), 1)}
	await.Until(t, 20*time.Second, "an answer", func() bool { return s.Reserve(checks)[0].Err == nil })

	// The connection is given up after a second, while the second request waits.
	proxy.Blackhole(true)
	for i, inDoubt := range []bool{true, false} {
		if err := s.Reserve(checks)[0].Err; err == nil || errors.Is(err, store.ErrNotApplied) == inDoubt {
			t.Errorf("request %d: %v", i, err)
		}
	}
}
