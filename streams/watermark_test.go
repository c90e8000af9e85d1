package streams_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// backlogCase is a topology whose results, in the topic out, must not depend on the schedule.
type backlogCase struct {
	build func(*streams.Builder)
	// input gives records by topic, in order of time, and the results that they must lead to.
	input func(send func(topic, key, value string, at time.Duration)) (want []string)
}

func byValue(s streams.Stream[string, string]) streams.Stream[string, string] {
	return streams.SelectKey(s, func(_, value string) string { return value })
}

func orNone(_, left string, right serde.Optional[string]) (string, error) {
	return left + "+" + right.Or("none"), nil
}

var backlogCases = map[string]backlogCase{
	"re-keyed windows": {
		func(b *streams.Builder) {
			finalCounts(byValue(streams.From(b, textTopic("in"))).GroupByKey(), "n", time.Minute, 0).To(textTopic("out"))
		},
		func(send func(string, string, string, time.Duration)) (want []string) {
			for minute := range time.Duration(20) {
				for i := range time.Duration(12) {
					send("in", fmt.Sprint("user", int(i)), fmt.Sprint("page", int(i%2)), minute*time.Minute+i*time.Second)
				}
				want = append(want, fmt.Sprintf("page0@%d=6", minute*60_000), fmt.Sprintf("page1@%d=6", minute*60_000))
			}
			return want
		},
	},
	"orders and re-keyed payments": {
		func(b *streams.Builder) {
			streams.LeftJoinStreams(streams.From(b, textTopic("orders")), byValue(streams.From(b, textTopic("payments"))), "paid",
				streams.JoinWindow{After: 5 * time.Minute}, orNone).To(textTopic("out"))
		},
		func(send func(string, string, string, time.Duration)) (want []string) {
			for i := range 100 {
				order, at := fmt.Sprint("o", i), time.Duration(i)*time.Minute
				if send("orders", order, "order", at); i%10 == 0 {
					want = append(want, order+"=order+none")
					continue
				}
				send("payments", fmt.Sprint("p", i), order, at+time.Minute)
				want = append(want, order+"=order+"+order)
			}
			return want
		},
	},
	"a table behind a repartition": {
		func(b *streams.Builder) {
			table := byValue(streams.From(b, textTopic("rows"))).ToTable("table").Materialize("copy")
			streams.LeftJoin(streams.From(b, textTopic("in")), table, "lookup", orNone).To(textTopic("out"))
		},
		func(send func(string, string, string, time.Duration)) (want []string) {
			for i := range 100 {
				key, at := fmt.Sprint("k", i), time.Duration(i)*time.Minute
				send("rows", fmt.Sprint("r", i), key, at)
				send("in", key, "x", at)
				want = append(want, key+"=x+"+key)
			}
			return want
		},
	},
	"a table of final results": {
		func(b *streams.Builder) {
			counts := finalCounts(byValue(streams.From(b, textTopic("views"))).GroupByKey(), "n", time.Minute, 0).ToTable("counts")
			streams.LeftJoin(streams.From(b, textTopic("in")), counts, "lookup", orNone).To(textTopic("out"))
		},
		func(send func(string, string, string, time.Duration)) (want []string) {
			for minute := range time.Duration(20) {
				for i := range 4 {
					send("views", fmt.Sprint("user", i), "page", minute*time.Minute)
				}
				if last := fmt.Sprintf("page@%d", (minute-1)*60_000); minute > 0 {
					send("in", last, "x", minute*time.Minute)
					want = append(want, last+"=x+4")
				}
			}
			return want
		},
	},
	"versions that a slow stream still needs": {
		func(b *streams.Builder) {
			prices := streams.FromTable(b, textTopic("prices"), streams.Versioned(time.Second))
			streams.LeftJoin(byValue(streams.From(b, textTopic("in"))), prices, "lookup", orNone).To(textTopic("out"))
		},
		func(send func(string, string, string, time.Duration)) (want []string) {
			for i := range 100 {
				send("prices", "tea", fmt.Sprint(i), time.Duration(i)*time.Minute)
				send("in", fmt.Sprint("sale", i), "tea", time.Duration(i)*time.Minute+time.Second)
				want = append(want, fmt.Sprint("tea=tea+", i))
			}
			return want
		},
	},
	"the top three of each hour's final counts": {
		func(b *streams.Builder) {
			counts := finalCounts(byValue(streams.From(b, textTopic("in"))).GroupByKey(), "n", time.Hour, time.Minute)
			ranked := streams.Map(counts, func(key, n string) (string, string, error) { return "all", n + key[:1], nil })
			top := streams.WindowBy(ranked.GroupByKey(), streams.Tumbling(time.Hour, 0)).Reduce("top", func(_ streams.Windowed[string], a, b string) (string, error) {
				all := slices.Sorted(slices.Values(strings.Split(a+","+b, ",")))
				return strings.Join(all[max(0, len(all)-3):], ","), nil
			})
			streams.Map(streams.Final(top), func(k streams.Windowed[string], top string) (string, string, error) {
				return fmt.Sprint(k.Start.Unix() / 3600), top, nil
			}).To(textTopic("out"))
		},
		func(send func(string, string, string, time.Duration)) (want []string) {
			for hour := range 12 {
				name := func(sales int) string { return string(rune('a' + (sales+hour)%5)) }
				for sales := 1; sales <= 5; sales++ {
					for i := range sales {
						send("in", fmt.Sprint("user", i), name(sales), time.Duration(hour)*time.Hour+time.Duration(sales)*time.Minute)
					}
				}
				want = append(want, fmt.Sprintf("%d=3%s,4%s,5%s", hour, name(3), name(4), name(5)))
			}
			return want
		},
	},
	"joined windows, suppressed": {
		func(b *streams.Builder) {
			count := func(topic string, grace time.Duration) streams.Table[streams.Windowed[string], int64] {
				return streams.WindowBy(streams.From(b, textTopic(topic)).GroupByKey(), streams.Tumbling(time.Minute, grace)).Count(topic)
			}
			both := streams.LeftJoinTables(count("views", 0), count("clicks", 2*time.Minute), func(_ streams.Windowed[string], views int64, clicks serde.Optional[int64]) (int64, error) {
				return 10*views + clicks.Value, nil
			})
			streams.Map(both.SuppressUntilClosed("held").ToStream(), func(k streams.Windowed[string], n int64) (string, string, error) {
				return fmt.Sprint(k.Start.Unix() / 60), fmt.Sprint(n), nil
			}).To(textTopic("out"))
		},
		func(send func(string, string, string, time.Duration)) (want []string) {
			for minute := range time.Duration(20) {
				for i := range time.Duration(3) {
					send("views", "k", "", (minute+2)*time.Minute+i*time.Second)
					send("clicks", "k", "", (minute+2)*time.Minute+i*time.Second)
				}
				// A click that is within its own grace period, though past that of the views.
				if send("clicks", "k", "", (minute+1)*time.Minute); minute < 19 {
					want = append(want, fmt.Sprint(int(minute)+2, "=34"))
				}
			}
			return append(want, "21=33")
		},
	},
	"duplicates from several partitions": {
		func(b *streams.Builder) {
			byValue(streams.From(b, textTopic("in"))).Deduplicate("seen", time.Minute).To(textTopic("out"))
		},
		func(send func(string, string, string, time.Duration)) (want []string) {
			for i := range time.Duration(40) {
				for sender := range 4 {
					send("in", fmt.Sprint("sender", sender), "id", i*time.Hour)
				}
				want = append(want, "id=id")
			}
			return want
		},
	},
	"a topic that the app writes and reads": {
		func(b *streams.Builder) {
			byValue(streams.From(b, textTopic("in"))).To(textTopic("loop"))
			loop := streams.From(b, textTopic("loop"))
			loop.Filter(func(_, value string) bool { return value == "never" }).To(textTopic("loop"))
			finalCounts(loop.GroupByKey(), "n", time.Minute, 0).To(textTopic("out"))
		},
		func(send func(string, string, string, time.Duration)) (want []string) {
			for minute := range time.Duration(20) {
				for i := range 6 {
					send("in", fmt.Sprint("user", i), "page", minute*time.Minute)
				}
				want = append(want, fmt.Sprintf("page@%d=6", minute*60_000))
			}
			return want
		},
	},
}

