package testutil_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func TestOnlyATopicThatCanBeWrittenReadsAsEmpty(t *testing.T) {
	topic := func(name string) serde.Topic[string, string] {
		return serde.NewTopic(name, serde.String(), serde.String())
	}
	start := func(opts ...streams.Option) *testutil.Driver {
		b := streams.NewBuilder()
		streams.From(b, topic("in")).Repartition("spread").ToTable("last").To(topic("out"), opts...)
		d := must(testutil.NewDriver(must(b.Build()), testutil.Settings(config.Map{config.ErrorsDeadLetterQueueTopicName: "dead"})))
		t.Cleanup(func() { assert.NoError(t, d.Close()) })
		return d
	}
	d := start()
	for _, name := range []string{"out", "dead", "test-last-changelog", "test-spread-repartition"} {
		assert.Empty(t, must(testutil.Latest(d, topic(name))))
	}
	_, err := testutil.Latest(d, topic("otu"))
	require.EqualError(t, err, "the topology does not write topic otu; it writes [dead out test-last-changelog test-spread-repartition]")

	routed := start(streams.RouteBy(func(key, _ string) string { return key }))
	assert.Empty(t, must(testutil.Latest(routed, topic("any"))))
}
