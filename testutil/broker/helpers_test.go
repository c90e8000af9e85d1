package broker_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/testutil/broker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, opts ...broker.Option) (*broker.Broker, *kafkatest.Cluster) {
	t.Helper()
	b, err := broker.Start(opts...)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b, kafkatest.At(t, b.Addr())
}

func record(topic, value string) *kgo.Record { return &kgo.Record{Topic: topic, Value: []byte(value)} }

func values(t *testing.T, c *kafkatest.Cluster, topic string) (all []string) {
	t.Helper()
	for _, r := range c.ReadAll(t, topic) {
		all = append(all, string(r.Value))
	}
	return all
}

func get(b *broker.Broker, path string) string {
	w := httptest.NewRecorder()
	b.MetricsHandler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w.Body.String()
}

// counts maps each meter, such as "MessagesInPerSec,topic=t,ack=1", to its count.
func counts(b *broker.Broker) map[string]int {
	all := make(map[string]int)
	for line := range strings.Lines(get(b, "/metrics/kafka")) {
		fields := strings.Fields(strings.TrimPrefix(line, "kafka.server:type=BrokerTopicMetrics,name="))
		all[fields[0]], _ = strconv.Atoi(strings.TrimPrefix(fields[1], "Count="))
	}
	return all
}
