package kafkatest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafkatest"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

func record(topic string, partition int32, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)}
}

func values(t *testing.T, c *kafkatest.Cluster, topic string) (all []string) {
	t.Helper()
	for _, r := range c.ReadAll(t, topic) {
		all = append(all, string(r.Value))
	}
	return all
}

func TestReadAllStopsAtTheStableEnd(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "t", 3, "retention.ms=-1")
		assert.Empty(t, c.ReadAll(t, topic))
		c.ProduceAt(t, record(topic, 2, "last"), record(topic, 0, "plain"))

		client := c.Client(t, kgo.TransactionalID(c.Name("txn")), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		for _, value := range []string{"committed", "aborted", "open"} {
			require.NoError(t, client.BeginTransaction())
			require.NoError(t, client.ProduceSync(t.Context(), record(topic, 0, value)).FirstErr())
			if value != "open" {
				require.NoError(t, client.EndTransaction(t.Context(), value == "committed"))
			}
		}
		assert.Equal(t, []string{"plain", "committed", "last"}, values(t, c, topic))
	})
}

func TestProduceKeepsKeysTogetherAndOldTimes(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "t", 8, "retention.ms=-1")
		r := &kgo.Record{Topic: topic, Key: []byte("k"), Timestamp: time.UnixMilli(5)}
		c.Produce(t, r)
		c.Produce(t, r)
		read := c.ReadAll(t, topic)
		require.Len(t, read, 2)
		assert.Equal(t, read[0].Partition, read[1].Partition)
		assert.EqualValues(t, 5, read[1].Timestamp.UnixMilli())
		assert.NotEqual(t, topic, kafkatest.At(t, c.Addr()).Name("t"))
	})
}
