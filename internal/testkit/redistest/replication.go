package redistest

import (
	"strconv"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
)

// replicationArgs spares a new replica the five seconds that a primary waits
// for further ones.
var replicationArgs = []string{"--repl-diskless-sync-delay", "0"}

// StartReplica returns a running replica that has copied s.
func (s *Server) StartReplica() *Server {
	s.t.Helper()
	s.Do("CONFIG", "SET", "repl-diskless-sync-delay", "0")
	replica := Start(s.t, append([]string{"--replicaof", host, portOf(s.Addr)}, replicationArgs...)...)
	replica.awaitSync()
	return replica
}

// Follow turns s into a read-only replica of primary.
func (s *Server) Follow(primary *Server) {
	s.t.Helper()
	s.Do("REPLICAOF", host, portOf(primary.Addr))
}

// AwaitCopy waits until replica has all that s has been written so far.
func (s *Server) AwaitCopy(replica *Server) {
	s.t.Helper()
	written := s.replicationOffset()
	await.Until(s.t, patience, "the replica to catch up", func() bool { return replica.replicationOffset() >= written })
}

func (s *Server) replicationOffset() int {
	s.t.Helper()
	offset, err := strconv.Atoi(s.Info("replication", "master_repl_offset"))
	s.must(err)
	return offset
}

func (s *Server) awaitSync() {
	s.t.Helper()
	await.Until(s.t, patience, "the replica to copy its primary", func() bool {
		return s.Info("replication", "master_link_status") == "up"
	})
}
