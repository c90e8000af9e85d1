package operator_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func TestEachHeldRecordThatFailsIsDeadLetteredItself(t *testing.T) {
	topic := func(name string) serde.Topic[string, string] {
		return serde.NewTopic(name, serde.String(), serde.String())
	}
	refused := errors.New("refused")
	refuse := func(_, _ string, _ serde.Optional[string]) (string, error) { return "", refused }
	for name, hold := range map[string]func(*streams.Builder, streams.Stream[string, string]){
		"JoinGrace": func(b *streams.Builder, in streams.Stream[string, string]) {
			streams.LeftJoin(in, streams.FromTable(b, topic("r"), streams.Versioned(time.Hour)), "j", refuse, streams.JoinGrace(time.Second))
		},
		"a left join": func(b *streams.Builder, in streams.Stream[string, string]) {
			streams.LeftJoinStreams(in, streams.From(b, topic("r")), "j", streams.JoinWindow{After: time.Second}, refuse)
		},
		"Suppress": func(_ *streams.Builder, in streams.Stream[string, string]) {
			in.ToTable("t").Suppress("s", time.Second).ToStream().ForEach(func(_, _ string) error { return refused })
		},
		"Final": func(_ *streams.Builder, in streams.Stream[string, string]) {
			last := streams.WindowBy(in.GroupByKey(), streams.Tumbling(time.Second, 0)).
				Reduce("w", func(_ streams.Windowed[string], _, v string) (string, error) { return v, nil })
			streams.Final(last).ForEach(func(streams.Windowed[string], string) error { return refused })
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := streams.NewBuilder()
			hold(b, streams.From(b, topic("in")))
			topology, err := b.Build()
			require.NoError(t, err)
			d, err := testutil.NewDriver(topology, testutil.Partitions(1), testutil.Settings(config.Map{config.ErrorsDeadLetterQueueTopicName: "dead"}))
			require.NoError(t, err)
			defer func() { require.NoError(t, d.Close()) }()
			in := testutil.Input(d, topic("in"))
			for _, v := range []string{"a", "b", "c"} {
				require.NoError(t, in.SendAt(v, v, time.UnixMilli(1)))
			}
			require.NoError(t, in.SendAt("k", "releases them", time.UnixMilli(10_000)))

			letters, err := testutil.Output(d, topic("dead")).Read()
			require.NoError(t, err)
			var values []string
			for _, letter := range letters {
				values = append(values, letter.Value)
			}
			assert.Equal(t, []string{"a", "b", "c"}, values)
			assert.Equal(t, map[string]int64{"dead_lettered": 3}, d.Dropped())
		})
	}
}
