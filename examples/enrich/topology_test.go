package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/testutil"
)

func TestOrdersTakeTheCurrentPrice(t *testing.T) {
	top, err := topology()
	require.NoError(t, err)
	d, err := testutil.NewDriver(top, testutil.Partitions(7, products.Name))
	require.NoError(t, err)
	defer d.Close()

	require.NoError(t, testutil.Input(d, products).Send("tea", Product{"Green tea", 300}))
	require.NoError(t, testutil.Input(d, orders).Send("o1", Order{"tea", 2}))
	require.NoError(t, testutil.Input(d, products).Send("tea", Product{"Green tea", 350}))
	require.NoError(t, testutil.Input(d, orders).Send("o2", Order{"tea", 1}))
	require.NoError(t, testutil.Input(d, orders).Send("o3", Order{"rice", 1}))

	got, err := testutil.Latest(d, priced)
	require.NoError(t, err)
	require.Equal(t, map[string]Priced{"o1": {"Green tea", 600, true}, "o2": {"Green tea", 350, true}, "o3": {}}, got)
}
