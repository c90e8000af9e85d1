package operator_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func texts(name string) serde.Topic[string, string] {
	return serde.NewTopic(name, serde.String(), serde.String())
}

func driveOne(t *testing.T, b *streams.Builder, opts ...testutil.Option) *testutil.Driver {
	topology, err := b.Build()
	require.NoError(t, err)
	d, err := testutil.NewDriver(topology, append(opts, testutil.Partitions(1))...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

func TestABusyKeysWindowsDependOnNeitherOrderNorCache(t *testing.T) {
	t.Parallel()
	const grace = 10 * time.Second
	for name, w := range map[string]streams.Windows{"sliding": streams.Sliding(15*time.Millisecond, grace), "sessions": streams.Sessions(15*time.Millisecond, grace)} {
		results := func(times []int64, cacheBytes int) (all []string) {
			b := streams.NewBuilder()
			streams.Final(streams.WindowBy(streams.From(b, texts("in")).GroupByKey(), w).Count("n")).ForEach(func(k streams.Windowed[string], n int64) error {
				all = append(all, fmt.Sprint(k.Start.UnixMilli(), k.End.UnixMilli(), n))
				return nil
			})
			d := driveOne(t, b, testutil.ManualCommit(), testutil.Settings(config.Map{config.StatestoreCacheMaxBytes: cacheBytes}))
			for i, at := range times {
				require.NoError(t, testutil.Input(d, texts("in")).SendAt("hot", "v", time.UnixMilli(at)))
				if i == 700 {
					require.NoError(t, d.Restart())
				} else if i%100 == 0 {
					require.NoError(t, d.Commit())
				}
			}
			require.NoError(t, d.CloseWindows())
			return all
		}
		random, times := rand.New(rand.NewPCG(5, 1)), []int64{1000}
		for i := range 1200 {
			times = append(times, times[i]+random.Int64N(40))
		}
		want := results(times, 1<<20)
		require.Greater(t, len(want), 600)
		for part := range slices.Chunk(times, 400) {
			random.Shuffle(len(part), func(i, j int) { part[i], part[j] = part[j], part[i] })
		}
		for _, cacheBytes := range []int{0, 20_000, 1 << 20} {
			require.Equal(t, want, results(times, cacheBytes), "%s with a cache of %d", name, cacheBytes)
		}
	}
}

func TestRowsThatComeAndGoFollowTheirBusyForeignKey(t *testing.T) {
	t.Parallel()
	b, got := streams.NewBuilder(), map[string]string{}
	refers := func(_, v string) (string, bool) { return v, true }
	streams.JoinForeignKey(streams.FromTable(b, texts("l")), streams.FromTable(b, texts("r")), "j", refers, func(_, _, r string) (string, error) { return r, nil }).To(texts("out"))
	d, random := driveOne(t, b), rand.New(rand.NewPCG(6, 1))
	left, right, out := testutil.Input(d, texts("l")), testutil.Input(d, texts("r")), testutil.Output(d, texts("out"))
	rows, values := map[string]string{}, map[string]string{}
	for i := range 600 {
		key, foreign := fmt.Sprint(random.IntN(20)), fmt.Sprint(random.IntN(2))
		switch {
		case i%7 == 0:
			values[foreign] = fmt.Sprint(i)
			require.NoError(t, right.Send(foreign, values[foreign]))
		case rows[key] != "":
			delete(rows, key)
			require.NoError(t, left.SendRecord(streams.Record[string, string]{Key: key, NullValue: true}))
		default:
			rows[key] = foreign
			require.NoError(t, left.Send(key, foreign))
		}
		results, err := out.Read()
		require.NoError(t, err)
		for _, r := range results {
			got[r.Key] = r.Value
		}
		for key, value := range got {
			require.Equal(t, values[rows[key]], value, "row %s after record %d", key, i)
		}
	}
}
