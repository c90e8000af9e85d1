package main

import (
	"bytes"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/testutil"
)

func TestPrices(t *testing.T) {
	prices := new(service)
	server := httptest.NewServer(prices)
	defer server.Close()
	top, err := topology(catalog{server.Client(), server.URL}, 4)
	require.NoError(t, err)
	testutil.CheckUpgrade(t, top, "testdata/topology.txt")
	d, err := testutil.NewDriver(top)
	require.NoError(t, err)
	defer d.Close()

	require.NoError(t, testutil.Input(d, orders).Send("ada", Order{"tea", 2}))
	got, err := testutil.Latest(d, priced)
	require.NoError(t, err)
	require.Equal(t, map[string]Priced{"ada": {Order{"tea", 2}, 700}}, got)
	require.EqualValues(t, 2, prices.calls.Load(), "the first call fails, and is retried")

	require.ErrorContains(t, testutil.Input(d, orders).Send("bob", Order{"tea&cake", 1}), `there is no product "tea&cake"`)
	require.EqualValues(t, 3, prices.calls.Load(), "an unknown product is not retried")
}

func TestOnTheEmbeddedBroker(t *testing.T) {
	var out, log bytes.Buffer
	args := []string{"--orders", "200", "--set", "processing.guarantee=exactly_once_v2"}
	require.Zero(t, command().Execute(t.Context(), args, &out, &log), log.String())
	require.Contains(t, out.String(), "priced 200 orders")
}