// run returns the results of a case under one schedule, and the right ones.
func (c backlogCase) run(t *testing.T, seed uint64, watermarks bool) (got, want []string, dropped map[string]int64) {
	b := streams.NewBuilder()
	c.build(b)
	topology := build(t, b)
	bridge.Graph(topology).NoWatermarks = !watermarks
	d, err := testutil.NewDriver(topology, testutil.Shuffle(seed), testutil.Settings(config.Map{config.StatestoreCacheMaxBytes: seed % 3 << 20}))
	require.NoError(t, err)
	defer d.Close()
	want = c.input(func(topic, key, value string, at time.Duration) {
		require.NoError(t, testutil.Input(d, textTopic(topic)).SendAt(key, value, ms(at.Milliseconds())))
	})
	require.NoError(t, d.CloseWindows())
	dropped = d.Dropped()
	delete(dropped, "duplicate")
	delete(dropped, "unmatched")
	return slices.Sorted(slices.Values(pairs(t, testutil.Output(d, textTopic("out"))))), slices.Sorted(slices.Values(want)), dropped
}

func TestTheScheduleDoesNotDecideTheResult(t *testing.T) {
	t.Parallel()
	for name, c := range backlogCases {
		t.Run(name, func(t *testing.T) {
			wrongWithout := false
			for seed := range uint64(12) {
				got, want, dropped := c.run(t, seed, true)
				require.Equal(t, want, got, "seed %d", seed)
				require.Empty(t, dropped, "seed %d", seed)
				if !wrongWithout {
					got, _, _ = c.run(t, seed, false)
					wrongWithout = !slices.Equal(want, got)
				}
			}
			assert.True(t, wrongWithout, "the case needs watermarks")
		})
	}
}

