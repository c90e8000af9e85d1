package streams_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

type textStream = streams.Stream[string, string]

// sendPairs sends "key=value" pairs to the topic "in", where "null" is a null.
func sendPairs(t *testing.T, d *testutil.Driver, pairs ...string) {
	t.Helper()
	nullable := serde.Nullable(serde.String())
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		require.NoError(t, testutil.Input(d, serde.NewTopic("in", nullable, nullable)).Send(
			serde.Optional[string]{Value: key, Valid: key != "null"}, serde.Optional[string]{Value: value, Valid: value != "null"}))
	}
}

func TestStatelessOperatorsAndNulls(t *testing.T) {
	for name, test := range map[string]struct {
		apply   func(textStream) textStream
		want    []string
		dropped int64
	}{
		"filter": {
			func(s textStream) textStream { return s.Filter(func(_, v string) bool { return v != "" }) },
			[]string{"a=x y", "null=z"}, 1,
		},
		"peek": {
			func(s textStream) textStream { return s.Peek(func(_, _ string) {}) },
			[]string{"a=x y", "null=z", "b=null", "c="}, 0,
		},
		"map values": {
			func(s textStream) textStream {
				return streams.MapValues(s, func(k, v string) (string, error) { return v + "!" + k, nil })
			},
			[]string{"a=x y!a", "null=z!", "b=null", "c=!c"}, 0,
		},
		"flat-map values": {
			func(s textStream) textStream {
				return streams.FlatMapValues(s, func(_, v string, emit func(string)) error {
					for word := range strings.FieldsSeq(v) {
						emit(word)
					}
					return nil
				})
			},
			[]string{"a=x", "a=y", "null=z", "b=null"}, 0,
		},
		"map": {
			func(s textStream) textStream {
				return streams.Map(s, func(k, v string) (string, string, error) { return v, k, nil })
			},
			[]string{"x y=a", "z=", "=c"}, 1,
		},
		"flat-map": {
			func(s textStream) textStream {
				return streams.FlatMap(s, func(k, v string, emit func(string, string)) error {
					for word := range strings.FieldsSeq(v) {
						emit(word, k)
					}
					return nil
				})
			},
			[]string{"x=a", "y=a", "z="}, 1,
		},
		"select key": {
			func(s textStream) textStream { return streams.SelectKey(s, func(_, v string) string { return v }) },
			[]string{"x y=x y", "z=z", "="}, 1,
		},
		"branch and merge": {
			func(s textStream) textStream {
				long, rest := s.Branch(func(_, v string) bool { return len(v) > 1 })
				return streams.MapValues(long, func(_, v string) (string, error) { return strings.ToUpper(v), nil }).Merge(rest)
			},
			[]string{"a=X Y", "null=z", "c="}, 1,
		},
		"repartition": {
			func(s textStream) textStream { return s.Repartition("r", streams.Partitions(5)) },
			[]string{"a=x y", "b=null", "c="}, 1,
		},
		"table": {
			func(s textStream) textStream { return s.ToTable("t", streams.WithoutCache()).ToStream() },
			[]string{"a=x y", "b=null", "c="}, 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := streams.NewBuilder()
			test.apply(streams.From(b, textTopic("in"))).To(textTopic("out"))
			d := drive(t, b)
			sendPairs(t, d, "a=x y", "null=z", "b=null", "c=")
			assert.Equal(t, test.want, pairs(t, testutil.Output(d, textTopic("out"))))
			assert.Equal(t, test.dropped, d.Dropped()["null_value"]+d.Dropped()["null_key"])
		})
	}
}

func TestNullableCallbacksSeeAndMakeNulls(t *testing.T) {
	type text = serde.Optional[string]
	b := streams.NewBuilder()
	in := streams.From(b, serde.NewTopic("in", serde.String(), serde.Nullable(serde.String())))
	streams.MapValues(in, func(_ string, v text) (text, error) { return text{Value: "was null", Valid: !v.Valid}, nil }).
		To(serde.Topic[string, text]{Name: "out"})
	d := drive(t, b)
	sendPairs(t, d, "a=x", "b=null")
	assert.Equal(t, []string{"a=null", "b=was null"}, pairs(t, testutil.Output(d, textTopic("out"))))
}

func TestSourcesAndSinks(t *testing.T) {
	b := streams.NewBuilder()
	at := streams.EventTime(func(_, v string) (time.Time, error) { return time.Parse(time.DateOnly, v) })
	streams.From(b, textTopic("in"), streams.AlsoFrom("more"), at).To(textTopic(""),
		streams.RouteBy(func(k, _ string) string { return "to-" + k }),
		streams.PartitionBy(func(_ string, n int32) int32 { return n - 1 }))
	d := drive(t, b, testutil.Partitions(7, "to-b"))
	sendPairs(t, d, "a=1970-01-02", "a=1969-12-31")
	require.NoError(t, testutil.Input(d, textTopic("more")).Send("b", "1970-01-03"))
	for topic, want := range map[string]string{"to-a": "2 86400000", "to-b": "6 172800000"} {
		results := must(testutil.Output(d, textTopic(topic)).Read())
		require.Len(t, results, 1)
		assert.Equal(t, want, fmt.Sprint(results[0].Partition, results[0].Time.UnixMilli()))
	}
	assert.Equal(t, map[string]int64{"negative_timestamp": 1}, d.Dropped())
	require.ErrorContains(t, testutil.Input(d, textTopic("other")).Send("k", "v"), "does not read topic other")
	require.ErrorContains(t, testutil.Input(d, textTopic("in")).Send("../x", "2000-01-01"), `"to-../x" is not allowed`)
}

