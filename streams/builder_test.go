package streams_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func TestBuildReportsEveryMistakeWithItsLine(t *testing.T) {
	type point struct{ X, Y int }
	b := streams.NewBuilder()
	in := streams.From(b, textTopic("in"), streams.EventTime(func(_ string, _ int) (time.Time, error) { return time.Time{}, nil }))
	streams.From(b, textTopic("in"), streams.OffsetReset("soon"))
	streams.MapValues(in, func(_, _ string) (point, error) { return point{}, nil }).ToTable("points")
	in.Filter(nil, streams.InMemory())
	in.GroupByKey().Count("twice")
	in.GroupByKey().Count("twice")
	in.ToTable("no spaces")
	in.Repartition("r", streams.Partitions(0))
	in.Merge(streams.From(streams.NewBuilder(), textTopic("elsewhere")))
	_, err := b.Build()
	require.Error(t, err)
	mistakes := []string{
		"the option EventTime was given a func(string, int)", `OffsetReset is "soon"`, `input topic "in" is already used at builder_test.go:`,
		"no serde for streams_test.point: pass streams.DefaultJSON()", "a function is nil", "the option InMemory has no meaning here",
		`store "twice" is already used`, `name "no spaces" is not allowed`, "Partitions is 0", "must all come from one Builder",
	}
	for _, mistake := range mistakes {
		assert.Contains(t, err.Error(), mistake)
	}
	lines := strings.Split(err.Error(), "\n")
	assert.Len(t, lines, len(mistakes))
	for _, line := range lines {
		assert.Regexp(t, `^builder_test\.go:\d+: `, line)
	}
	_, err = streams.NewBuilder().Build()
	require.ErrorContains(t, err, "the topology is empty")
}

func TestSerdesAreInheritedBeforeDefaulted(t *testing.T) {
	marked := func(mark string) serde.Serde[string] {
		return serde.Funcs(func(dst []byte, v string) ([]byte, error) { return append(dst, mark+v...), nil },
			func(data []byte) (string, error) { return strings.TrimPrefix(string(data), mark), nil })
	}
	b := streams.NewBuilder(streams.DefaultSerde(marked("default:")))
	in := streams.From(b, serde.NewTopic("in", serde.String(), marked("source:")))
	in.Repartition("kept")
	streams.SelectKey(in, func(_, v string) string { return v }).Repartition("rekeyed")
	in.Repartition("given", streams.ValueSerde(marked("option:")))
	d := drive(t, b)
	sendPairs(t, d, "k=v")
	for name, want := range map[string]string{"kept": "k=source:v", "rekeyed": "default:v=source:v", "given": "k=option:v"} {
		assert.Equal(t, []string{want}, pairs(t, testutil.Output(d, textTopic("test-"+name+"-repartition"))))
	}
}

func TestARepartitionTakesThePartitionCountOfTheTableItJoins(t *testing.T) {
	b := streams.NewBuilder()
	byValue := streams.SelectKey(streams.From(b, textTopic("in")), func(_, v string) string { return v })
	streams.Join(byValue, streams.FromTable(b, textTopic("names")), "named", func(_, _, name string) (string, error) { return name, nil }).To(textTopic("out"))
	d := drive(t, b, testutil.Partitions(7, "names"))
	for _, id := range strings.Fields("1 2 3 4 5 6 7 8 9") {
		require.NoError(t, testutil.Input(d, textTopic("names")).Send(id, "name"))
		sendPairs(t, d, "k="+id)
	}
	assert.Len(t, pairs(t, testutil.Output(d, textTopic("out"))), 9)
}

func TestMermaidKeepsNamesAsText(t *testing.T) {
	b := streams.NewBuilder()
	streams.From(b, textTopic("in"), streams.Named("\"]<b>\nx")).ToTable("t").To(textTopic("out"))
	assert.Equal(t, `flowchart TD
  subgraph sub0 ["sub-topology 0"]
    n0("From #34;]#60;b#62;#10;x")
    n1("ToTable t")
    n2("ToStream")
    n3("To")
  end
  t0[/"in"/]
  t0 --> n0
  n0 --> n1
  n1 --> n2
  s1[("t")]
  n1 -.- s1
  n2 --> n3
  t2[/"out"/]
  n3 --> t2
`, build(t, b).Mermaid())
}
