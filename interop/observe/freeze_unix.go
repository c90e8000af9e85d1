//go:build unix

package observe

import (
	"os"
	"syscall"
)

// Freeze pauses a process until Thaw.
func Freeze(p *os.Process) error { return p.Signal(syscall.SIGSTOP) }

// Thaw lets a process go on.
func Thaw(p *os.Process) error { return p.Signal(syscall.SIGCONT) }
