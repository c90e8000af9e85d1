package streams_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// A cache passes on nothing for a row that comes and goes between two commits.
func TestForeignKeyJoinKeepsNoResultOfARowThatNeverLeftTheCache(t *testing.T) {
	topic := func(name string) serde.Topic[string, string] {
		return serde.NewTopic(name, serde.String(), serde.String())
	}
	orders, customers, bills := topic("orders"), topic("customers"), topic("bills")
	b := streams.NewBuilder()
	streams.JoinForeignKey(streams.FromTable(b, orders, streams.WithoutCache()), streams.FromTable(b, customers), "billed",
		func(_, customer string) (string, bool) { return customer, true },
		func(_, _, name string) (string, error) { return name, nil }).To(bills)
	topology, err := b.Build()
	require.NoError(t, err)
	d, err := testutil.NewDriver(topology, testutil.ManualCommit())
	require.NoError(t, err)
	defer d.Close()

	require.NoError(t, testutil.Input(d, customers).Send("gone", "Ada"))
	require.NoError(t, testutil.Input(d, customers).Send("stays", "Bo"))
	require.NoError(t, testutil.Input(d, orders).Send("o1", "gone"))
	require.NoError(t, testutil.Input(d, orders).Send("o2", "stays"))
	require.NoError(t, testutil.Input(d, customers).SendRecord(streams.Record[string, string]{Key: "gone", NullValue: true}))
	require.NoError(t, d.Commit())

	got, err := testutil.Latest(d, bills)
	require.NoError(t, err)
	require.Equal(t, map[string]string{"o2": "Bo"}, got)
}
