// Package caddytest runs real Caddy processes for tests. Each is the test binary
// started again, so there is no second build and the race detector covers it.
//
// Every process gets three variables for its config: SITE (http://127.0.0.1:port),
// PORT and CADDY_ADMIN. Its files go to a temporary directory.
package caddytest

import (
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
	"github.com/caddysluice/caddy-sluice/internal/testkit/process"
)

const (
	// marker tells the test binary to be Caddy.
	marker = "SLUICE_TEST_BE_CADDY"
	// patience bounds every wait. It only matters on an overloaded machine.
	patience = 30 * time.Second
)

// crash matches a data race and the runtime's last words, but not a panic that
// net/http has recovered from.
var crash = regexp.MustCompile(`(?m)DATA RACE|^panic: |^fatal error: `)

// mainCalled guards against a test binary that would start its tests again
// instead of Caddy, without end.
var mainCalled bool

// Main runs the tests, or Caddy if this package started the process:
//
//	func TestMain(m *testing.M) { caddytest.Main(m, caddycmd.Main) }
func Main(m *testing.M, caddyMain func()) {
	if os.Getenv(marker) != "" {
		go enforceMemoryCap()
		caddyMain()
		os.Exit(0)
	}
	mainCalled = true
	m.Run() // its result becomes the exit status when TestMain returns
}

// Run runs a caddy command that ends by itself, such as validate or adapt. env
// holds "K=V" pairs. The output is stdout and stderr together.
func Run(t testing.TB, env []string, args ...string) (output string, exitCode int) {
	t.Helper()
	return Pipe(t, nil, env, args...)
}

// Pipe is Run with a standard input.
func Pipe(t testing.TB, input io.Reader, env []string, args ...string) (output string, exitCode int) {
	t.Helper()
	return run(t, input, environment(t, freeport.Addr(t), freeport.Addr(t), env), args)
}

func run(t testing.TB, input io.Reader, env, args []string) (output string, exitCode int) {
	t.Helper()
	caddy := launch(t, input, env, args...)
	if !caddy.WaitOrKill(patience) {
		t.Fatalf("caddy %v did not end within %v:\n%s", args, patience, caddy.Output())
	}
	if crash.MatchString(caddy.Output()) {
		t.Errorf("caddy %v raced or crashed:\n%s", args, caddy.Output())
	}
	return caddy.Output(), caddy.ExitCode()
}

func launch(t testing.TB, input io.Reader, env []string, args ...string) *process.Process {
	t.Helper()
	if !mainCalled {
		t.Fatal("TestMain must call caddytest.Main")
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(self, args...)
	cmd.Env, cmd.Stdin = env, input
	caddy, err := process.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	return caddy
}

func environment(t testing.TB, site, admin string, extra []string) []string {
	_, port, _ := net.SplitHostPort(site)
	dir := t.TempDir()
	return slices.Concat(os.Environ(), []string{
		marker + "=1",
		"SITE=http://" + site,
		"PORT=" + port,
		"CADDY_ADMIN=" + admin,
		"XDG_CONFIG_HOME=" + dir,
		"XDG_DATA_HOME=" + dir,
		"XDG_CACHE_HOME=" + dir,
		"GORACE=atexit_sleep_ms=0", // or every exit takes a second
	}, extra)
}
