package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/testutil"
)

func TestAlerts(t *testing.T) {
	top, err := topology()
	require.NoError(t, err)
	d, err := testutil.NewDriver(top, testutil.Partitions(1))
	require.NoError(t, err)
	defer d.Close()
	noon := time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)
	pay := func(card, country string, after time.Duration) {
		require.NoError(t, testutil.Input(d, payments).Send("terminal", Payment{card, country, 100, noon.Add(after)}))
	}

	for i := range time.Duration(tooManyPayments) {
		pay("busy", "NZ", i*time.Second)
	}
	pay("honest", "NZ", time.Minute)
	pay("cloned", "NZ", time.Minute)
	pay("honest", "NZ", 5*time.Minute+30*time.Second)
	pay("cloned", "PE", 2*time.Minute) // late, but within the grace period
	got, err := testutil.Latest(d, alerts)
	require.NoError(t, err)
	require.Empty(t, got, "the window is still open")

	require.NoError(t, d.Restart())
	pay("honest", "NZ", 6*time.Minute)
	pay("honest", "PE", 3*time.Minute) // too late
	got, err = testutil.Latest(d, alerts)
	require.NoError(t, err)
	end := noon.Add(5 * time.Minute)
	require.Equal(t, map[string]Alert{
		"busy":   {"many payments", noon, end, Spending{5, 500, []string{"NZ"}}},
		"cloned": {"several countries", noon, end, Spending{2, 200, []string{"NZ", "PE"}}},
	}, got)
	late, err := testutil.Latest(d, latePayments)
	require.NoError(t, err)
	require.Equal(t, map[string]Payment{"honest": {"honest", "PE", 100, noon.Add(3 * time.Minute)}}, late)
}