func TestAnUnmatchedRecordKeepsItsOwnHeaders(t *testing.T) {
	b := streams.NewBuilder()
	streams.LeftJoinStreams(streams.From(b, textTopic("l")), streams.From(b, textTopic("r")), "j", joinTen, orNone).To(textTopic("out"))
	d := drive(t, b, testutil.Partitions(1))
	tenant := func(name string) []serde.Header { return []serde.Header{{Key: "tenant", Value: []byte(name)}} }
	want := [][]serde.Header{nil, tenant("north"), nil, tenant("east")}
	for _, headers := range want {
		require.NoError(t, testutil.Input(d, textTopic("l")).SendRecord(streams.Record[string, string]{Key: "k", Time: ms(1), Headers: headers}))
	}
	require.NoError(t, d.Restart())
	require.NoError(t, testutil.Input(d, textTopic("l")).SendRecord(streams.Record[string, string]{Key: "j", Time: ms(100), Headers: tenant("south")}))
	var got [][]serde.Header
	for _, r := range must(testutil.Output(d, textTopic("out")).Read()) {
		got = append(got, r.Headers)
	}
	assert.Equal(t, want, got)
}

func TestAFinalResultOfACogroupComesOnce(t *testing.T) {
	b := streams.NewBuilder()
	part := func(topic string) streams.Cogrouped[streams.Windowed[string], int64] {
		windows := streams.WindowBy(streams.From(b, textTopic(topic)).GroupByKey(), streams.Tumbling(10*milli, 0))
		return streams.Cogroup(windows, func(_ streams.Windowed[string], _ string, n int64) (int64, error) { return n + 1, nil })
	}
	out := windowTopic("out", streams.Tumbling(10*milli, 0), serde.Int64())
	part("l").With(part("r")).Aggregate("n", streams.Retention(time.Hour)).SuppressUntilClosed("held").To(out)
	d := drive(t, b, testutil.Partitions(1))
	sendTimed(t, d, "l", "k@1 k@10")
	sendTimed(t, d, "r", "k@2")
	assert.Equal(t, "k[0,10]=1@1", windowLines(t, testutil.Output(d, out)))
	assert.Equal(t, map[string]int64{"late": 1}, d.Dropped())
}

func TestResultsThatAQuietTaskHoldsKeepNoLaterWindowOpenForLong(t *testing.T) {
	b := streams.NewBuilder()
	seconds := finalCounts(streams.From(b, textTopic("in")).GroupByKey(), "seconds", time.Second, 0)
	finalCounts(regrouped(seconds, "all"), "minutes", time.Minute, 0).To(textTopic("out"))
	d := drive(t, b)
	in, out := testutil.Input(d, textTopic("in")), testutil.Output(d, textTopic("out"))
	require.NoError(t, in.Partition(0).SendAt("quiet", "", ms(500)))
	for _, at := range []int64{500, 61_000, 62_000} {
		require.NoError(t, in.Partition(1).SendAt("busy", "", ms(at)))
	}
	require.NoError(t, d.Advance(9*time.Second))
	assert.Empty(t, pairs(t, out), "the first minute is not whole yet")
	require.NoError(t, d.Advance(time.Second))
	assert.Equal(t, []string{"all@0=2"}, pairs(t, out))
	assert.Empty(t, d.Dropped())
}

// datedByValue reads each value as its record's time in milliseconds.
var datedByValue = streams.EventTime(func(_, value string) (time.Time, error) {
	n, err := strconv.ParseInt(value, 10, 64)
	return ms(n), err
})

