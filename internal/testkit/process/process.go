// Package process runs the servers that tests and the benchmark need, and keeps
// what they print.
package process

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
)

// startTimeout is generous because it only matters on an overloaded machine.
const startTimeout = time.Minute

// Process is a child process. Its methods are safe for concurrent use.
type Process struct {
	cmd    *exec.Cmd
	output transcript
	exited chan struct{}
}

// Start starts cmd and collects its standard output and error.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	cmd.WaitDelay = time.Second // a grandchild may keep the output pipe open
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // ExitCode tells how it ended
		close(p.exited)
	}()
	return p, nil
}

// AwaitReady waits until ready reports true. If the process exits first or
// never gets there, the error holds its output.
func (p *Process) AwaitReady(ready func() bool) error {
	inTime := await.Poll(startTimeout, func() bool { return p.Exited() || ready() })
	switch {
	case p.Exited():
		return fmt.Errorf("%s exited with status %d:\n%s", p.cmd.Path, p.ExitCode(), p.Output())
	case !inTime:
		return fmt.Errorf("%s is not ready after %v:\n%s", p.cmd.Path, startTimeout, p.Output())
	}
	return nil
}

// Output returns what the process has printed so far.
func (p *Process) Output() string {
	return p.output.String()
}

// Signal sends sig, unless the process has exited.
func (p *Process) Signal(sig os.Signal) {
	_ = p.cmd.Process.Signal(sig)
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Kill ends the process at once and waits until it is gone.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.exited
}

// WaitOrKill reports whether the process exits within the given time, and kills
// it if it does not.
func (p *Process) WaitOrKill(within time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(within):
		p.Kill()
		return false
	}
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// ExitCode waits for the process and returns its status, or -1 if a signal
// ended it.
func (p *Process) ExitCode() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// transcript is text that can be read while it is being written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
