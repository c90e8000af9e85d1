package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafkatest"
)

// Left alone, kfake expires a compacted topic's records after seven days of event time.
func TestOldEventTimesOutliveTheCleaner(t *testing.T) {
	b, err := Start()
	require.NoError(t, err)
	defer b.Close()
	c := kafkatest.At(t, b.Addr())
	topic := c.CreateTopic(t, "changelog", 1, "cleanup.policy=compact")
	for _, key := range []string{"a", "b"} {
		c.Produce(t, &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte("v"), Timestamp: time.Now().AddDate(-1, 0, 0)})
	}
	b.cluster.ApplyRetention()
	assert.Len(t, c.ReadAll(t, topic), 2)
}
