package streams_test

import (
	"encoding/hex"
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

const milli = time.Millisecond

type windowKey = streams.Windowed[string]

var windowsUncached = testutil.Settings(config.Map{"statestore.cache.max.bytes": 0})

func windowsOf(b *streams.Builder, w streams.Windows) streams.Grouped[windowKey, string] {
	return streams.WindowBy(streams.From(b, textTopic("in")).GroupByKey(), w)
}

func windowTopic[V any](name string, w streams.Windows, value serde.Serde[V]) serde.Topic[windowKey, V] {
	return serde.NewTopic(name, streams.WindowedSerde(serde.String(), w), value)
}

// sendTimed sends records written as key@time or key=value@time, separated by spaces.
func sendTimed(t testing.TB, d *testutil.Driver, topic, records string) {
	t.Helper()
	for _, text := range strings.Fields(records) {
		pair, at, _ := strings.Cut(text, "@")
		key, value, _ := strings.Cut(pair, "=")
		var n int64
		_, err := fmt.Sscan(at, &n)
		require.NoError(t, err)
		r := streams.Record[string, string]{Key: key, Value: value, Time: ms(n)}
		if value == "null" {
			r.Value, r.NullValue = "", true
		}
		require.NoError(t, testutil.Input(d, textTopic(topic)).SendRecord(r))
	}
}

func windowText(k windowKey) string {
	return fmt.Sprintf("%s[%d,%d]", k.Key, k.Start.UnixMilli(), k.End.UnixMilli())
}

// windowLines reads new records as key[start,end]=value@time, separated by spaces.
func windowLines[V any](t testing.TB, out *testutil.OutputTopic[windowKey, V]) string {
	t.Helper()
	results, err := out.Read()
	require.NoError(t, err)
	var lines []string
	for _, r := range results {
		lines = append(lines, fmt.Sprintf("%s=%v@%d", windowText(r.Key), serde.Optional[V]{Value: r.Value, Valid: !r.NullValue}, r.Time.UnixMilli()))
	}
	return strings.Join(lines, " ")
}

// hexRecords reads a topic as "key value @time".
func hexRecords(t testing.TB, d *testutil.Driver, topic string) (lines []string) {
	t.Helper()
	results, err := testutil.Output(d, serde.NewTopic(topic, serde.Bytes(), serde.Bytes())).Read()
	require.NoError(t, err)
	for _, r := range results {
		lines = append(lines, fmt.Sprintf("%s %s @%d", hex.EncodeToString(r.Key), hex.EncodeToString(r.Value), r.Time.UnixMilli()))
	}
	return lines
}

func TestWindowUpdates(t *testing.T) {
	for name, c := range map[string]struct {
		windows  streams.Windows
		in, want string
		late     int64
	}{
		"tumbling ends are exclusive": {streams.Tumbling(10*milli, 0), "k@0 k@9 k@10 k@9", "k[0,10]=1@0 k[0,10]=2@9 k[10,20]=1@10", 1},
		"grace":                       {streams.Tumbling(10*milli, 5*milli), "k@5 q@14 k@3 q@15 k@3", "k[0,10]=1@5 q[10,20]=1@14 k[0,10]=2@5 q[10,20]=2@15", 1},
		"hopping closes one by one":   {streams.Hopping(10*milli, 5*milli, 0), "k@3 k@11 k@7", "k[0,10]=1@3 k[5,15]=1@11 k[10,20]=1@11 k[5,15]=2@11", 0},
		"nulls are counted":           {streams.Tumbling(10*milli, 0), "k=null@1", "k[0,10]=1@1", 0},
		"sliding": {streams.Sliding(10*milli, 50*milli), "k@100 k@105 k@103 k=null@104",
			"k[90,100]=1@100 k[101,111]=1@105 k[95,105]=2@105 k[101,111]=2@105 k[95,105]=3@105 k[93,103]=2@103 k[104,114]=1@105", 0},
		"sliding near time 0": {streams.Sliding(10*milli, 50*milli), "k@5 k@3 k@7",
			"k[0,10]=1@5 k[4,14]=1@5 k[0,10]=2@5 k[4,14]=2@7 k[6,16]=1@7 k[0,10]=3@7", 0},
		"sliding on the edge of retention": {streams.Sliding(10*milli, 0), "k@100 q@109 q@110 k@110", // Java's last count is 1.
			"k[90,100]=1@100 q[99,109]=1@109 q[110,120]=1@110 q[100,110]=2@110 k[101,111]=1@110 k[100,110]=2@110", 0},
		"sessions merge": {streams.Sessions(10*milli, 50*milli), "k@100 k@100 k@120 k@110 k@105",
			"k[100,100]=1@100 k[100,100]=2@100 k[120,120]=1@120 k[100,100]=null@100 k[120,120]=null@120 k[100,120]=4@120 k[100,120]=null@120 k[100,120]=5@120", 0},
		"a session at the gap's edge": {streams.Sessions(10*milli, 0), "k@100 q@110 k@110 q@99", "k[100,100]=1@100 q[110,110]=1@110 k[100,100]=null@100 k[100,110]=2@110", 1},
	} {
		t.Run(name, func(t *testing.T) {
			b, out := streams.NewBuilder(), windowTopic("out", c.windows, serde.Int64())
			windowsOf(b, c.windows).Count("n").To(out)
			d := drive(t, b, testutil.Partitions(1), windowsUncached)
			sendTimed(t, d, "in", c.in)
			assert.Equal(t, c.want, windowLines(t, testutil.Output(d, out)))
			assert.Equal(t, c.late, d.Dropped()["late"])
		})
	}
}

func TestWindowBytesAreJavas(t *testing.T) {
	b := streams.NewBuilder()
	grouped := streams.GroupBy(streams.From(b, textTopic("in")), func(k, _ string) string { return k })
	second, sessions := streams.Tumbling(time.Second, 0), streams.Sessions(time.Second, 0)
	streams.WindowBy(grouped, second).Count("w").To(windowTopic("w", second, serde.Int64()))
	streams.WindowBy(grouped, sessions).Count("s").To(windowTopic("s", sessions, serde.Int64()))
	d := drive(t, b, windowsUncached)
	sendTimed(t, d, "in", "k=a@1500 k=a@1000")

	assert.Equal(t, "6b 61 @1500", hexRecords(t, d, "test-w-repartition")[0])
	assert.Equal(t, "6b00000000000003e8 0000000000000002 @1500", hexRecords(t, d, "w")[1])
	assert.Equal(t, "6b00000000000003e800000000 0000000000000002 @1500", hexRecords(t, d, "test-w-changelog")[1])
	assert.Equal(t, "6b00000000000005dc00000000000003e8 0000000000000002 @1500", hexRecords(t, d, "s")[2])
	assert.Equal(t, []string{"6b00000000000005dc00000000000005dc  @1000", "6b00000000000005dc00000000000003e8 0000000000000002 @1000"},
		hexRecords(t, d, "test-s-changelog")[1:])
}

// Java loses or repeats a result in most of these.
func TestFinalResultsComeExactlyOnce(t *testing.T) {
	for name, c := range map[string]struct {
		windows  streams.Windows
		in, want string
	}{
		"time jumps":         {streams.Tumbling(10*milli, 0), "k@1 k@19 k@30 k@900000", "k[0,10]=1@1 k[10,20]=1@19 k[30,40]=1@30"},
		"by start, then key": {streams.Hopping(10*milli, 5*milli, 0), "b@6 a@7 z@50", "a[0,10]=1@7 b[0,10]=1@6 a[5,15]=1@7 b[5,15]=1@6"},
		"sessions by end": {streams.Sessions(10*time.Second, 0), "A@100000 B@105000 A@108000 C@200000",
			"B[105000,105000]=1@105000 A[100000,108000]=2@108000"},
		"a session's last instant": {streams.Sessions(10*milli, 0), "k@100 q@110 k@100 q@111", "k[100,100]=2@100"},
		"a sliding window's last":  {streams.Sliding(10*milli, 0), "k@100 k@100 q@101", "k[90,100]=2@100"},
		"closed windows stay so":   {streams.Tumbling(10*milli, 0), "k@1 q@10 k@2 q@20", "k[0,10]=1@1 q[10,20]=1@10"},
	} {
		for mode, opt := range map[string]testutil.Option{"uncached": windowsUncached, "one commit": testutil.ManualCommit(), "restarts": {}} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				b := streams.NewBuilder()
				final, held := windowTopic("final", c.windows, serde.Int64()), windowTopic("held", c.windows, serde.Int64())
				counts := windowsOf(b, c.windows).Count("n")
				streams.Final(counts).To(final)
				counts.SuppressUntilClosed("buffer").To(held)
				d := drive(t, b, testutil.Partitions(1), opt)
				for _, r := range strings.Fields(c.in) {
					if sendTimed(t, d, "in", r); mode == "restarts" {
						require.NoError(t, d.Restart())
					}
				}
				require.NoError(t, d.Commit())
				assert.Equal(t, c.want, windowLines(t, testutil.Output(d, final)))
				assert.Equal(t, c.want, windowLines(t, testutil.Output(d, held)))
			})
		}
	}
}

