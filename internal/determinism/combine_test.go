package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// Even from one partition, a partial result must not close a window before another partial has reached it.
func TestCombineLosesNoRecordOfOnePartition(t *testing.T) {
	for seed := range uint64(40) {
		b, counted := streams.NewBuilder(), int64(0)
		all := streams.SelectKey(streams.From(b, numbersIn), func(string, int64) string { return "all" })
		counts := streams.WindowBy(all.GroupByKey(), streams.Tumbling(10*time.Second, 5*time.Second)).Count("counts", streams.Combine())
		streams.Final(counts).ForEach(func(_ streams.Windowed[string], n int64) error {
			counted += n
			return nil
		})
		topology, err := b.Build()
		require.NoError(t, err)
		d, err := testutil.NewDriver(topology, testutil.Shuffle(seed), testutil.Partitions(1))
		require.NoError(t, err)
		for _, second := range []int64{11, 9, 16} {
			require.NoError(t, testutil.Input(d, numbersIn).SendAt("k", 1, time.Unix(second, 0)))
		}
		require.NoError(t, d.CloseWindows())
		require.NoError(t, d.Close())
		require.EqualValues(t, 3, counted, "seed %d", seed)
	}
}