func TestARecordFromTheFutureMovesNoClock(t *testing.T) {
	const future = "631152000000" // 20 years on
	start := func(t *testing.T, policy string, wire func(*streams.Builder, streams.Stream[string, string])) (*testutil.Driver, testutil.InputTopic[string, string]) {
		b := streams.NewBuilder()
		wire(b, streams.From(b, textTopic("in"), datedByValue))
		d := drive(t, b, testutil.Partitions(1), testutil.StartAt(ms(0)), testutil.Settings(config.Map{
			config.EventTimeAfterMaxMs: 3_600_000, config.ErrorsDecodePolicy: policy, config.ErrorsProcessingPolicy: policy,
		}))
		return d, testutil.Input(d, textTopic("in"))
	}
	windows := func(_ *streams.Builder, s streams.Stream[string, string]) {
		finalCounts(regrouped(s, "k"), "n", time.Second, 0).To(textTopic("out"))
	}

	t.Run("it stops the app by default", func(t *testing.T) {
		_, in := start(t, "fail", windows)
		var failure *streams.RecordError
		require.ErrorAs(t, in.Send("k", future), &failure)
		assert.Equal(t, streams.Position{Topic: "in"}, failure.Position)
		assert.ErrorContains(t, failure, "1990-01-01T00:00:00Z, is more than event.time.after.max.ms=3600000 past")
	})
	for name, wire := range map[string]func(*streams.Builder, streams.Stream[string, string]){
		"it can be skipped": windows,
		"a processor can make it": func(b *streams.Builder, s streams.Stream[string, string]) {
			windows(b, streams.Process(s, "shift", func(_ *streams.Task, forward func(streams.Record[string, string])) (streams.Processor[string, string], error) {
				return func(r streams.Record[string, string]) error {
					if forward(r); r.Value == "1" {
						r.Time = r.Time.AddDate(20, 0, 0)
						forward(r)
					}
					return nil
				}, nil
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			d, in := start(t, "skip", wire)
			for _, value := range []string{future, "1", "2", "3600000"} {
				require.NoError(t, in.Send("k", value))
			}
			assert.Equal(t, []string{"k@0=2"}, pairs(t, testutil.Output(d, textTopic("out"))))
			assert.Zero(t, d.Dropped()["late"])
			assert.Positive(t, d.Dropped()["skipped"])
		})
	}
	t.Run("it passes where nothing depends on time", func(t *testing.T) {
		d, in := start(t, "fail", func(b *streams.Builder, s streams.Stream[string, string]) {
			s.Merge(streams.From(b, textTopic("other")).Deduplicate("seen", time.Hour)).To(textTopic("out"))
		})
		other := testutil.Input(d, textTopic("other"))
		require.NoError(t, other.SendAt("k", "first", ms(1)))
		require.NoError(t, in.Send("k", future))
		require.NoError(t, other.SendAt("k", "again", ms(2)))
		results := must(testutil.Output(d, textTopic("out")).Read())
		require.Len(t, results, 2, "the task's time has not moved, so the key is remembered")
		assert.Equal(t, 1990, results[1].Time.UTC().Year())
	})
}

func TestATombstoneThatCannotBeDatedTakesItsPartitionsTime(t *testing.T) {
	b := streams.NewBuilder()
	table := streams.FromTable(b, textTopic("in"), datedByValue, streams.TimeToLive(time.Hour))
	d := drive(t, b, testutil.Partitions(1))
	in := testutil.Input(d, textTopic("in"))
	require.NoError(t, in.Send("a", "1000"))
	require.NoError(t, in.Send("b", "2000"))
	require.NoError(t, in.SendRecord(streams.Record[string, string]{Key: "b", NullValue: true}))
	assert.Equal(t, []streams.Entry[string, string]{{Key: "a", Value: "1000", Time: ms(1000)}}, must(testutil.Entries(d, table.Store())))
}

func TestOnePartitionStaysInOrderThroughARepartition(t *testing.T) {
	for seed := range uint64(5) {
		b := streams.NewBuilder()
		counts := regrouped(streams.From(b, textTopic("in")), "k").Count("n", streams.TimeToLive(time.Second), streams.Partitions(3))
		d := drive(t, b, testutil.Partitions(1), testutil.Shuffle(seed))
		sendTimed(t, d, "in", "a@0 b@500 c@5000 d@5500 e@6000")
		assert.Equal(t, []streams.Entry[string, int64]{{Key: "k", Value: 3, Time: ms(6000)}}, must(testutil.Entries(d, counts.Store())))
	}
}

func TestAWatermarkThatGoesBackRevivesNoDeletedRow(t *testing.T) {
	b := streams.NewBuilder()
	table := streams.FromTable(b, textTopic("rows"), streams.Versioned(time.Second))
	streams.LeftJoin(streams.From(b, textTopic("in")), table, "lookup", orNone, streams.JoinGrace(time.Second)).To(textTopic("out"))
	d := drive(t, b, testutil.Partitions(1))
	sendTimed(t, d, "rows", "k@1000")
	require.NoError(t, testutil.Input(d, textTopic("rows")).SendRecord(streams.Record[string, string]{Key: "k", NullValue: true, Time: ms(3000)}))
	sendTimed(t, d, "rows", "x@100000 x@100001")
	sendTimed(t, d, "in", "k@3500")
	sendTimed(t, d, "rows", "k@2500")
	sendTimed(t, d, "in", "y@5000")
	results := pairs(t, testutil.Output(d, textTopic("out")))
	require.Len(t, results, 1)
	assert.Contains(t, results[0], "+none")
}
