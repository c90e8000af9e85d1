package main

import (
	"os"
	"syscall"
)

// peakMiB is the most resident memory that a process, or any of its children, has had.
func peakMiB(state *os.ProcessState) int64 { return state.SysUsage().(*syscall.Rusage).Maxrss >> 10 }
