package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachDefectStillApplies(t *testing.T) {
	for _, d := range defects {
		_, err := d.overlay(t.TempDir())
		assert.NoError(t, err)
	}
}

func TestARunThatDiesIsStuckAndSaysHowToRepeatIt(t *testing.T) {
	var out strings.Builder
	passed, err := campaign{seed: 7, faults: 1, only: 3, world: filepath.Join(t.TempDir(), "missing"), out: &out}.simulate()
	require.NoError(t, err)
	assert.False(t, passed)
	assert.Contains(t, out.String(), "-seed 7 -run 3\n")
	assert.Regexp(t, `\nfaults=0 lost=0 duplicated=0 wrong=0 stuck=[1-9]\d*\n$`, out.String())
}

// This builds the world with a tag of its own, so the test itself needs none.
func TestASliceOfTheSimulation(t *testing.T) {
	var out strings.Builder
	passed, err := campaign{seed: 1, faults: 2000, only: -1, out: &out}.simulate()
	require.NoError(t, err)
	t.Log(out.String())
	require.True(t, passed)
}
