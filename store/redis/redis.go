// Package redis keeps accounts in Redis or Valkey, where any number of nodes
// share them.
package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/store"
)

// Store decides requests in a Lua script, on the server's clock. No call takes
// longer than the timeout for each step, and none is ever sent twice.
type Store struct {
	sender
	servers *topology
}

// Health is the state of one server.
type Health struct {
	Address string
	Err     error // why requests do not go there
	// Warning is a setting that could lose counts, with its fix.
	Warning string
	// Full is set while the server is at its maxmemory.
	Full bool
	// NoLeases is why the server lends nothing, with the fix.
	NoLeases string
}

// New checks config, and does not connect yet.
func New(config Config) (*Store, error) {
	target, err := config.parse()
	if err != nil {
		return nil, err
	}
	servers := newTopology(target)
	return &Store{servers.send, servers}, nil
}

// send sends all items to one server, until the server turns out to be sharded.
func (t *topology) send(op op, items []item) store.Results {
	if !t.target.sharded.Load() {
		results := t.given.sendAll(op, items)
		if len(results) == 0 || slices.ContainsFunc(results, mayHaveRun) {
			return results
		}
		// A Cluster may know the given server by another name, and then its lane is closed.
		replaced := errors.Is(results[0].Err, errClosed) && t.target.sharded.Load()
		if !replaced && !showsShards(results[0].Err) {
			return results
		}
		t.split()
	}
	return cluster{t}.send(op, items)
}

func mayHaveRun(r store.Result) bool { return !errors.Is(r.Err, store.ErrNotApplied) }

// Listen implements store.Shared.
func (s *Store) Listen(listener store.Listener) { s.servers.target.listener = listener }

// Lends implements store.Shared.
func (s *Store) Lends() bool { return s.servers.target.listening.Load() > 0 }

// Connect starts to connect in the background, so that a wrong address or
// password is in the log before any request meets it.
func (s *Store) Connect() { s.servers.connect() }

// Probe asks every server that is thought to be well whether it still is.
func (s *Store) Probe() { s.servers.probe() }

// Health reports on each server, as of the latest request or probe.
func (s *Store) Health() []Health { return s.servers.health() }

// Sharded reports whether keys are spread over shards, by the config or as it turned out.
func (s *Store) Sharded() bool { return s.servers.target.sharded.Load() }

// Close drops the connections. Calls after it fail.
func (s *Store) Close() { s.servers.close() }

var routeLogs sync.Once

// RouteLogs sends go-redis's own messages, which would be plain text on stderr,
// to the debug log. go-redis has one logger for the whole process.
func RouteLogs(log func() *zap.Logger) {
	routeLogs.Do(func() { goredis.SetLogger(debugLog(log)) })
}

type debugLog func() *zap.Logger

func (log debugLog) Printf(_ context.Context, format string, values ...any) {
	log().Debug(fmt.Sprintf(format, values...))
}
