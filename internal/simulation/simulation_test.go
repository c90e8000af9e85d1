package main

import (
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

// This builds the world with a tag of its own, so the test itself needs none.
func TestASliceOfTheSimulation(t *testing.T) {
	var out strings.Builder
	passed, err := campaign{seed: 1, faults: 2000, only: -1, out: &out}.simulate()
	require.NoError(t, err)
	t.Log(out.String())
	require.True(t, passed)
}
