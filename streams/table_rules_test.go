package streams_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

type joinTable = streams.Table[string, string]

// joinTables runs a function of the tables l and r, with no cache.
func joinTables(t *testing.T, f func(l, r joinTable) joinTable, opts ...streams.Option) *testutil.Driver {
	b := streams.NewBuilder()
	f(streams.FromTable(b, textTopic("l"), opts...), streams.FromTable(b, textTopic("r"), opts...)).To(textTopic("out"))
	return drive(t, b, testutil.Settings(config.Map{config.StatestoreCacheMaxBytes: 0}))
}

// joinRef reads a row's foreign key from its first letter, where "-" is none.
func joinRef(_, v string) (string, bool) { return v[:1], v[0] != '-' }

func joinGroups(l, _ joinTable) joinTable {
	grouped := streams.GroupTableBy(l, func(_, v string) (string, string, error) { return v[:1], v[1:], nil })
	return grouped.Reduce("g", func(_, all, v string) (string, error) { return all + "+" + v, nil }, func(_, all, v string) (string, error) { return all + "-" + v, nil })
}

func joinForeign(l, r joinTable) joinTable {
	return streams.JoinForeignKey(l, r, "j", joinRef, joinBoth[string, string])
}

func TestTableRules(t *testing.T) {
	lower := func(l, _ joinTable) joinTable { return l.Filter(func(_, v string) bool { return v >= "a" }) }
	inner := func(l, r joinTable) joinTable { return streams.JoinTables(l, r, joinBoth[string, string]) }
	versioned := []streams.Option{streams.Versioned(100 * milli)}
	const both = "l:k=null@1 r:k=null@1 l:k=a@5 r:k=R@3 l:k=null@6 r:k=null@7"
	for name, c := range map[string]struct {
		f           func(l, r joinTable) joinTable
		opts        []streams.Option
		input, want string
	}{
		"filter":           {lower, nil, "l:k=A@1 l:k=a@2 l:k=B@3 l:k=C@4 l:k=null@5", "k=a@2 k=null@3"},
		"versioned filter": {lower, versioned, "l:k=A@1 l:k=B@2", "k=null@1 k=null@2"},
		"map, then filter, then store": {func(l, r joinTable) joinTable {
			return lower(streams.MapTableValues(l, func(_, v string) (string, error) { return v[1:], nil }), r).Materialize("m")
		}, nil, "l:k=xA@1 l:k=Xa@2 l:k=null@3", "k=a@2 k=null@3"},
		"inner": {inner, nil, both, "k=a+R@5 k=null@6"},
		"left":  {func(l, r joinTable) joinTable { return streams.LeftJoinTables(l, r, joinBoth[string, maybeText]) }, nil, both, "k=a+null@5 k=a+R@5 k=null@6"},
		"outer": {
			func(l, r joinTable) joinTable { return streams.OuterJoinTables(l, r, joinBoth[maybeText, maybeText]) },
			nil, both, "k=a+null@5 k=a+R@5 k=null+R@6 k=null@7",
		},
		"a join ignores older versions": {inner, versioned, "r:k=R@1 l:k=a@5 l:k=old@4 r:k=S@2", "k=a+R@5 k=a+S@5"},
		"a filter after a self-join still deletes": {func(l, _ joinTable) joinTable {
			return inner(l, l).Filter(func(_, v string) bool { return v == "a+a" }).Materialize("m")
		}, nil, "l:k=a@1 l:k=b@2", "k=a+a@1 k=a+a@1 k=null@2 k=null@2"},
		"regroup":                        {joinGroups, nil, "l:k=ga@5 l:k=gb@3 l:k=hc@6 l:k=null@7", "g=a@5 g=a-a+b@5 g=a-a+b-b@6 h=c@6 h=c-c@7"},
		"regroup ignores older versions": {joinGroups, versioned, "l:k=ga@5 l:k=gb@3", "g=a@5"},
		"foreign key null, set, null":    {joinForeign, nil, "r:c=R@1 l:o=-@2 l:o=c1@3 l:o=-@4", "o=c1+R@3 o=null@4"},
		"foreign key changes":            {joinForeign, nil, "l:o=c1@9 r:c=R@1 l:o=d1@3 r:c=S@4 r:d=T@5 r:d=null@6", "o=c1+R@1 o=null@3 o=d1+T@5 o=null@6"},
		"an empty right value":           {joinForeign, nil, "r:c=@1 l:o=c1@2", "o=c1+@2"},
		"left foreign key": {
			func(l, r joinTable) joinTable {
				return streams.LeftJoinForeignKey(l, r, "j", joinRef, joinBoth[string, maybeText])
			},
			nil, "l:o=null@1 l:o=-@1 l:o=c1@2 r:c=R@3 r:c=null@4 l:o=null@5 r:c=S@6", "o=-+null@1 o=c1+null@2 o=c1+R@3 o=c1+null@4 o=null@5",
		},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, joinScript(t, joinTables(t, c.f, c.opts...), c.input)) })
	}
}

