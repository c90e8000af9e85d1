package driver_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func start(t *testing.T, b *streams.Builder, opts ...testutil.Option) *testutil.Driver {
	topology, err := b.Build()
	require.NoError(t, err)
	d, err := testutil.NewDriver(topology, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return d
}

func numbers(name string) serde.Topic[string, int64] {
	return serde.NewTopic(name, serde.String(), serde.Int64())
}

// Each commit flushes the cache, which leads to one more record and so to another commit.
func TestALoopThroughACacheEndsWithAnError(t *testing.T) {
	b := streams.NewBuilder()
	streams.From(b, numbers("in")).GroupByKey().Count("counts").To(numbers("in"))
	d := start(t, b, testutil.ManualCommit(), testutil.Partitions(1))
	require.NoError(t, testutil.Input(d, numbers("in")).Send("k", 1))
	assert.ErrorContains(t, d.Commit(), "does the topology write to a topic that it reads?")
}

func TestAPatternLeavesOutDeadLettersAsInAnApp(t *testing.T) {
	b, seen := streams.NewBuilder(), 0
	streams.From(b, numbers("orders-.*"), streams.MatchTopics()).ForEach(func(string, int64) error {
		if seen++; seen > 10 {
			return nil
		}
		return errors.New("bad order")
	})
	d := start(t, b, testutil.Settings(config.Map{"errors.dead.letter.queue.topic.name": "orders-dead"}))
	require.NoError(t, testutil.Input(d, numbers("orders-eu")).Send("k", 1))
	require.NoError(t, testutil.Input(d, numbers("orders-us")).Send("k", 2))
	assert.Equal(t, 2, seen)
}

func TestADeadLetterThatFailsAgainStopsTheApp(t *testing.T) {
	b, seen := streams.NewBuilder(), 0
	streams.From(b, numbers("orders"), streams.AlsoFrom("dead")).ForEach(func(string, int64) error {
		if seen++; seen > 10 {
			return nil
		}
		return errors.New("bad order")
	})
	d := start(t, b, testutil.Settings(config.Map{"errors.dead.letter.queue.topic.name": "dead"}))
	assert.ErrorContains(t, testutil.Input(d, numbers("orders")).Send("k", 1), "is a dead letter already")
	assert.Equal(t, 2, seen)
}
