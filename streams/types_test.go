package streams_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func TestAStoreOpenedWithOtherTypesSaysSo(t *testing.T) {
	attached, other := streams.NewStore("s", serde.String(), serde.String()), streams.NewStore("s", serde.String(), serde.Int64())
	_, err := testutil.NewDriver(build(t, processing(func(task *streams.Task, _ func(textRecord)) (func(textRecord) error, error) {
		must(attached.Open(task))
		_, err := other.Open(task)
		return nil, err
	}, streams.UseStore(attached))))
	require.ErrorContains(t, err, `store "s" has keys of type string and values of type string, not string and int64`)
}

// A fold works on the cache's own variable, so its result must land there only if it succeeds.
func TestWhatAFailedFoldReturnsIsNotKept(t *testing.T) {
	add := func(_ string, total, n int64) (int64, error) {
		if n < 0 {
			return 999, errors.New("negative")
		}
		return total + n, nil
	}
	type numbers = streams.Stream[string, int64]
	for name, c := range map[string]struct {
		build func(numbers) streams.Table[string, int64]
		input []int64
	}{
		"Aggregate": {func(s numbers) streams.Table[string, int64] {
			return streams.Aggregate(s.GroupByKey(), "sum", func(k string, n, total int64) (int64, error) { return add(k, total, n) })
		}, []int64{-1, 1, -1, 2}},
		"Reduce": {func(s numbers) streams.Table[string, int64] { return s.GroupByKey().Reduce("sum", add) }, []int64{1, -1, 2}},
		"Combine": {func(s numbers) streams.Table[string, int64] {
			return streams.GroupBy(s, func(k string, _ int64) string { return k }).Reduce("sum", add, streams.Combine())
		}, []int64{1, -1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			b := streams.NewBuilder()
			sums := c.build(streams.From(b, countTopic("in"))).Store()
			d := drive(t, b, testutil.ManualCommit(), testutil.Settings(config.Map{config.ErrorsProcessingPolicy: "skip"}))
			for _, n := range c.input {
				require.NoError(t, testutil.Input(d, countTopic("in")).Send("k", n))
			}
			require.NoError(t, d.Commit())
			entries := must(testutil.Entries(d, sums))
			require.Len(t, entries, 1)
			assert.Equal(t, int64(3), entries[0].Value)
		})
	}
}

func TestARegroupedChangeIsSkippedWhole(t *testing.T) {
	b := streams.NewBuilder()
	all := streams.GroupTableBy(streams.FromTable(b, countTopic("in"), streams.WithoutCache()), func(_ string, n int64) (string, int64, error) { return "all", n, nil })
	sums := streams.AggregateTable(all, "sum", func(_ string, n, total int64) (int64, error) {
		if n < 0 {
			return 0, errors.New("negative")
		}
		return total + n, nil
	}, func(_ string, n, total int64) (int64, error) { return total - n, nil }).Store()
	d := drive(t, b, testutil.ManualCommit(), testutil.Settings(config.Map{config.ErrorsProcessingPolicy: "skip"}))
	for _, n := range []int64{5, -1} {
		require.NoError(t, testutil.Input(d, countTopic("in")).Send("k", n))
	}
	require.NoError(t, d.Commit())
	entries := must(testutil.Entries(d, sums))
	require.Len(t, entries, 1)
	assert.Equal(t, int64(5), entries[0].Value, "the subtraction goes with the addition that failed")
}

func TestZeroValuesOfTheDSLAreReported(t *testing.T) {
	func() {
		defer func() { assert.Contains(t, recover(), "ToStream on a stream or table that no Builder made") }()
		streams.Table[string, string]{}.ToStream()
	}()

	b := streams.NewBuilder()
	s, first := streams.From(b, textTopic("in")), func(_, v, _ string) (string, error) { return v, nil }
	s.Merge(streams.Stream[string, string]{})
	streams.Join(s, streams.Table[string, string]{}, "lookup", first)
	streams.JoinStreams(s, streams.Stream[string, string]{}, "pairs", streams.JoinWindow{}, first)
	streams.JoinGlobal(s, streams.GlobalTable[string, string]{}, func(k, _ string) (string, bool) { return k, true }, first)
	_, err := b.Build()
	for _, kind := range []string{"Merge", "Join", "JoinStreams", "JoinGlobal"} {
		assert.ErrorContains(t, err, " "+kind+": its streams and tables must all come from one Builder")
	}
}
