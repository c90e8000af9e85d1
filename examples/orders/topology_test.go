package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/testutil"
)

func TestPaidOrdersShipToTheLatestAddress(t *testing.T) {
	top, err := topology()
	require.NoError(t, err)
	d, err := testutil.NewDriver(top)
	require.NoError(t, err)
	defer d.Close()

	require.NoError(t, testutil.Input(d, customers).Send("c1", Customer{"1 Quay St"}))
	require.NoError(t, testutil.Input(d, orders).Send("o1", Order{"c1", 250}))
	require.NoError(t, testutil.Input(d, orders).Send("o2", Order{"c1", 900}))
	require.NoError(t, d.Restart())
	require.NoError(t, testutil.Input(d, payments).SendAt("p1", Payment{"o1", 250}, d.Now().Add(time.Minute)))
	require.NoError(t, testutil.Input(d, payments).SendAt("p2", Payment{"o2", 900}, d.Now().Add(2*time.Hour)))
	require.NoError(t, testutil.Input(d, customers).Send("c1", Customer{"7 Hill Rd"}))
	require.NoError(t, d.CloseWindows())

	shipped, err := testutil.Latest(d, shipments)
	require.NoError(t, err)
	require.Equal(t, map[string]Shipment{"o1": {"7 Hill Rd", 250}}, shipped)
	owed, err := testutil.Latest(d, unpaid)
	require.NoError(t, err)
	require.Equal(t, map[string]Settled{"o2": {Order{"c1", 900}, 0}}, owed)
}
