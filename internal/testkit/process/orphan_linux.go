package process

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers the exits that run no clean-up, such as a test timeout.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
