//go:build !unix

package observe

import (
	"errors"
	"os"
)

// Freeze fails on this system.
func Freeze(*os.Process) error { return errors.New("pausing a process needs a Unix system") }

// Thaw does nothing on this system.
func Thaw(*os.Process) error { return nil }