func TestWindowHeaders(t *testing.T) {
	w := streams.Sessions(10*milli, 0)
	b := streams.NewBuilder()
	counts := windowsOf(b, w).Count("n")
	counts.To(windowTopic("updates", w, serde.Int64()))
	streams.Final(counts).To(windowTopic("final", w, serde.Int64()))
	d := drive(t, b, testutil.Partitions(1), windowsUncached)
	closing := []serde.Header{{Key: "closing"}}
	in := testutil.Input(d, textTopic("in"))
	require.NoError(t, in.SendRecord(streams.Record[string, string]{Key: "k", Time: ms(1), Headers: []serde.Header{{Key: "first"}}}))
	require.NoError(t, in.SendRecord(streams.Record[string, string]{Key: "k", Time: ms(50), Headers: closing}))
	assert.Empty(t, must(testutil.Output(d, windowTopic("updates", w, serde.Int64())).Read())[0].Headers)
	assert.Empty(t, must(testutil.Output(d, windowTopic("final", w, serde.Int64())).Read())[0].Headers, "never another record's")
}

func TestSessionThatExpiresInTheCacheIsStillRetracted(t *testing.T) {
	w := streams.Sessions(10*milli, 0)
	b, out := streams.NewBuilder(), windowTopic("out", w, serde.Int64())
	windowsOf(b, w).Count("n").To(out)
	d := drive(t, b, testutil.Partitions(1), testutil.ManualCommit())
	sendTimed(t, d, "in", "k@100")
	require.NoError(t, d.Commit())
	sendTimed(t, d, "in", "k@105 k@106 q@900000")
	require.NoError(t, d.Commit())
	assert.Equal(t, "k[100,100]=1@100 k[100,100]=null@100 k[100,106]=3@106 q[900000,900000]=1@900000", windowLines(t, testutil.Output(d, out)))
}

