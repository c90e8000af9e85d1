package streams_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func TestCogroupDoesNotDependOnHowItRuns(t *testing.T) {
	for seed := range uint64(8) {
		b := streams.NewBuilder()
		byValue := streams.GroupBy(streams.From(b, textTopic("names")), func(_, name string) string { return name })
		streams.Cogroup(streams.From(b, countTopic("amounts")).GroupByKey(), func(_ string, n, sum int64) (int64, error) { return sum + n, nil }).
			With(streams.Cogroup(byValue, func(_, _ string, sum int64) (int64, error) { return sum + 1000, nil })).
			Aggregate("sums", streams.Initial(func() int64 { return 5 })).To(countTopic("out"))
		opts := []testutil.Option{testutil.ManualCommit(), testutil.Partitions(int(1 + seed&2))}
		if seed&1 == 1 {
			opts = append(opts, windowsUncached)
		}
		if seed&4 == 4 {
			opts = append(opts, testutil.StateDir(t.TempDir()))
		}
		d, random := drive(t, b, opts...), rand.New(rand.NewPCG(seed, 3))
		want, restartAt := map[string]int64{}, random.Int64N(60)
		for i := range int64(60) {
			key := fmt.Sprint(random.IntN(6))
			want[key] = max(want[key], 5) + i + 1000
			require.NoError(t, testutil.Input(d, countTopic("amounts")).Send(key, i))
			require.NoError(t, testutil.Input(d, textTopic("names")).Send(fmt.Sprint(i), key))
			if i == restartAt {
				require.NoError(t, d.Restart())
			}
		}
		require.NoError(t, d.Commit())
		require.Equal(t, want, must(testutil.Latest(d, countTopic("out"))), "seed %d", seed)
		require.Len(t, pairs(t, testutil.Output(d, textTopic("test-sums-2-repartition"))), 60)
	}
}

func TestCogroupInputsHaveTheirOwnTime(t *testing.T) {
	w := streams.Tumbling(10*milli, 0)
	b, out := streams.NewBuilder(), windowTopic("out", w, serde.String())
	join := func(_ windowKey, v, all string) (string, error) { return all + v, nil }
	slow := streams.WindowBy(streams.From(b, textTopic("slow")).GroupByKey(), w)
	streams.Cogroup(windowsOf(b, w), join).With(streams.Cogroup(slow, join)).Aggregate("all", streams.Retention(time.Second)).To(out)
	streams.Late(slow).To(textTopic("late"))
	d := drive(t, b, testutil.Partitions(1))
	sendTimed(t, d, "in", "k=a@1 k=b@50 k=x@2")
	sendTimed(t, d, "slow", "k=c@3")
	sendTimed(t, d, "in", "k=d@5000")
	sendTimed(t, d, "slow", "k=expired@4") // Java would start the window again, and report only this.
	assert.Equal(t, "k[0,10]=a@1 k[50,60]=b@50 k[0,10]=ac@3 k[5000,5010]=d@5000", windowLines(t, testutil.Output(d, out)))
	assert.Equal(t, []string{"k=expired"}, pairs(t, testutil.Output(d, textTopic("late"))))
}
