package streams_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func TestGlobalJoins(t *testing.T) {
	for want, join := range map[string]func(streams.Stream[string, string], streams.GlobalTable[string, string]) streams.Stream[string, string]{
		"null=a1+A@1": func(s streams.Stream[string, string], g streams.GlobalTable[string, string]) streams.Stream[string, string] {
			return streams.JoinGlobal(s, g, joinRef, joinBoth[string, string])
		},
		"null=a1+A@1 k=b2+null@2 k=-+null@3": func(s streams.Stream[string, string], g streams.GlobalTable[string, string]) streams.Stream[string, string] {
			return streams.LeftJoinGlobal(s, g, joinRef, joinBoth[string, maybeText])
		},
	} {
		b := streams.NewBuilder()
		g := streams.FromGlobal(b, textTopic("g"))
		join(streams.From(b, textTopic("l")), g).To(textTopic("out"))
		d := drive(t, b)
		assert.Equal(t, want, joinScript(t, d, "g:a=A@9 g:b=B g:b=null g:null=x restart l:null=a1@1 l:k=b2@2 l:k=-@3 l:k=null@4"))
		assert.Equal(t, []streams.Entry[string, string]{{Key: "a", Value: "A", Time: ms(9)}}, must(testutil.Entries(d, g.Store())))
	}
}

func TestBuildGlobalLoadsAsItFollows(t *testing.T) {
	b := streams.NewBuilder()
	g := streams.BuildGlobal(b, textTopic("g"), "upper", func(r streams.Record[string, string], w *streams.GlobalWriter[string, string]) error {
		old, _, err := w.Get(r.Key)
		switch {
		case err != nil:
			return err
		case r.NullValue:
			return w.Delete(r.Key)
		case r.Value == "panic":
			panic("bad")
		}
		return w.Put(r.Key, old+strings.ToUpper(r.Value))
	})
	streams.Process(streams.From(b, textTopic("l")), "read", func(task *streams.Task, forward func(streams.Record[string, string])) (streams.Processor[string, string], error) {
		_, err := g.Store().Open(task)
		assert.ErrorContains(t, err, "can only be read")
		table, err := g.Open(task)
		return func(r streams.Record[string, string]) (err error) {
			r.Value, _, err = table.Get(r.Key)
			forward(r)
			return err
		}, err
	}, streams.UseStore(g.Store())).To(textTopic("out"))
	d := drive(t, b, testutil.Settings(config.Map{"errors.processing.policy": "skip"}))
	assert.Equal(t, "a=XY@1 a=XY@2 b=@3", joinScript(t, d, "g:a=x g:a=panic g:a=y g:b=z g:b=null l:a=?@1 restart l:a=?@2 l:b=?@3"))
}

// The row is on a partition that its key does not hash to, behind a record that cannot be decoded,
// and its serde has an outage.
func TestGlobalTableInAnApp(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		g, in, out := c.CreateTopic(t, "g", 3), c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
		c.ProduceAt(t, &kgo.Record{Topic: g, Partition: 1, Key: []byte("k"), Value: []byte("bad")}, &kgo.Record{Topic: g, Partition: 1, Key: []byte("k"), Value: []byte("good")})
		c.Produce(t, records(in, "x=k1")...)
		var outages atomic.Int32
		picky := serde.Funcs(nil, func(data []byte) (string, error) {
			if string(data) == "bad" {
				return "", errors.New("unreadable")
			} else if outages.Add(1) < 3 {
				return "", serde.Outage(errors.New("the registry is down"))
			}
			return string(data), nil
		})
		b := streams.NewBuilder()
		streams.JoinGlobal(streams.From(b, textTopic(in)), streams.FromGlobal(b, serde.NewTopic(g, serde.String(), picky)), joinRef, joinBoth[string, string]).To(textTopic(out))

		failure, ok := errors.AsType[*streams.RecordError](newInstance(t, c, build(t, b)).start().wait())
		require.True(t, ok)
		assert.Equal(t, streams.Position{Topic: g, Partition: 1}, failure.Position)
		assert.Equal(t, "decode", failure.Stage)

		newInstance(t, c, build(t, b), config.Map{"errors.decode.policy": "skip"}).toEnd()
		assert.Equal(t, []string{"x=k1+good"}, topicPairs(t, c, out))
	})
}

func TestJoinsInAnApp(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		l, r, paired, joined := c.CreateTopic(t, "l", 2), c.CreateTopic(t, "r", 2), c.CreateTopic(t, "paired", 1), c.CreateTopic(t, "joined", 1)
		b := streams.NewBuilder()
		lefts, rights := streams.From(b, textTopic(l)), streams.From(b, textTopic(r))
		streams.JoinStreams(lefts, rights, "pairs", streams.JoinWindow{Before: 3600_000 * milli, After: 3600_000 * milli}, joinBoth[string, string]).To(textTopic(paired))
		joinForeign(lefts.ToTable("lefts"), rights.ToTable("rights")).To(textTopic(joined))
		var want []string
		for i := range 5 {
			c.Produce(t, records(l, fmt.Sprint("k=k", i))...)
			want = append(want, fmt.Sprintf("k=k%d+R", i))
		}
		newInstance(t, c, build(t, b)).toEnd()
		c.Produce(t, records(r, "k=R")...)
		newInstance(t, c, build(t, b)).toEnd() // It has a new state directory.
		assert.Equal(t, want, topicPairs(t, c, paired))
		assert.Equal(t, []string{"k=k4+R"}, topicPairs(t, c, joined))
	})
}
