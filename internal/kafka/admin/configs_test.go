package admin

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/kafkatest"
)

func TestSettingSomeConfigsKeepsTheRest(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, ctx := connect(t, c.Addr(), nil)
		topic := c.CreateTopic(t, "topic", 1, "retention.ms=5000", "segment.ms=7000")
		require.NoError(t, a.SetTopicConfigs(ctx, topic, map[string]string{"retention.ms": "-1"}))
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			configs, err := a.TopicConfigs(ctx, topic, c.Name("missing"))
			require.NoError(t, err)
			assert.Len(t, configs, 1)
			assert.Subset(t, configs[topic], map[string]string{"retention.ms": "-1", "segment.ms": "7000", "cleanup.policy": "delete"})
		}, time.Minute, 10*time.Millisecond)
	})
}
