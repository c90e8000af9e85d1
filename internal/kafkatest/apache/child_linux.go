package apache

import (
	"os/exec"
	"syscall"
)

// dieWithParent has the kernel kill cmd if this process ends first, as it does
// when a test panics or times out.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
