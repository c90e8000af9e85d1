// Package racetest tells tests about the race detector.
package racetest

import (
	"runtime/debug"
	"slices"
	"testing"
)

// SkipAllocations skips a test that counts allocations if the race detector is on, since it makes
// sync.Pool drop items at random.
func SkipAllocations(t *testing.T) {
	t.Helper()
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("allocation counts vary under the race detector")
	}
}