func TestLateRecordsAreRouted(t *testing.T) {
	b := streams.NewBuilder()
	windowed := windowsOf(b, streams.Hopping(10*milli, 5*milli, 0))
	windowed.Count("n")
	streams.Late(windowed).To(serde.Topic[string, string]{Name: "late"})
	d := drive(t, b, testutil.Partitions(1))
	sendTimed(t, d, "in", "k=first@12 k=partly@7 k=late@4")
	assert.Equal(t, []string{"k=late"}, pairs(t, testutil.Output(d, textTopic("late"))))
	assert.Equal(t, int64(1), d.Dropped()["late"])
}

func TestWindowsShareNoMutableValue(t *testing.T) {
	tallies := serde.NewTopic("in", serde.String(), serde.JSON[map[string]int]())
	w := streams.Hopping(10*milli, 5*milli, 0)
	b := streams.NewBuilder()
	grouped := streams.From(b, tallies).GroupByKey()
	plain := grouped.Reduce("plain", func(_ string, sum, next map[string]int) (map[string]int, error) {
		sum["n"] += next["n"]
		return sum, nil
	})
	out := windowTopic("out", w, tallies.Value)
	streams.WindowBy(grouped, w).Reduce("hops", func(_ windowKey, sum, next map[string]int) (map[string]int, error) {
		sum["n"] += next["n"]
		return sum, nil
	}).To(out)
	d := drive(t, b, testutil.ManualCommit())
	for range 3 {
		require.NoError(t, testutil.Input(d, tallies).SendAt("k", map[string]int{"n": 1}, ms(7)))
	}
	assert.Equal(t, map[string]int{"n": 3}, must(testutil.Entries(d, plain.Store()))[0].Value)
	assert.Equal(t, "k[0,10]=map[n:3]@7 k[5,15]=map[n:3]@7", windowLines(t, testutil.Output(d, out)))
}

func TestSkippedRecordLeavesSessionsWhole(t *testing.T) {
	for _, opt := range []testutil.Option{windowsUncached, testutil.ManualCommit()} {
		b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[[]string]()))
		table := streams.Aggregate(windowsOf(b, streams.Sessions(10*milli, time.Second)), "s", func(_ windowKey, v string, all []string) ([]string, error) {
			if v == "bad" {
				all[0] = "spoilt"
				return all, errors.New("no")
			}
			return append(all, v), nil
		}, streams.MergeSessions(func(_ windowKey, a, b []string) ([]string, error) {
			if a == nil {
				return b, nil
			}
			return append(a, b...), nil
		}))
		d := drive(t, b, opt, testutil.Settings(config.Map{"errors.processing.policy": "skip"}))
		sendTimed(t, d, "in", "k=a@100 k=b@120 k=bad@110 k=c@110")
		entries := must(testutil.Entries(d, table.Store()))
		require.Len(t, entries, 1)
		assert.Equal(t, []string{"a", "b", "c"}, entries[0].Value)
	}
}