func TestRegroupAndForeignKeyBytes(t *testing.T) {
	d := joinTables(t, joinGroups)
	joinScript(t, d, "l:k=ga l:k=gb l:k=null")
	assert.Equal(t, []string{"67 6101", "67 02626102", "67 6200"}, joinBytes(t, d, "test-g-repartition"))

	b := streams.NewBuilder()
	joinForeign(streams.FromTable(b, textTopic("l")), streams.FromTable(b, textTopic("r"))).To(textTopic("out"))
	d = drive(t, b, testutil.Partitions(1))
	joinScript(t, d, "r:a=R l:k=a l:k=null")
	const hash = "3361634e7e0f5188e9c7dda24eae326b"
	assert.Equal(t, []string{"61 0103" + hash + "6b00000000", "61 81016b00000000"}, joinBytes(t, d, "test-j-subscription-registration-topic"))
	assert.Equal(t, []string{"00000001616b 0103" + hash + "6b00000000", "00000001616b "}, joinBytes(t, d, "test-j-subscription-store-changelog"))
	assert.Equal(t, []string{"6b 00" + hash + "52", "6b 80"}, joinBytes(t, d, "test-j-subscription-response-topic"))
}

func TestForeignKeyRowsOffTheDefaultPartition(t *testing.T) {
	for p := range int32(3) {
		b := streams.NewBuilder()
		streams.JoinForeignKey(streams.FromTable(b, textTopic("l")), streams.FromTable(b, textTopic("r")), "j", joinRef, joinBoth[string, string],
			streams.PartitionBy(func(string, int32) int32 { return 4 })).To(textTopic("out"))
		d := drive(t, b, testutil.Partitions(5, "r"))
		require.NoError(t, testutil.Input(d, textTopic("l")).Partition(p).Send("o", "c1"))
		require.NoError(t, testutil.Input(d, textTopic("r")).Partition(4).Send("c", "R"))
		assert.Equal(t, []string{"o=c1+R"}, pairs(t, testutil.Output(d, textTopic("out"))))
	}
}

// A row that changes twice before its first response is back must not keep its old result.
func TestForeignKeyDeleteSurvivesAQuickSecondChange(t *testing.T) {
	for _, burst := range []string{"d1,d2", "-1,-2", "null,d1"} {
		b := streams.NewBuilder()
		rows := streams.FlatMapValues(streams.From(b, textTopic("l")), func(_, all string, emit func(maybeText)) error {
			for v := range strings.SplitSeq(all, ",") {
				emit(maybeText{Value: v, Valid: v != "null"})
			}
			return nil
		})
		left := streams.MapTableValues(rows.ToTable("rows", streams.WithoutCache()), func(_ string, v maybeText) (string, error) { return v.Value, nil })
		joinForeign(left, streams.FromTable(b, textTopic("r"))).To(textTopic("out"))
		assert.Equal(t, "o=c1+R@0 o=null@0", joinScript(t, drive(t, b), "r:c=R l:o=c1 l:o="+burst), burst)
	}
}

func TestForeignKeyRefusesASerdeThatVaries(t *testing.T) {
	var calls byte
	varying := serde.Funcs(func(dst []byte, v string) ([]byte, error) { calls++; return append(append(dst, v...), calls), nil },
		func(data []byte) (string, error) { return string(data), nil })
	b := streams.NewBuilder()
	joinForeign(streams.FromTable(b, serde.NewTopic("l", serde.String(), varying)), streams.FromTable(b, textTopic("r")))
	assert.ErrorContains(t, testutil.Input(drive(t, b), textTopic("l")).Send("o", "c1"), "two encodings of one value")
}

func TestARowThatCannotBeMappedIsDeleted(t *testing.T) {
	b := streams.NewBuilder()
	tails := streams.MapTableValues(streams.FromTable(b, textTopic("l")), func(_, v string) (string, error) { return v[2:], nil })
	tails.Filter(func(_, _ string) bool { return true }).To(textTopic("out"))
	d := drive(t, b, testutil.Settings(config.Map{"errors.processing.policy": "skip"}))
	assert.Equal(t, "k=a@1 k=null@2 k=b@3", joinScript(t, d, "l:k=..a@1 l:k=.@2 l:k=..b@3"))
}
