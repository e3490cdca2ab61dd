// Package redis keeps accounts in Redis or Valkey, where any number of nodes
// share them.
package redis

import (
	"context"
	"fmt"
	"sync"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/store"
)

// Store decides requests in a Lua script, on the server's clock. No call takes
// longer than the timeout for each step, and none is ever sent twice.
type Store struct{ servers servers }

// servers is one primary, or the primaries of a Cluster.
type servers interface {
	store.Store
	connect()
	probe()
	health() []Health
	close()
}

// Health is the state of one server.
type Health struct {
	Address string
	Err     error // why requests do not go there
}

// New checks config, and does not connect yet.
func New(config Config) (*Store, error) {
	target, err := config.parse()
	if err != nil {
		return nil, err
	}
	if config.Cluster {
		return &Store{cluster{newTopology(target)}}, nil
	}
	return &Store{&single{newLane(target, target.name())}}, nil
}

// Do implements store.Store.
func (s *Store) Do(op store.Op, checks []store.Check) []store.Result { return s.servers.Do(op, checks) }

// Connect starts to connect in the background, so that a wrong address or
// password is in the log before any request meets it.
func (s *Store) Connect() { s.servers.connect() }

// Probe asks every server that is thought to be well whether it still is.
func (s *Store) Probe() { s.servers.probe() }

// Health reports on each server, as of the latest request or probe.
func (s *Store) Health() []Health { return s.servers.health() }

// Close drops the connections. Calls after it fail.
func (s *Store) Close() { s.servers.close() }

// single sends everything to one primary, which Sentinel may choose.
type single struct{ lane *lane }

func (s *single) Do(op store.Op, checks []store.Check) []store.Result {
	r := newRequest(op, checks)
	s.lane.submit(r, s.lane.target.deadline())
	return s.lane.await(r)
}

func (s *single) connect()         { s.lane.start() }
func (s *single) probe()           { s.lane.verify() }
func (s *single) health() []Health { return []Health{s.lane.health()} }
func (s *single) close()           { s.lane.close() }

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