func TestWindowMistakesAreBuildErrors(t *testing.T) {
	second := streams.Tumbling(time.Second, 0)
	count := func(w streams.Windows, opts ...streams.Option) func(*streams.Builder) {
		return func(b *streams.Builder) { windowsOf(b, w).Count("n", opts...) }
	}
	table := func(b *streams.Builder) streams.Table[string, string] { return streams.FromTable(b, textTopic("t")) }
	keep := func(_ windowKey, _, all string) (string, error) { return all, nil }
	for want, mistake := range map[string]func(*streams.Builder){
		"the window size is 0s":               count(streams.Tumbling(0, 0)),
		"the advance is 0s":                   count(streams.Hopping(time.Second, 0, 0)),
		"above the window size":               count(streams.Hopping(time.Second, time.Minute, 0)),
		"put a record in 10001":               count(streams.Hopping(10001*milli, milli, 0)),
		"the grace period is -1s":             count(streams.Sliding(time.Second, -time.Second)),
		"the gap is 1.5ms, but must be whole": count(streams.Sessions(1500*time.Microsecond, 0)),
		"the Windows are empty":               count(streams.Windows{}),
		"Retention is 1s, but must be at":     count(streams.Sliding(time.Second, 0), streams.Retention(time.Second)),
		"do not depend on the records":        count(streams.Sessions(milli, 0), streams.Combine()),
		"has windows already":                 func(b *streams.Builder) { streams.WindowBy(windowsOf(b, second), second).Count("n") },
		"need the option MergeSessions":       func(b *streams.Builder) { streams.Aggregate(windowsOf(b, streams.Sessions(milli, 0)), "n", keep) },
		"after that has been aggregated":      func(b *streams.Builder) { streams.Late(windowsOf(b, second)) },
		"that a windowed aggregate returned":  func(b *streams.Builder) { streams.Final(streams.FromTable(b, windowTopic("t", second, serde.Int64()))) },
		"use Suppress for others":             func(b *streams.Builder) { table(b).SuppressUntilClosed("s") },
		"the wait is -1s":                     func(b *streams.Builder) { table(b).Suppress("s", -time.Second) },
		"BufferRecords is 0":                  func(b *streams.Builder) { table(b).Suppress("s", 0, streams.BufferRecords(0)) },
		"EmitEarly needs":                     func(b *streams.Builder) { table(b).Suppress("s", 0, streams.EmitEarly()) },
		"other windows than the first": func(b *streams.Builder) {
			other := streams.WindowBy(streams.From(b, textTopic("other")).GroupByKey(), streams.Tumbling(time.Minute, 0))
			streams.Cogroup(windowsOf(b, second), keep).With(streams.Cogroup(other, keep)).Aggregate("n")
		},
		"the retention is 1s": func(b *streams.Builder) {
			store := streams.NewWindowStore("w", serde.String(), serde.String(), time.Minute, time.Second)
			streams.Process(streams.From(b, textTopic("in")), "p", func(*streams.Task, func(streams.Record[string, string])) (streams.Processor[string, string], error) {
				return nil, errors.ErrUnsupported
			}, streams.UseStore(store))
		},
	} {
		b := streams.NewBuilder()
		mistake(b)
		_, err := b.Build()
		assert.ErrorContains(t, err, want)
	}
}

// The window after a's first record is still open at 22, though that record's own has expired.
func TestSlidingOpensAWindowAfterAnExpiredOne(t *testing.T) {
	windows := streams.Sliding(3*milli, 0)
	out := serde.NewTopic("out", streams.WindowedSerde(serde.String(), windows), serde.Int64())
	b := streams.NewBuilder()
	streams.WindowBy(streams.From(b, textTopic("i")).GroupByKey(), windows).Count("n").To(out)
	d := drive(t, b, testutil.Partitions(1))
	for _, r := range []string{"a=1@18", "b=2@21", "b=3@22", "a=4@19"} {
		sendTimed(t, d, "i", r)
	}
	counts := must(testutil.Latest(d, out))
	assert.Equal(t, int64(1), counts[streams.Windowed[string]{Key: "a", Start: ms(19).UTC(), End: ms(22).UTC()}])
}
