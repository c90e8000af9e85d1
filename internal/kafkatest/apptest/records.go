package apptest

import (
	"encoding/binary"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// Records makes a topic's records from "key=value" pairs, where "null" is a null.
func Records(topic string, pairs ...string) []*kgo.Record {
	part := func(s string) []byte {
		if s == "null" {
			return nil
		}
		return []byte(s)
	}
	var all []*kgo.Record
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		all = append(all, &kgo.Record{Topic: topic, Key: part(key), Value: part(value)})
	}
	return all
}

// Pairs reads a topic's committed records in the form that Records takes.
func Pairs(t testing.TB, c *kafkatest.Cluster, topic string) []string {
	text := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return string(b)
	}
	var all []string
	for _, r := range c.ReadAll(t, topic) {
		all = append(all, text(r.Key)+"="+text(r.Value))
	}
	return all
}

// Counts reads each key's last count.
func Counts(t testing.TB, c *kafkatest.Cluster, topic string) map[string]int64 {
	counts := map[string]int64{}
	for _, r := range c.ReadAll(t, topic) {
		counts[string(r.Key)] = int64(binary.BigEndian.Uint64(r.Value))
	}
	return counts
}

// TextTopic has strings for keys and values, as Records writes and Pairs reads.
func TextTopic(name string) serde.Topic[string, string] {
	return serde.NewTopic(name, serde.String(), serde.String())
}

// CountTopic has what Counts reads.
func CountTopic(name string) serde.Topic[string, int64] {
	return serde.NewTopic(name, serde.String(), serde.Int64())
}

// Build returns the builder's topology, which must be valid.
func Build(t testing.TB, b *streams.Builder) *streams.Topology {
	t.Helper()
	topology, err := b.Build()
	require.NoError(t, err)
	return topology
}

// AwaitCounts waits until Counts gives want, since Kafka shows a transaction a moment after its commit.
func AwaitCounts(t *testing.T, c *kafkatest.Cluster, topic string, want map[string]int64) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) { assert.Equal(collect, want, Counts(t, c, topic)) }, Patience, 20*time.Millisecond)
}
