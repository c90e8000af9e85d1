package streams_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

type joinEvent struct {
	topic, key, value string
	time              int64
}

func (e joinEvent) String() string {
	return fmt.Sprintf("%s:%s=%s@%d", e.topic, e.key, e.value, e.time)
}

// joinEvents makes records of few keys, whose values start with a key or with "-". None is more than
// disorder behind an earlier one.
func joinEvents(random *rand.Rand, disorder int64, nulls bool) (events []joinEvent) {
	now := disorder
	for i := range 150 {
		now += random.Int64N(3) * 100
		e := joinEvent{[]string{"l", "r"}[random.IntN(2)], string("abcde"[random.IntN(5)]), fmt.Sprintf("%c%d", "abcde-"[random.IntN(6)], i), now - random.Int64N(disorder/100+1)*100}
		if nulls && random.IntN(5) == 0 {
			e.value = "null"
		}
		events = append(events, e)
	}
	return events
}

// eachJoinSetup plays events under every setup, with commits and a restart at random points.
func eachJoinSetup(t *testing.T, random *rand.Rand, events []joinEvent, create func() *streams.Builder, verify func(*testing.T, *testutil.Driver)) {
	for setup := range 12 {
		// The small cache is always being shrunk.
		cache, disk, partitions := []int{0, 2000, 1 << 20}[setup%3], setup/3%2 == 1, 1+setup/6*2
		t.Run(fmt.Sprintf("cache=%d,disk=%t,partitions=%d", cache, disk, partitions), func(t *testing.T) {
			opts := []testutil.Option{testutil.ManualCommit(), testutil.Partitions(partitions), testutil.Settings(config.Map{config.StatestoreCacheMaxBytes: cache})}
			if disk {
				opts = append(opts, testutil.StateDir(t.TempDir()))
			}
			d, restart := drive(t, create(), opts...), random.IntN(len(events))
			for i, e := range events {
				r := streams.Record[string, string]{Key: e.key, Time: ms(e.time), NullValue: e.value == "null"}
				if !r.NullValue {
					r.Value = e.value
				}
				if require.NoError(t, testutil.Input(d, textTopic(e.topic)).SendRecord(r)); i == restart {
					require.NoError(t, d.Restart())
				} else if random.IntN(20) == 0 {
					require.NoError(t, d.Commit())
				}
			}
			require.NoError(t, d.CloseWindows())
			require.NoError(t, d.Commit())
			verify(t, d)
		})
	}
}

func TestTablesAgreeWithAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 1))
	events := joinEvents(random, 500, true)
	tables := map[string]map[string]string{"l": {}, "r": {}}
	for _, e := range events {
		if tables[e.topic][e.key] = e.value; e.value == "null" {
			delete(tables[e.topic], e.key)
		}
	}
	short := func(_, v string) bool { return len(v)%2 == 0 || v[0] < 'c' }
	want := map[string]map[string]string{"inner": {}, "left": {}, "outer": {}, "foreign": {}, "left-foreign": {}, "filtered": {}, "sums": {}}
	sums := map[string]int{}
	for key := range strings.SplitSeq("abcde", "") {
		row := func(topic, key string) maybeText { v, ok := tables[topic][key]; return maybeText{Value: v, Valid: ok} }
		l, r := row("l", key), row("r", key)
		joined, _ := joinBoth(key, l, r)
		for name, has := range map[string]bool{"inner": l.Valid && r.Valid, "left": l.Valid, "outer": l.Valid || r.Valid, "filtered": l.Valid && r.Valid && short(key, joined)} {
			if has {
				want[name][key] = joined
			}
		}
		if l.Valid || r.Valid {
			sums[joined[:1]] += len(joined)
		}
		if l.Valid {
			partner := row("r", l.Value[:1])
			if want["left-foreign"][key], _ = joinBoth(key, l, partner); partner.Valid {
				want["foreign"][key] = want["left-foreign"][key]
			}
		}
	}
	for group, sum := range sums {
		want["sums"][group] = strconv.Itoa(sum)
	}
	eachJoinSetup(t, random, events, func() *streams.Builder {
		b := streams.NewBuilder()
		l, r := streams.FromTable(b, textTopic("l")), streams.FromTable(b, textTopic("r"))
		inner, outer := streams.JoinTables(l, r, joinBoth[string, string]), streams.OuterJoinTables(l, r, joinBoth[maybeText, maybeText])
		inner.To(textTopic("inner"))
		inner.Filter(short).Materialize("filtered").To(textTopic("filtered"))
		streams.LeftJoinTables(l, r, joinBoth[string, maybeText]).To(textTopic("left"))
		outer.To(textTopic("outer"))
		joinForeign(l, r).To(textTopic("foreign"))
		streams.LeftJoinForeignKey(l, r, "left-foreign", joinRef, joinBoth[string, maybeText]).To(textTopic("left-foreign"))
		sizes := streams.GroupTableBy(outer, func(_, v string) (string, int, error) { return v[:1], len(v), nil })
		total := streams.AggregateTable(sizes, "sums", func(_ string, n, sum int) (int, error) { return sum + n, nil }, func(_ string, n, sum int) (int, error) { return sum - n, nil })
		streams.MapTableValues(total.Filter(func(_ string, n int) bool { return n != 0 }), func(_ string, n int) (string, error) { return strconv.Itoa(n), nil }).To(textTopic("sums"))
		return b
	}, func(t *testing.T, d *testutil.Driver) {
		for topic, rows := range want {
			require.NotEmpty(t, rows, topic)
			require.Equal(t, rows, must(testutil.Latest(d, textTopic(topic))), topic)
		}
	})
}

func TestStreamJoinAgreesWithAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 2))
	events := joinEvents(random, 300, false)
	var want []string
	for _, e := range events {
		alone := true
		for _, other := range events {
			l, r := e, other
			if e.topic == "r" {
				l, r = other, e
			}
			if l.topic == "l" && r.topic == "r" && l.key == r.key && r.time >= l.time-700 && r.time <= l.time+400 {
				if alone = false; e.topic == "l" {
					want = append(want, e.key+"="+l.value+"+"+r.value)
				}
			}
		}
		if alone {
			want = append(want, e.key+"="+map[string]string{"l": e.value + "+null", "r": "null+" + e.value}[e.topic])
		}
	}
	slices.Sort(want)
	eachJoinSetup(t, random, events, func() *streams.Builder {
		return joinedStreams("outer", streams.JoinWindow{Before: 700 * milli, After: 400 * milli, Grace: 400 * milli})
	}, func(t *testing.T, d *testutil.Driver) {
		require.Equal(t, want, slices.Sorted(slices.Values(pairs(t, testutil.Output(d, textTopic("out"))))))
	})
}

func TestJoinGraceAgreesWithAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 3))
	events := joinEvents(random, 300, true)
	var want []string
	for _, e := range events {
		row := joinEvent{value: "null", time: -1}
		for _, r := range events {
			if r.topic == "r" && r.key == e.key && r.time <= e.time && r.time >= row.time {
				row = r
			}
		}
		if e.topic == "l" && e.value != "null" {
			want = append(want, e.key+"="+e.value+"+"+row.value)
		}
	}
	slices.Sort(want)
	eachJoinSetup(t, random, events, func() *streams.Builder {
		b := streams.NewBuilder()
		table := streams.FromTable(b, textTopic("r"), streams.Versioned(8000*milli))
		streams.LeftJoin(streams.From(b, textTopic("l")), table, "j", joinBoth[string, maybeText], streams.JoinGrace(400*milli)).To(textTopic("out"))
		return b
	}, func(t *testing.T, d *testutil.Driver) {
		require.Equal(t, want, slices.Sorted(slices.Values(pairs(t, testutil.Output(d, textTopic("out"))))))
	})
}
