package timers_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func TestInnerJoinsCountTheirMisses(t *testing.T) {
	t.Parallel()
	b := streams.NewBuilder()
	in, row := streams.From(b, topic("in")), func(_, _, row string) (string, error) { return row, nil }
	streams.Join(in, streams.FromTable(b, topic("rows")), "j", row).To(topic("out"))
	streams.JoinGlobal(in, streams.FromGlobal(b, topic("global")), func(k, _ string) (string, bool) { return k, true }, row).To(topic("out"))
	r := rigOf(t, b)
	require.NoError(t, testutil.Input(r.Driver, topic("rows")).SendAt("a", "row", time.UnixMilli(0)))
	assert.Equal(t, "a=row@1", r.send("a=@1 b=@2"))
	assert.Equal(t, map[string]int64{"unmatched": 3}, r.Dropped())
}

func TestEventTimeAndPartitionerSeeTheWholeRecord(t *testing.T) {
	t.Parallel()
	b := streams.NewBuilder()
	streams.From(b, topic("in"), streams.EventTimeOfRecord(func(r record, at streams.Position) (time.Time, error) {
		return r.Time.Add(time.Duration(number(string(r.Headers[0].Value))+at.Offset) * ms), nil
	})).To(topic("out"), streams.PartitionByRecord(func(r record, n int32) int32 { return int32(number(r.Value)) % n }))
	d := must(testutil.NewDriver(apptest.Build(t, b), testutil.Partitions(4)))
	defer d.Close()
	headers := []serde.Header{{Key: "delay", Value: []byte("20")}}
	for _, value := range []string{"7", "2", ""} {
		require.NoError(t, testutil.Input(d, topic("in")).SendRecord(record{Key: "k", Value: value, NullValue: value == "", Time: time.UnixMilli(100), Headers: headers}))
	}
	got := map[int32]int64{}
	for _, o := range must(testutil.Output(d, topic("out")).Read()) {
		got[o.Partition] = o.Time.UnixMilli()
	}
	assert.Equal(t, map[int32]int64{3: 120, 2: 121, 0: 122}, got)

	b = streams.NewBuilder()
	streams.From(b, topic("in")).To(topic("out"), streams.PartitionByRecord(func(streams.Record[string, int], int32) int32 { return 0 }))
	_, err := b.Build()
	assert.ErrorContains(t, err, "needs one of Record[string, string]")
}

func TestAFunctionChoosesTheErrorPolicy(t *testing.T) {
	t.Parallel()
	failing := func(opts ...testutil.Option) *rig {
		return rigOf(t, builder(func(in stream) stream {
			return streams.MapValues(in, func(_, v string) (string, error) { return "", errors.New(v) })
		}, streams.ErrorPolicy(func(e *streams.RecordError) streams.Policy {
			if e.Err.Error() == "panic" {
				panic("no policy")
			}
			return streams.Policy(e.Err.Error())
		})), opts...)
	}
	r := failing(testutil.Settings(config.Map{config.ErrorsDeadLetterQueueTopicName: "dead"}))
	assert.Empty(t, r.send("k=skip@1 k=dead_letter@2 k=@3"))
	assert.Equal(t, map[string]int64{"skipped": 1, "dead_lettered": 2}, r.Dropped())
	require.ErrorContains(t, r.try("k=fail@4"), "offset 3: fail")
	for value, want := range map[string]string{"dead_letter": "set errors.dead.letter", "other": "must choose", "panic": "no policy", "": "processing error"} {
		assert.ErrorContains(t, failing().try("k="+value+"@1"), want)
	}
}

func TestDefaultJSONIsTheJSONSerde(t *testing.T) {
	t.Parallel()
	type seen struct {
		Text string `json:"text"`
		N    int    `json:"n,omitempty"`
	}
	var topologies []*streams.Topology
	for _, option := range []streams.Option{streams.DefaultJSON(), streams.DefaultSerde(serde.JSON[seen]())} {
		b := builder(func(in stream) stream {
			g := streams.GroupBy(in, func(k, _ string) seen { return seen{Text: k} })
			all := streams.Aggregate(streams.WindowBy(g, streams.Tumbling(10*ms, 0)), "all", func(_ streams.Windowed[seen], v string, s seen) (seen, error) {
				return seen{s.Text + v, s.N + 1}, nil
			})
			streams.SelectKey(all.ToStream(), func(w streams.Windowed[seen], _ seen) string { return w.Key.Text }).To(serde.Topic[string, seen]{Name: "out"})
			return in.Filter(is("none"))
		}, option)
		r := rigOf(t, b)
		assert.Equal(t, `k={"text":"<","n":1}@1`, r.send("k=<@1"))
		require.NoError(t, r.Restart())
		assert.Equal(t, `k={"text":"<b","n":2}@2`, r.send("k=b@2"))
		topologies = append(topologies, apptest.Build(t, b))
	}
	assert.Equal(t, topologies[0].Describe(), topologies[1].Describe())
}
