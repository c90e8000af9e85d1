package apache_test

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
)

func TestThreeNodesBehindAProxySurviveAKill(t *testing.T) {
	kafkatest.RequireOwnBrokers(t)
	cluster := kafkatest.Apache(t, apache.Options{Nodes: 3})
	direct := kafkatest.At(t, cluster.Addr())
	c := kafkatest.At(t, kafkatest.NewProxy(t, direct).Addr())
	topic := c.CreateTopic(t, "t", 3)
	produce := func() {
		c.ProduceAt(t, &kgo.Record{Topic: topic}, &kgo.Record{Topic: topic, Partition: 1}, &kgo.Record{Topic: topic, Partition: 2})
	}
	produce()
	cluster.Kill(2)
	reachable := func() bool {
		conn, err := net.Dial("tcp", strings.Split(c.Addr(), ",")[1])
		return err == nil && conn.Close() == nil
	}
	require.Eventually(t, func() bool { return !reachable() }, time.Minute, 100*time.Millisecond, "the proxy mirrors the outage")
	produce()
	require.NoError(t, cluster.Restart(t.Context(), 2))
	require.Eventually(t, reachable, time.Minute, 100*time.Millisecond)
	assert.Len(t, c.ReadAll(t, topic), 6)
	assert.NoError(t, cluster.Err())
}

func TestPreviousReleaseAndJavaTools(t *testing.T) {
	kafkatest.RequireOwnBrokers(t)
	cluster := kafkatest.Apache(t, apache.Options{Version: apache.Previous, Listeners: map[string]string{"SECOND": "PLAINTEXT"}})
	topic := kafkatest.At(t, cluster.ListenerAddr("SECOND")).CreateTopic(t, "t", 1)
	out, err := apache.JavaWith(t.Context(), apache.QuickJVM, "org.apache.kafka.tools.FeatureCommand", "--bootstrap-server", cluster.Addr(), "describe").CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "FinalizedVersionLevel: 3.9")
	assert.Empty(t, kafkatest.At(t, cluster.Addr()).ReadAll(t, topic))
}

func TestStartNamesTheProblem(t *testing.T) {
	_, err := apache.Start(t.Context(), apache.Options{Version: "2.8"})
	assert.ErrorContains(t, err, "choose 4.4.0 or 3.9.2")
	if kafkatest.KafkaEnabled() {
		_, err = apache.Start(t.Context(), apache.Options{Properties: map[string]string{"num.partitions": "many"}})
		assert.ErrorContains(t, err, "num.partitions")
	}
}
