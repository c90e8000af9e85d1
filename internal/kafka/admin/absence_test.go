package admin

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOneLaggingBrokerHidesNoTopic(t *testing.T) {
	c, err := kfake.NewCluster(kfake.NumBrokers(3))
	require.NoError(t, err)
	defer c.Close()
	require.NoError(t, c.CreateTopic("there", 2, map[string]string{"delete.retention.ms": "5"}))
	lag := c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata, kmsg.DescribeConfigs}, Nodes: []int32{0}, Err: kerr.UnknownTopicOrPartition, Count: -1})
	a, ctx := connect(t, c.ListenAddrs()[0], nil)
	for range 20 {
		topics, err := a.Topics(ctx, "there", "missing")
		require.NoError(t, err)
		assert.Len(t, topics, 1)
		assert.EqualValues(t, 2, topics["there"].Partitions)
	}
	require.NotZero(t, lag.Hits())

	c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.UnknownTopicOrPartition})
	configs, err := a.TopicConfigs(ctx, "there", "missing")
	require.NoError(t, err)
	assert.Len(t, configs, 1)
	assert.Equal(t, "5", configs["there"]["delete.retention.ms"])
}
