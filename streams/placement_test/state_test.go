package placement_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func TestAProcessorWithAStoreNeedsRepartitionAfterAChangeOfKey(t *testing.T) {
	b := streams.NewBuilder()
	process(rekeyed(b, "a"), "p", newStore())
	_, err := b.Build()
	require.Error(t, err)
	assert.Regexp(t, `^helpers_test.go:\d+: Process: .*store "s".*call Repartition first.*StateByPartition`, err.Error())

	twice := func(define func(stream) stream) int {
		d := drive(t, func(b *streams.Builder) { define(rekeyed(b, "a")).To(topic("out")) })
		require.NoError(t, send(d, "a", func(string, int32) int32 { return 0 }, 0, keys))
		require.NoError(t, send(d, "a", func(string, int32) int32 { return 1 }, 0, keys))
		return met(t, d)
	}
	assert.Equal(t, keys, twice(func(s stream) stream { return process(s.Repartition("r"), "p", newStore()) }))
	assert.Zero(t, twice(func(s stream) stream { return process(s, "p", newStore(), streams.StateByPartition()) }))
}

func TestStateByPartitionTakesAnyTopics(t *testing.T) {
	d := drive(t, func(b *streams.Builder) {
		process(from(b, "a").Merge(from(b, "b")), "p", newStore(), streams.StateByPartition())
	}, testutil.Partitions(4, "b"))
	assert.NoError(t, sendBoth(d, sarama, librdkafka))
}

func TestUnequalPartitionCountsStopWhateverKeepsStateByKey(t *testing.T) {
	keepers := map[string]func(stream){
		"ToTable":     func(s stream) { s.ToTable("t") },
		"Process":     func(s stream) { process(s, "p", newStore()) },
		"Deduplicate": func(s stream) { s.Deduplicate("d", time.Hour) },
		"Reduce":      func(s stream) { s.GroupByKey().Reduce("r", both) },
		"windows":     func(s stream) { perMinute(s) },
	}
	all := map[string]func(*streams.Builder){
		"FromTable": func(b *streams.Builder) { streams.FromTable(b, topic("a"), streams.AlsoFrom("b")) },
		"processors that share a store": func(b *streams.Builder) {
			shared := newStore()
			process(from(b, "a"), "p", shared)
			process(from(b, "b"), "q", shared)
		},
	}
	for name, keep := range keepers {
		all["Merge and "+name] = func(b *streams.Builder) { keep(from(b, "a").Merge(from(b, "b"))) }
		all["AlsoFrom and "+name] = func(b *streams.Builder) { keep(streams.From(b, topic("a"), streams.AlsoFrom("b"))) }
		t.Run("MatchTopics and "+name, func(t *testing.T) {
			d := drive(t, func(b *streams.Builder) { keep(streams.From(b, topic("a|b"), streams.MatchTopics())) }, testutil.Partitions(4, "b"))
			assert.ErrorContains(t, sendBoth(d, murmur2, murmur2), "a has 3, b has 4")
		})
		t.Run("Repartition and "+name, func(t *testing.T) {
			d := drive(t, func(b *streams.Builder) { keep(from(b, "a").Merge(from(b, "b")).Repartition("all")) }, testutil.Partitions(4, "b"))
			assert.NoError(t, sendBoth(d, sarama, librdkafka))
		})
	}
	for name, meet := range meetings {
		all[name] = func(b *streams.Builder) { meet(from(b, "a"), from(b, "b")) }
	}
	for name, define := range all {
		t.Run(name, func(t *testing.T) {
			_, err := testutil.NewDriver(build(t, define), testutil.Partitions(partitions), testutil.Partitions(4, "b"))
			assert.ErrorContains(t, err, "a has 3, b has 4")
			assert.ErrorContains(t, err, "put Repartition before")
		})
	}
}
