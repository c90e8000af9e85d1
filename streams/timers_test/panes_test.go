package timers_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// A count goes through panes, and a fold with no MergeAggregates into each window. A processor reads the store in between.
func TestPanesChangeNoUpdateNorTheirOrder(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		var outputs [2]strings.Builder
		for panes := range outputs {
			r := newRig(t, func(in stream) stream {
				g := streams.WindowBy(in.Filter(is("add")).GroupByKey(), streams.Hopping(10*ms, 3*ms, 2*ms))
				var counts streams.Table[windowed, int64]
				if panes == 1 {
					counts = g.Count("n")
				} else {
					counts = streams.Aggregate(g, "n", func(_ windowed, _ string, n int64) (int64, error) { return n + 1, nil })
				}
				return spelled(counts.ToStream()).Merge(spelled(streams.Final(counts))).Merge(latestWindow(in.Filter(is("get")), counts))
			}, testutil.ManualCommit())
			random := rand.New(rand.NewPCG(seed, 2))
			for i := range 300 {
				value := []string{"add", "get"}[random.IntN(12)/11]
				fmt.Fprintln(&outputs[panes], r.send(fmt.Sprintf("k%d=%s@%d", random.IntN(3), value, max(0, i/3-random.IntN(16)))))
				if random.IntN(40) == 0 {
					fmt.Fprintln(&outputs[panes], r.after(r.Commit()))
				}
			}
			fmt.Fprintln(&outputs[panes], r.after(r.CloseWindows()), r.Dropped())
			require.Positive(t, r.Dropped()["late"])
		}
		assert.Equal(t, outputs[0].String(), outputs[1].String(), "seed %d", seed)
	}
}

func latestWindow(in stream, counts streams.Table[windowed, int64]) stream {
	return streams.Process(in, "get", func(task *streams.Task, forward func(record)) (processor, error) {
		state, err := counts.Store().Open(task)
		return func(r record) error {
			start := r.Time.Add(-ms * 3).Truncate(3 * ms)
			n, _, err := state.Get(windowed{Key: r.Key, Start: start})
			r.Value = fmt.Sprint("got", n)
			forward(r)
			return err
		}, err
	}, streams.UseStore(counts.Store()))
}

func TestCombineSendsOneRecordForEachPane(t *testing.T) {
	t.Parallel()
	var panes []string
	r := newRig(t, func(in stream) stream {
		g := streams.WindowBy(streams.GroupBy(in, func(_, v string) string { return v }), streams.Hopping(10*ms, 5*ms, 0))
		return spelled(streams.Final(streams.Aggregate(g, "n", func(pane windowed, _ string, n int64) (int64, error) {
			panes = append(panes, fmt.Sprint(pane.Start.UnixMilli(), "-", pane.End.UnixMilli()))
			return n + 1, nil
		}, streams.MergeAggregates(func(a, b int64) (int64, error) { return a + b, nil }), streams.Combine())))
	}, testutil.ManualCommit())
	r.send("a=x@1 b=x@2 c=x@6 d=x@9 e=x@12")
	assert.Equal(t, "x/0/10=4@9 x/5/15=3@12 x/10/20=1@12", r.after(r.CloseWindows()))
	assert.Equal(t, []string{"0-5", "0-5", "5-10", "5-10", "10-15"}, panes)
	assert.Len(t, must(testutil.Output(r.Driver, topic("test-n-combined-repartition")).Read()), 3)

	_, err := builder(func(in stream) stream {
		g := streams.WindowBy(streams.GroupBy(in, func(_, v string) string { return v }), streams.Tumbling(ms, 0))
		g.Count("n", streams.Combine())
		return streams.Late(g)
	}).Build()
	assert.ErrorContains(t, err, "Combine has merged the records")
}

func TestAPartialResultThatCannotBeMergedIsNotSkipped(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(in stream) stream {
		return streams.GroupBy(in, func(k, _ string) string { return k }).Reduce("all", func(_, a, b string) (string, error) {
			if len(b) > 1 {
				return "", errors.New("too long")
			}
			return a + b, nil
		}, streams.Combine()).ToStream()
	}, testutil.ManualCommit(), testutil.Settings(config.Map{config.ErrorsProcessingPolicy: "skip"}))
	require.NoError(t, errors.Join(r.try("k=a@1"), r.Commit(), r.try("k=b@2 k=c@3")))
	assert.ErrorContains(t, r.Commit(), "combines several records, and so cannot be skipped: too long")
}
