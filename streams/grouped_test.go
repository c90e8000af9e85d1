package streams_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// One random history must give a model's tables however it is run.
func TestAggregatesAgreeUnderEveryConfiguration(t *testing.T) {
	lists := serde.NewTopic("lists", serde.String(), serde.JSON[[]string]())
	for seed := range uint64(48) {
		random := rand.New(rand.NewPCG(seed, 1))
		opts := []testutil.Option{
			testutil.ManualCommit(), testutil.Partitions(1 + 2*int(seed%2)),
			testutil.Settings(config.Map{config.StatestoreCacheMaxBytes: []int{0, 700, 1 << 20}[seed%3]}),
		}
		if seed%8 < 2 {
			opts = append(opts, testutil.StateDir(t.TempDir()))
		}
		var combine streams.Option
		if seed%5 < 2 {
			combine = streams.Combine()
		}
		b := streams.NewBuilder(streams.DefaultSerde(lists.Value))
		in := streams.From(b, textTopic("in"))
		byValue := streams.GroupBy(in, func(_, v string) string { return v })
		byValue.Count("counts", combine).To(countTopic("counts"))
		byValue.Reduce("joined", func(_, a, b string) (string, error) { return a + b, nil }, combine).To(textTopic("joined"))
		streams.Aggregate(in.GroupByKey(), "lists", func(_, v string, list []string) ([]string, error) { return append(list, v), nil }).To(lists)
		table := in.ToTable("latest")
		table.To(textTopic("latest"))
		streams.LeftJoin(streams.From(b, textTopic("probes")), table, "probe", func(_, _ string, v serde.Optional[string]) (string, error) {
			return v.String(), nil
		}).To(textTopic("answers"))
		d := drive(t, b, opts...)
		answers := testutil.Output(d, textTopic("answers"))

		counts, joined, wantLists, latest := map[string]int64{}, map[string]string{}, map[string][]string{}, map[string]string{}
		for range 150 {
			key, value := fmt.Sprint("k", random.IntN(12)), fmt.Sprint("v", random.IntN(6))
			switch n := random.IntN(40); {
			case n == 0:
				require.NoError(t, d.Restart())
			case n < 3:
				require.NoError(t, d.Commit())
			case n < 8:
				sendPairs(t, d, key+"=null")
				delete(latest, key)
			case n < 14:
				require.NoError(t, testutil.Input(d, textTopic("probes")).Send(key, "?"))
				want, ok := latest[key]
				require.Equal(t, []string{key + "=" + serde.Optional[string]{Value: want, Valid: ok}.String()}, pairs(t, answers), "seed %d", seed)
			default:
				sendPairs(t, d, key+"="+value)
				counts[value]++
				joined[value], wantLists[key], latest[key] = strings.Repeat(value, int(counts[value])), append(wantLists[key], value), value
			}
		}
		require.NoError(t, d.Commit())
		require.Equal(t, counts, must(testutil.Latest(d, countTopic("counts"))), "seed %d", seed)
		require.Equal(t, joined, must(testutil.Latest(d, textTopic("joined"))), "seed %d", seed)
		require.Equal(t, wantLists, must(testutil.Latest(d, lists)), "seed %d", seed)
		require.Equal(t, latest, must(testutil.Latest(d, textTopic("latest"))), "seed %d", seed)
		require.NoError(t, d.Close())
	}
}
