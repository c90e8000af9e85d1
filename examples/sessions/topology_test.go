package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/testutil"
)

func TestVisits(t *testing.T) {
	top, err := topology()
	require.NoError(t, err)
	d, err := testutil.NewDriver(top, testutil.Partitions(1))
	require.NoError(t, err)
	defer d.Close()
	click := func(user, page string, minute int) Click {
		c := Click{page, time.Date(2025, 1, 1, 12, minute, 0, 0, time.UTC)}
		require.NoError(t, testutil.Input(d, clicks).Send(user, c))
		return c
	}

	home, checkout := click("ada", "/", 0), click("ada", "/checkout", 50)
	bounce := click("bo", "/", 5)
	require.NoError(t, d.Restart())
	click("ada", "/shoes", 25) // arrives late, and bridges the other two
	click("cy", "/", 200)      // closes the others' visits, and stays open

	results, err := testutil.Output(d, visits).Read()
	require.NoError(t, err)
	require.Len(t, results, 2)
	require.Equal(t, []string{"bo", "ada"}, []string{results[0].Key, results[1].Key})
	require.Equal(t, []Visit{{1, bounce, bounce}, {3, home, checkout}}, []Visit{results[0].Value, results[1].Value})
}