func TestHeadersFollowTheirRecordThroughCachesAndTopics(t *testing.T) {
	b := streams.NewBuilder()
	in := streams.From(b, textTopic("in"))
	tagged := in.MapHeaders(func(_, v string, h []serde.Header) []serde.Header {
		return append(h, serde.Header{Key: "value", Value: []byte(v)})
	})
	streams.GroupBy(tagged, func(_, _ string) string { return "all" }).Count("n").To(countTopic("counts"))
	streams.MapValues(streams.Annotate(in), func(_ string, a streams.Annotated[string]) (string, error) {
		return fmt.Sprint(a.Topic, " ", a.Offset, " ", a.Time.UnixMilli(), " ", len(a.Headers)), nil
	}).To(textTopic("facts"))
	d := drive(t, b, testutil.ManualCommit())
	for i, v := range []string{"x", "y"} {
		require.NoError(t, testutil.Input(d, textTopic("in")).SendRecord(
			streams.Record[string, string]{Key: "k", Value: v, Time: ms(int64(10 - i)), Headers: []serde.Header{{Key: "trace"}}}))
	}
	require.NoError(t, d.Commit())
	counts := must(testutil.Output(d, countTopic("counts")).Read())
	require.Len(t, counts, 1)
	assert.Equal(t, streams.Record[string, int64]{Key: "all", Value: 2, Time: ms(10), Headers: []serde.Header{{Key: "trace"}, {Key: "value", Value: []byte("y")}}}, counts[0].Record)
	assert.Equal(t, []string{"k=in 0 10 1", "k=in 1 9 1"}, pairs(t, testutil.Output(d, textTopic("facts"))))
}

func TestAFailedAggregateLeavesTheStoredValue(t *testing.T) {
	for _, cache := range []int{0, 1 << 20} {
		b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[map[string]int]()))
		table := streams.Aggregate(streams.From(b, textTopic("in")).GroupByKey(), "seen", func(_, v string, seen map[string]int) (map[string]int, error) {
			if seen[v]++; v == "bad" {
				return seen, errors.New("too late: the map has changed")
			}
			return seen, nil
		}, streams.Initial(func() map[string]int { return map[string]int{} }))
		seen := table.Store()
		d := drive(t, b, testutil.ManualCommit(), testutil.Settings(config.Map{config.ErrorsProcessingPolicy: "skip", config.StatestoreCacheMaxBytes: cache}))
		sendPairs(t, d, "k=a", "k=bad", "k=a", "other=bad")
		entries := must(testutil.Entries(d, seen))
		require.Len(t, entries, 1)
		assert.Equal(t, map[string]int{"a": 2}, entries[0].Value)
		assert.Equal(t, map[string]int64{"skipped": 2}, d.Dropped())
	}
}

func TestAnEmittedAggregateNeverChanges(t *testing.T) {
	var emitted [][]string
	b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[[]string]()))
	streams.Aggregate(streams.From(b, textTopic("in")).GroupByKey(), "last", func(_, v string, list []string) ([]string, error) {
		return append(list[:0], v), nil
	}).ToStream().Peek(func(_ string, list []string) { emitted = append(emitted, list) })
	sendPairs(t, drive(t, b), "k=a", "k=b", "k=c")
	assert.Equal(t, [][]string{{"a"}, {"b"}, {"c"}}, emitted)
}

func TestSeveralPartitionsShowAKeyingMistake(t *testing.T) {
	distinct := func(repartition bool) int {
		seen := streams.NewStore("seen", serde.String(), serde.Bool())
		b := streams.NewBuilder()
		s := streams.SelectKey(streams.From(b, textTopic("in")), func(_, v string) string { return v })
		if repartition {
			s = s.Repartition("by-value")
		}
		streams.Process(s, "remember", func(task *streams.Task, _ func(streams.Record[string, string])) (streams.Processor[string, string], error) {
			state, err := seen.Open(task)
			return func(r streams.Record[string, string]) error { return state.Put(r.Key, true) }, err
		}, streams.UseStore(seen), streams.StateByPartition())
		d := drive(t, b)
		sendPairs(t, d, "a=same", "b=same", "c=same", "d=same", "e=same", "f=same")
		return len(must(testutil.Entries(d, seen)))
	}
	assert.Greater(t, distinct(false), 1)
	assert.Equal(t, 1, distinct(true))
}
