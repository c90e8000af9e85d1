//go:build !linux

package main

import "os"

// peakMiB is measured only on Linux.
func peakMiB(*os.ProcessState) int64 { return 0 }
