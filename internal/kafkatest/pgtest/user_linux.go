package pgtest

import (
	"errors"
	"os"
	"syscall"
)

const nobody = 65534

// handOver returns how to run the server, which refuses root, and gives its user the files. The kernel
// ends it if this process ends first, as it does when a test panics or times out.
func handOver(paths ...string) (_ *syscall.SysProcAttr, err error) {
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		for _, path := range paths {
			err = errors.Join(err, os.Chown(path, nobody, nobody))
		}
	}
	return attributes, err
}
