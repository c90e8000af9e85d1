package placement_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

type (
	windowed     = streams.Windowed[string]
	windowStream = streams.Stream[windowed, string]
	windowTable  = streams.Table[windowed, string]
)

const windowedKeys = 30

var (
	minutes    = streams.Tumbling(time.Minute, time.Hour)
	minuteKeys = streams.WindowedSerde(serde.String(), minutes)
	byMinute   = streams.KeySerde(minuteKeys)
)

func perMinute(s stream, opts ...streams.Option) windowTable {
	return streams.WindowBy(s.GroupByKey(), minutes).Reduce("minutes", bothOfWindow, opts...)
}

func bothOfWindow(_ windowed, l, r string) (string, error) { return l + r, nil }

func shiftedBack(t windowTable) windowStream {
	return streams.SelectKey(t.ToStream(), func(w windowed, _ string) windowed {
		return windowed{Key: w.Key, Start: w.Start.Add(-time.Minute), End: w.End.Add(-time.Minute)}
	})
}

func toOut(s windowStream) {
	streams.SelectKey(s, func(w windowed, _ string) string { return w.Key }).To(topic("out"))
}

func sendTwoMinutes(d *testutil.Driver, place partitioner) error {
	for minute := range 2 {
		for i := range windowedKeys {
			at := d.Now().Add(time.Duration(minute) * time.Minute)
			if err := testutil.Input(d, topic("a")).Partition(place(key(i), partitions)).SendAt(key(i), key(i), at); err != nil {
				return err
			}
		}
	}
	return nil
}

var windowJoins = map[string]func(windowTable) windowStream{
	"stream and table": func(t windowTable) windowStream { return streams.Join(shiftedBack(t), t, "j", bothOfWindow) },
	"after Repartition": func(t windowTable) windowStream {
		return streams.Join(shiftedBack(t).Repartition("r", streams.KeySerde(serde.JSON[windowed]())), t, "j", bothOfWindow)
	},
	"two streams": func(t windowTable) windowStream {
		return streams.JoinStreams(shiftedBack(t), t.ToStream(), "j", hour, bothOfWindow)
	},
	"two tables": func(t windowTable) windowStream {
		return streams.JoinTables(shiftedBack(t).ToTable("next", byMinute), t, bothOfWindow).ToStream()
	},
	"aggregate and table": func(t windowTable) windowStream {
		return streams.JoinTables(shiftedBack(t).GroupByKey(byMinute).Reduce("next", bothOfWindow), t, bothOfWindow).ToStream()
	},
	"foreign key": func(t windowTable) windowStream {
		return streams.JoinForeignKey(t, t.Materialize("copy"), "j", func(w windowed, _ string) (windowed, bool) {
			return windowed{Key: w.Key, Start: w.Start.Add(-time.Minute), End: w.End.Add(-time.Minute)}, true
		}, bothOfWindow).ToStream()
	},
}

func TestRekeyedWindowsMeetTheirAggregate(t *testing.T) {
	for name, join := range windowJoins {
		for source, aggregate := range map[string]func(*streams.Builder) windowTable{
			"input":       func(b *streams.Builder) windowTable { return perMinute(from(b, "a")) },
			"repartition": func(b *streams.Builder) windowTable { return perMinute(rekeyed(b, "a")) },
			"PartitionBy": func(b *streams.Builder) windowTable {
				return perMinute(rekeyed(b, "a"), streams.PartitionBy(lastDigit))
			},
		} {
			t.Run(name+"/"+source, func(t *testing.T) {
				d := drive(t, func(b *streams.Builder) { toOut(join(aggregate(b))) })
				require.NoError(t, sendTwoMinutes(d, murmur2))
				require.NoError(t, d.Restart())
				assert.Equal(t, windowedKeys, met(t, d))
			})
		}
	}
}

func TestRekeyedWindowsOfAnotherClientsTopic(t *testing.T) {
	join := func(opts ...streams.Option) *testutil.Driver {
		return drive(t, func(b *streams.Builder) {
			counts := perMinute(from(b, "a"))
			toOut(streams.Join(shiftedBack(counts), counts, "j", bothOfWindow, opts...))
		})
	}
	assert.ErrorContains(t, sendTwoMinutes(join(), sarama), "FNV-1a (Sarama")

	d := join(streams.PartitionBy(func(w windowed, n int32) int32 { return sarama(w.Key, n) }))
	require.NoError(t, sendTwoMinutes(d, sarama))
	require.NoError(t, d.Restart())
	assert.Equal(t, windowedKeys, met(t, d))
}

func TestWindowedKeysThatMeetNoAggregateStayPlacedByTheWholeKey(t *testing.T) {
	d := drive(t, func(b *streams.Builder) {
		counts := perMinute(from(b, "a"))
		next := shiftedBack(counts)
		next.GroupByKey(byMinute).Reduce("again", bothOfWindow)
		toOut(streams.Join(next, counts, "j", bothOfWindow))
	})
	require.NoError(t, sendTwoMinutes(d, murmur2))
	assert.Equal(t, windowedKeys, met(t, d))
	written, err := testutil.Output(d, topic("test-again-repartition")).Read()
	require.NoError(t, err)
	require.Len(t, written, 2*windowedKeys)
	for _, r := range written {
		assert.Equal(t, record.PartitionFor([]byte(r.Key), partitions), r.Partition)
	}
}

func TestOneTopicCannotServeBothPlacements(t *testing.T) {
	b := streams.NewBuilder()
	counts := perMinute(from(b, "a"))
	next := shiftedBack(counts).Repartition("next", byMinute)
	next.GroupByKey().Reduce("again", bothOfWindow)
	toOut(streams.Join(next, counts, "j", bothOfWindow))
	_, err := b.Build()
	assert.ErrorContains(t, err, "windows_test.go:")
	assert.ErrorContains(t, err, "the state of Reduce again is placed by the whole key")
}

func TestWindowedKeysOfAnOutsideTopicThatToWrote(t *testing.T) {
	results := serde.NewTopic("results", minuteKeys, serde.String())
	join := func(read func(*streams.Builder) windowTable) *testutil.Driver {
		return drive(t, func(b *streams.Builder) {
			counts := perMinute(from(b, "a"))
			counts.To(results)
			toOut(streams.Join(shiftedBack(counts), read(b), "j", bothOfWindow))
		})
	}
	d := join(func(b *streams.Builder) windowTable { return streams.FromTable(b, results) })
	assert.ErrorContains(t, sendTwoMinutes(d, murmur2), "placed by the key without its window")

	d = join(func(b *streams.Builder) windowTable { return streams.From(b, results).Repartition("r").ToTable("rows") })
	require.NoError(t, sendTwoMinutes(d, murmur2))
	assert.Equal(t, windowedKeys, met(t, d))
}
