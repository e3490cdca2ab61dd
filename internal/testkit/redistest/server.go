// Package redistest starts real Redis or Valkey servers for tests: alone, with
// Sentinel or as a Cluster. They listen on loopback only, keep no data on disk
// and are killed when the test ends.
package redistest

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
	"github.com/caddysluice/caddy-sluice/internal/testkit/process"
)

const (
	host = "127.0.0.1"
	// patience bounds every wait. It only matters on an overloaded machine.
	patience = 30 * time.Second
)

// Server is one server process.
type Server struct {
	// Addr is host:port, or the path of the socket after StartUnix.
	Addr string

	t         testing.TB
	dir       string
	network   string
	args      []string
	tlsConfig *tls.Config
	client    func() *redis.Client

	mu      sync.Mutex
	process *process.Process
	frozen  bool
}

// Binary finds the server program: $SLUICE_TEST_REDIS, or else redis-server or
// valkey-server on PATH.
func Binary() (string, error) {
	if chosen := os.Getenv("SLUICE_TEST_REDIS"); chosen != "" {
		return exec.LookPath(chosen)
	}
	for _, name := range []string{"redis-server", "valkey-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("no redis-server or valkey-server on PATH: run scripts/test, which installs one")
}

// Start returns a running server. args are added to its command line, as in
// "--requirepass", "secret".
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	s := New(t, args...)
	s.Start()
	return s
}

// New returns a server that has its address but is not running yet.
func New(t testing.TB, args ...string) *Server {
	t.Helper()
	s := newServer(t, "tcp")
	s.Addr = freeport.Addr(t)
	s.args = append([]string{"--port", portOf(s.Addr)}, args...)
	return s
}

// StartUnix returns a running server that listens on a unix socket only.
func StartUnix(t testing.TB) *Server {
	t.Helper()
	s := newServer(t, "unix")
	s.Addr = filepath.Join(s.dir, "redis.sock")
	s.args = []string{"--port", "0", "--unixsocket", s.Addr}
	s.Start()
	return s
}

func newServer(t testing.TB, network string) *Server {
	t.Helper()
	// t.TempDir holds the test's name, which can be too long for a socket's path.
	dir, err := os.MkdirTemp("", "redistest")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{t: t, dir: dir, network: network}
	s.client = sync.OnceValue(func() *redis.Client {
		return redis.NewClient(&redis.Options{
			Network:         s.network,
			Addr:            s.Addr,
			Password:        s.password(),
			TLSConfig:       s.tlsConfig,
			Protocol:        2,
			DisableIdentity: true,
		})
	})
	t.Cleanup(func() {
		_ = s.Client().Close()
		s.Kill()
		_ = os.RemoveAll(dir)
	})
	return s
}

// URL returns the server's address as a store URL, without any password.
func (s *Server) URL() string {
	switch {
	case s.network == "unix":
		return (&url.URL{Scheme: "unix", Path: s.Addr}).String()
	case s.tlsConfig != nil:
		return "rediss://" + s.Addr
	default:
		return "redis://" + s.Addr
	}
}

// Client returns a client for the test's own commands. It knows the password
// given with --requirepass, and outlives restarts.
func (s *Server) Client() *redis.Client {
	return s.client()
}

// Do runs a command, and fails the test if the server refuses it.
func (s *Server) Do(words ...string) {
	s.t.Helper()
	args := make([]any, len(words))
	for i, word := range words {
		args[i] = word
	}
	s.must(s.Client().Do(context.Background(), args...).Err())
}

// Start starts the server, empty, and waits until it answers. One that is
// running is killed first.
func (s *Server) Start() {
	s.t.Helper()
	s.Kill()
	// Replication leaves a snapshot behind even when saving is off.
	if err := os.Remove(filepath.Join(s.dir, "dump.rdb")); !errors.Is(err, fs.ErrNotExist) {
		s.must(err)
	}
	s.StartFromSnapshot()
}

// StartFromSnapshot starts a server that is not running with the data of its
// last SAVE.
func (s *Server) StartFromSnapshot() {
	s.t.Helper()
	binary, err := Binary()
	s.must(err)
	common := []string{"--bind", host, "--dir", s.dir, "--save", "", "--appendonly", "no"}
	started, err := process.Start(exec.Command(binary, slices.Concat(s.args, common)...))
	s.must(err)

	s.mu.Lock()
	s.process, s.frozen = started, false
	s.mu.Unlock()
	s.must(started.AwaitReady(s.answers))
}

// Kill ends the server with SIGKILL and waits until it is gone.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		s.process.Kill()
		s.process = nil
	}
}

// Freeze suspends the server. The kernel still accepts connections and requests
// for it, and it runs them after Thaw.
func (s *Server) Freeze() { s.signal(syscall.SIGSTOP) }

// Thaw resumes a frozen server.
func (s *Server) Thaw() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(sig syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		s.process.Signal(sig)
		s.frozen = sig == syscall.SIGSTOP
	}
}

func (s *Server) live() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process != nil && !s.frozen
}

// answers takes any reply, so that "NOAUTH" counts too. It goes round go-redis,
// which would log each failed dial and then back off.
func (s *Server) answers() bool {
	conn, err := net.Dial(s.network, s.Addr)
	if err != nil {
		return false
	}
	defer conn.Close()
	if s.tlsConfig != nil {
		conn = tls.Client(conn, s.tlsConfig)
	}
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write([]byte("PING\r\n"))
	_, err = bufio.NewReader(conn).ReadString('\n')
	return err == nil
}

func (s *Server) password() string {
	if i := slices.Index(s.args, "--requirepass"); i >= 0 && i+1 < len(s.args) {
		return s.args[i+1]
	}
	return ""
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("Redis at %s: %v", s.Addr, err)
	}
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
