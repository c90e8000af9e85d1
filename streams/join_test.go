package streams_test

import (
	"fmt"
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

type maybeText = serde.Optional[string]

func joinBoth[L, R any](_ string, l L, r R) (string, error) { return fmt.Sprintf("%v+%v", l, r), nil }

// joinScript sends records written as "topic:key=value@time", where "null" is a null, and returns
// what reaches the topic out as "key=value@time". The word "restart" restarts the driver.
func joinScript(t testing.TB, d *testutil.Driver, script string) string {
	t.Helper()
	out := testutil.Output(d, textTopic("out"))
	_, err := out.Read()
	require.NoError(t, err)
	for step := range strings.FieldsSeq(script) {
		if step == "restart" {
			require.NoError(t, d.Restart())
			continue
		}
		topic, rest, _ := strings.Cut(step, ":")
		key, rest, _ := strings.Cut(rest, "=")
		value, at, _ := strings.Cut(rest, "@")
		millis, _ := strconv.ParseInt(at, 10, 64)
		r := streams.Record[string, string]{Time: ms(millis), NullKey: key == "null", NullValue: value == "null"}
		if !r.NullKey {
			r.Key = key
		}
		if !r.NullValue {
			r.Value = value
		}
		require.NoError(t, testutil.Input(d, textTopic(topic)).SendRecord(r))
	}
	results, err := out.Read()
	require.NoError(t, err)
	var lines []string
	for _, r := range results {
		lines = append(lines, fmt.Sprintf("%v=%v@%d", maybeText{Value: r.Key, Valid: !r.NullKey}, maybeText{Value: r.Value, Valid: !r.NullValue}, r.Time.UnixMilli()))
	}
	return strings.Join(lines, " ")
}

// joinBytes reads a topic as "key value" in hex.
func joinBytes(t testing.TB, d *testutil.Driver, topic string) (lines []string) {
	t.Helper()
	results, err := testutil.Output(d, textTopic(topic)).Read()
	require.NoError(t, err)
	for _, r := range results {
		lines = append(lines, fmt.Sprintf("%x %x", r.Key, r.Value))
	}
	return lines
}

func joinedStreams(kind string, w streams.JoinWindow, opts ...streams.Option) *streams.Builder {
	b := streams.NewBuilder()
	l, r := streams.From(b, textTopic("l")), streams.From(b, textTopic("r"))
	switch kind {
	case "inner":
		streams.JoinStreams(l, r, "j", w, joinBoth[string, string], opts...).To(textTopic("out"))
	case "left":
		streams.LeftJoinStreams(l, r, "j", w, joinBoth[string, maybeText], opts...).To(textTopic("out"))
	default:
		streams.OuterJoinStreams(l, r, "j", w, joinBoth[maybeText, maybeText], opts...).To(textTopic("out"))
	}
	return b
}

var joinTen = streams.JoinWindow{Before: 10 * time.Millisecond, After: 10 * time.Millisecond}

func TestStreamJoinRules(t *testing.T) {
	for name, c := range map[string]struct {
		kind        string
		window      streams.JoinWindow
		input, want string
	}{
		"edges, by time and then arrival": {
			"inner", streams.JoinWindow{Before: 10 * milli, After: 5 * milli, Grace: time.Second},
			"r:k=c@105 r:k=x@106 r:k=a@90 r:k=y@89 r:k=b@90 r:q=z@100 l:k=L@100", "k=L+a@100 k=L+b@100 k=L+c@105",
		},
		"a window on one side": {"inner", streams.JoinWindow{Before: -2 * milli, After: 5 * milli, Grace: time.Second}, "l:k=L@100 r:k=a@101 r:k=b@102", "k=L+b@102"},
		"retention hides":      {"inner", joinTen, "r:k=a@100 r:q=x@119 l:k=L@100 r:q=x@120 l:k=M@100", "k=L+a@100"},
		"nulls":                {"left", joinTen, "l:null=a@1 r:null=b@1 l:k=null@2 r:k=c@2 l:null=null@3", "null=a+null@1"},
		"a match unparks":      {"left", joinTen, "l:k=a@100 l:q=b@100 r:k=c@110 r:z=x@111", "k=a+c@110 q=b+null@100"},
		"late, so at once":     {"left", streams.JoinWindow{After: 10 * milli, Grace: time.Second}, "r:z=x@1111 l:k=a@100 l:k=b@101", "k=a+null@100"},
		"within grace, so it waits": {
			"left", streams.JoinWindow{Before: 10 * time.Second, After: 10 * time.Second, Grace: 10 * time.Minute},
			"r:z=x@130000 l:k=order@100000 r:k=paid@102000 l:z=y@130000 r:q=x@9000000", "k=order+paid@102000 z=y+x@130000",
		},
		"the window's far edge":    {"inner", streams.JoinWindow{After: time.Minute}, "l:k=a@0 l:j=b@60000 r:k=c@60000", "k=a+c@60000"},
		"a window wholly after":    {"inner", streams.JoinWindow{Before: -10 * milli, After: 20 * milli}, "l:k=a@0 l:j=b@20 r:k=c@20", "k=a+c@20"},
		"no partner once reported": {"left", joinTen, "l:k=a@100 r:z=x@111 r:k=late@105", "k=a+null@100"},
		"sides that wait differently": {
			"outer", streams.JoinWindow{Before: 100 * milli}, "r:a=1@0 l:b=2@1 r:c=3@2 l:d=4@3 l:e=5@101 l:f=6@103",
			"b=2+null@1 a=null+1@0 d=4+null@3 c=null+3@2 e=5+null@101",
		},
		"release order": {"outer", joinTen, "l:b=1@100 l:a=2@100 l:a=3@100 r:c=4@100 r:d=5@99 restart l:z=x@200", "d=null+5@99 c=null+4@100 a=2+null@100 a=3+null@100 b=1+null@100"},
		"either side releases": {
			"left", streams.JoinWindow{Before: 20 * milli}, "l:k=a@100 r:z=x@120 l:null=mark@120 r:z=x@121", "k=a+null@100 null=mark+null@120",
		},
		"a restart keeps the join's time": {"left", joinTen, "r:z=x@200 restart l:k=a@100", "k=a+null@100"},
	} {
		for _, cache := range []int{0, 1 << 20} {
			t.Run(fmt.Sprint(name, "/", cache), func(t *testing.T) {
				d := drive(t, joinedStreams(c.kind, c.window), testutil.Partitions(1), testutil.Settings(config.Map{config.StatestoreCacheMaxBytes: cache}))
				assert.Equal(t, c.want, joinScript(t, d, c.input))
			})
		}
	}
}

func TestStreamJoinKeepsDuplicatesAcrossARestore(t *testing.T) {
	d := drive(t, joinedStreams("inner", joinTen), testutil.StateDir(t.TempDir()))
	assert.Equal(t, "k=a+R@5 k=b+R@5 k=c+R@5 k=d+R@5 k=e+R@5", joinScript(t, d, "l:k=a@5 l:k=b@5 l:k=c@5 l:k=d@5 l:k=e@5 restart r:k=R@5"))
	joinScript(t, d, "l:k=f@5 l:k=g@5")
	assert.Len(t, strings.Fields(joinScript(t, d, "r:k=S@5")), 7)
	assert.Len(t, strings.Fields(joinScript(t, d, "restart r:k=T@5")), 7)
	assert.Equal(t, "6b000000000000000500000007 67", joinBytes(t, d, "test-j-this-join-store-changelog")[6])
}

func TestStreamJoinBytesAndNames(t *testing.T) {
	b := joinedStreams("left", joinTen, streams.Rename("j-outer-other-join-store", "KSTREAM-OUTEROTHER-0000000005-store"),
		streams.ChangelogConfig(map[string]string{"cleanup.policy": "compact"}))
	d := drive(t, b)
	joinScript(t, d, "l:k=a@1000 l:k=b@1000 r:k=null@1000 r:k=c@1000")
	assert.Equal(t, []string{"6b00000000000003e800000001 61", "6b00000000000003e800000002 62"}, joinBytes(t, d, "test-j-this-join-store-changelog"))
	assert.Equal(t, []string{"6b00000000000003e800000001 ", "6b00000000000003e800000002 63"}, joinBytes(t, d, "test-KSTREAM-OUTEROTHER-0000000005-store-changelog"))
	assert.Equal(t, []string{
		"00000000000003e8016b 0100000001000000020161", "00000000000003e8016b 0100000002000000020161000000020162", "00000000000003e8016b ",
	}, joinBytes(t, d, "test-j-left-shared-join-store-changelog"))
	spec, _ := bridge.Graph(build(t, b)).Store("j-this-join-store")
	assert.Equal(t, []any{int64(20), "delete"}, []any{spec.Retention, spec.TopicConfig["cleanup.policy"]})
}

func TestStreamJoinRepartitionsAndCloses(t *testing.T) {
	b := streams.NewBuilder()
	byValue := func(topic string) streams.Stream[string, string] {
		return streams.SelectKey(streams.From(b, textTopic(topic)), func(_, v string) string { return v[:1] })
	}
	streams.LeftJoinStreams(byValue("l"), byValue("r"), "j", joinTen, joinBoth[string, maybeText], streams.Rename("j-right-repartition", "old")).To(textTopic("out"))
	d := drive(t, b)
	assert.Equal(t, "x=x1+x2@2", joinScript(t, d, "l:a=x1@1 r:b=x2@2 l:c=y1@3"))
	assert.Len(t, joinBytes(t, d, "test-j-left-repartition"), 2)
	assert.Len(t, joinBytes(t, d, "test-old-repartition"), 1)
	require.NoError(t, d.CloseWindows())
	assert.Equal(t, []string{"x=x1+x2", "y=y1+null"}, pairs(t, testutil.Output(d, textTopic("out"))))
}

func joinedWithGrace(opts ...streams.Option) *streams.Builder {
	b := streams.NewBuilder()
	table := streams.FromTable(b, textTopic("r"), streams.Versioned(100*milli))
	streams.LeftJoin(streams.From(b, textTopic("l")), table, "j", joinBoth[string, maybeText], opts...).To(textTopic("out"))
	return b
}

func TestJoinReadsAVersionedTableAsOfTheRecord(t *testing.T) {
	d := drive(t, joinedWithGrace(), testutil.Partitions(1))
	assert.Equal(t, "k=a+null@9 k=b+1@19 k=c+2@20 k=d+null@30 k=e+3@40",
		joinScript(t, d, "r:k=3@40 r:k=1@10 r:k=null@30 r:k=2@20 restart l:k=a@9 l:k=b@19 l:k=c@20 l:k=d@30 l:k=e@40"))
	assert.Equal(t, "k=f+null@20 k=g+3@41 k=h+3@300", joinScript(t, d, "r:q=x@200 r:k=old@99 l:k=f@20 l:k=g@41 l:k=h@300"))
	assert.EqualValues(t, 1, d.Dropped()["late"])
}

func TestJoinGrace(t *testing.T) {
	d := drive(t, joinedWithGrace(streams.JoinGrace(10*milli)), testutil.Partitions(1))
	assert.Equal(t, "null=n+null@1000", joinScript(t, d, "l:k=a@1000 l:null=n@1000 l:k=b@995 r:k=R@1000 restart l:k=c@1000"))
	assert.Equal(t, "0000000000000003e86b00000001 00000000000003e80000000000000000000000016c0000000000000000ffffffffffffffff00000001610000000000000000",
		joinBytes(t, d, "test-j-Buffer-changelog")[0])
	assert.Equal(t, "k=b+null@995 k=a+R@1000 k=c+R@1000 k=e+null@999", joinScript(t, d, "l:k=d@1010 restart l:k=e@999"))

	header := []serde.Header{{Key: "h", Value: []byte("own")}}
	require.NoError(t, testutil.Input(d, textTopic("l")).SendRecord(streams.Record[string, string]{Key: "k", Value: "f", Time: ms(1011), Headers: header}))
	require.NoError(t, d.CloseWindows())
	results := must(testutil.Output(d, textTopic("out")).Read())
	assert.Equal(t, header, results[len(results)-1].Headers)
	assert.Empty(t, results[len(results)-2].Headers)
}

func TestJoinMistakes(t *testing.T) {
	unversioned := streams.NewBuilder()
	streams.Join(streams.From(unversioned, textTopic("l")), streams.FromTable(unversioned, textTopic("r")), "j", joinBoth[string, string], streams.JoinGrace(0))
	forked := streams.NewBuilder()
	table := streams.FromTable(forked, textTopic("l"))
	streams.Changes(streams.JoinTables(table, table.Filter(func(_, _ string) bool { return true }), joinBoth[string, string]))
	for want, b := range map[string]*streams.Builder{
		"no records could meet":                 joinedStreams("inner", streams.JoinWindow{}),
		"from -2s before to 1s after":           joinedStreams("inner", streams.JoinWindow{Before: -2 * time.Second, After: time.Second}),
		"Grace is -1s":                          joinedStreams("inner", streams.JoinWindow{After: time.Second, Grace: -time.Second}),
		"whole milliseconds":                    joinedStreams("inner", streams.JoinWindow{After: 1500 * time.Microsecond}),
		"Rename(j-that-store) has no meaning":   joinedStreams("inner", joinTen, streams.Rename("j-that-store", "x")),
		"longer than the table's history":       joinedWithGrace(streams.JoinGrace(time.Second)),
		"needs a table with the option Version": unversioned,
		"call Materialize after that join":      forked,
	} {
		_, err := b.Build()
		assert.ErrorContains(t, err, want)
	}
	_, err := testutil.NewDriver(build(t, joinedStreams("inner", joinTen)), testutil.Partitions(2, "l"))
	assert.ErrorContains(t, err, "partition counts must match")
}

func TestVersionedStore(t *testing.T) {
	d, run := storeRunner(t, streams.NewVersionedStore("s", serde.String(), serde.String(), 100*milli))
	run(func(s *streams.State[string, string]) {
		assert.True(t, must(s.PutAt("k", "b", ms(200))))
		assert.True(t, must(s.PutAt("k", "a", ms(100))))
		assert.False(t, must(s.PutAt("k", "late", ms(99))))
		assert.True(t, must(s.DeleteAt("k", ms(150))))
		_, err := s.PutAt("k", "x", ms(-1))
		assert.ErrorContains(t, err, "before 1970")
	})
	require.NoError(t, d.Restart())
	run(func(s *streams.State[string, string]) {
		for at, want := range map[int64]string{99: "", 100: "a", 149: "a", 150: "", 200: "b"} {
			version, found, err := s.GetAsOf("k", ms(at))
			require.NoError(t, err)
			assert.Equal(t, []any{want, want != ""}, []any{version.Value, found}, at)
		}
	})
	_, run = storeRunner(t, streams.NewStore("s", serde.String(), serde.String()))
	run(func(s *streams.State[string, string]) {
		_, _, err := s.GetAsOf("k", ms(1))
		assert.ErrorContains(t, err, "NewVersionedStore")
	})
}

// The look at 11 stops at the second a, so the record at 16 finds the records at 5 due, as in Java.
func TestOuterJoinReleasesRecordsThatShareAKeyAndTime(t *testing.T) {
	b := streams.NewBuilder()
	streams.OuterJoinStreams(streams.From(b, textTopic("l")), streams.From(b, textTopic("r")), "j", streams.JoinWindow{Before: 10 * milli, After: 10 * milli},
		func(_ string, l, r serde.Optional[string]) (string, error) { return l.Value + r.Value, nil }).To(textTopic("out"))
	d := drive(t, b, testutil.Partitions(1))
	for _, r := range [][2]string{{"l", "z=1@0"}, {"r", "x=2@5"}, {"l", "a=3@5"}, {"l", "a=4@5"}, {"l", "b=5@9"}, {"r", "q=6@11"}, {"r", "q=7@16"}} {
		sendTimed(t, d, r[0], r[1])
	}
	assert.Equal(t, []string{"z=1", "x=2", "a=3", "a=4"}, pairs(t, testutil.Output(d, textTopic("out"))))
}
