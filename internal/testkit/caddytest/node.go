package caddytest

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
	"github.com/caddysluice/caddy-sluice/internal/testkit/process"
)

const stopTimeout = 10 * time.Second

// Node is one running Caddy.
type Node struct {
	// URL is the value of {$SITE}.
	URL string
	// Admin is the admin API's host:port.
	Admin string

	t       testing.TB
	env     []string
	process *process.Process
	ended   atomic.Bool // by the test, not by itself
}

// Start runs Caddy on the prepared Caddyfile and returns once it serves. env
// holds "K=V" pairs. When the test ends the node is stopped; a race or a crash
// in it fails the test, and a failed test prints its log.
func Start(t testing.TB, caddyfile string, env ...string) *Node {
	t.Helper()
	path := filepath.Join(t.TempDir(), "Caddyfile")
	if err := os.WriteFile(path, []byte(Prepare(caddyfile)), 0o600); err != nil {
		t.Fatal(err)
	}
	site, admin := freeport.Addr(t), freeport.Addr(t)
	n := &Node{URL: "http://" + site, Admin: admin, t: t, env: environment(t, site, admin, env)}
	n.process = launch(t, nil, n.env, "run", "--config", path)

	// Reading the config waits for a load in progress, and gives null after a failed one.
	err := n.process.AwaitReady(func() bool {
		status, config, _ := n.send(http.MethodGet, "/config/", "", "")
		return status == http.StatusOK && strings.HasPrefix(config, "{")
	})
	if err != nil {
		n.Kill()
		t.Fatal(err)
	}
	t.Cleanup(n.finish)
	return n
}

// Logs returns what the node has written to stdout and stderr so far.
func (n *Node) Logs() string {
	return n.process.Output()
}

// AwaitLog waits until the log holds substring.
func (n *Node) AwaitLog(substring string) {
	n.t.Helper()
	await.Until(n.t, patience, "the log to say "+substring, func() bool {
		return strings.Contains(n.Logs(), substring)
	})
}

// Command runs a caddy command in this node's environment, so that it finds the
// node's admin API. The output is stdout and stderr together.
func (n *Node) Command(args ...string) (output string, exitCode int) {
	n.t.Helper()
	return run(n.t, nil, n.env, args)
}

// Stop asks the node to exit, and fails the test if that takes more than 10 s.
// Go's server spends 5 s on a connection that has not sent a request yet, so
// close the client's idle connections first.
func (n *Node) Stop() {
	n.t.Helper()
	n.ended.Store(true)
	n.process.Signal(syscall.SIGTERM)
	if !n.process.WaitOrKill(stopTimeout) {
		n.t.Errorf("Caddy at %s was still running %v after SIGTERM", n.URL, stopTimeout)
	}
}

// CPUTime is what the node has used so far. It needs Linux.
func (n *Node) CPUTime() time.Duration {
	n.t.Helper()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", n.process.PID()))
	if err != nil {
		n.t.Fatal(err)
	}
	// The 14th and 15th fields are in hundredths of a second.
	var user, system int64
	fields := strings.Fields(string(stat))
	if _, err := fmt.Sscan(fields[13]+" "+fields[14], &user, &system); err != nil {
		n.t.Fatal(err)
	}
	return time.Duration(user+system) * 10 * time.Millisecond
}

// Signal sends the node one that does not end it, such as SIGSTOP.
func (n *Node) Signal(sig os.Signal) { n.process.Signal(sig) }

// Kill ends the node with SIGKILL and waits until it is gone.
func (n *Node) Kill() {
	n.ended.Store(true)
	n.process.Kill()
}

func (n *Node) finish() {
	if n.process.Exited() && !n.ended.Load() {
		n.t.Errorf("Caddy at %s exited by itself with status %d", n.URL, n.process.ExitCode())
	}
	n.Stop()
	if crash.MatchString(n.Logs()) {
		n.t.Errorf("Caddy at %s raced or crashed", n.URL)
	}
	if n.t.Failed() {
		n.t.Logf("log of Caddy at %s:\n%s", n.URL, n.Logs())
	}
}
