// Package kafkatest gives tests a Kafka cluster: the embedded one always, and
// Apache Kafka too when FRESHET_TEST_KAFKA=1. A package's tests share one real
// broker, started on first use, unless FRESHET_TEST_BROKER names one that runs
// already. A real broker that cannot start fails the test.
package kafkatest

import (
	"context"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
)

// shared is the real broker of this package's tests.
var shared struct {
	sync.Mutex
	cluster *apache.Cluster
	err     error
}

// RequireOwnBrokers skips a test that takes minutes to start brokers of its own, unless make test-brokers runs it.
func RequireOwnBrokers(t *testing.T) {
	t.Helper()
	if os.Getenv("FRESHET_TEST_THREE_BROKERS") != "1" {
		t.Skip("starts brokers of its own: run make test-brokers")
	}
}

// Main runs a package's tests, stops the real broker that they shared, and exits.
// Call it from TestMain.
func Main(m *testing.M) {
	code := m.Run()
	Stop()
	os.Exit(code)
}

// Stop stops the shared real broker, for a TestMain that cannot use Main.
func Stop() {
	shared.Lock()
	defer shared.Unlock()
	if shared.cluster != nil {
		shared.cluster.Close()
		shared.cluster = nil
	}
}

// KafkaEnabled reports whether tests that need Apache Kafka, Java or kcat were asked for.
func KafkaEnabled() bool { return os.Getenv("FRESHET_TEST_KAFKA") == "1" }

// LargeGroups reports whether groups of many members were asked for on Apache Kafka, as by make large-group.
func LargeGroups() bool { return os.Getenv("FRESHET_TEST_LARGE_GROUPS") == "1" }

// RequireKafka skips the test unless KafkaEnabled.
func RequireKafka(t testing.TB) {
	t.Helper()
	if !KafkaEnabled() {
		t.Skip("needs more than Go: run make test-kafka")
	}
}

// Each runs f as the subtest "embedded" and, if KafkaEnabled, as "kafka".
func Each(t *testing.T, f func(t *testing.T, c *Cluster)) {
	t.Helper()
	t.Run("embedded", func(t *testing.T) { f(t, Embedded(t)) })
	if KafkaEnabled() {
		t.Run("kafka", func(t *testing.T) { f(t, Kafka(t)) })
	}
}

// Embedded starts a kfake cluster that lasts for the test. Unless opts say
// otherwise it has one node, takes any session timeout, creates no topic on first
// use, and never runs its cleaner, which can lose data.
func Embedded(t testing.TB, opts ...kfake.Opt) *Cluster {
	t.Helper()
	fake, err := kfake.NewCluster(append([]kfake.Opt{
		kfake.NumBrokers(1),
		kfake.DefaultNumPartitions(1),
		kfake.GroupMinSessionTimeout(0),
		kfake.BrokerConfigs(map[string]string{"log.retention.ms": "-1", "log.cleaner.backoff.ms": "3153600000000"}),
	}, opts...)...)
	require.NoError(t, err, "start the embedded broker")
	t.Cleanup(fake.Close)
	c := At(t, fake.ListenAddrs()[0])
	c.Fake = fake
	return c
}

// Kafka returns the package's shared real broker. It skips the test unless KafkaEnabled.
func Kafka(t testing.TB) *Cluster {
	t.Helper()
	RequireKafka(t)
	if addr := os.Getenv("FRESHET_TEST_BROKER"); addr != "" {
		return At(t, addr)
	}
	shared.Lock()
	defer shared.Unlock()
	if shared.cluster == nil && shared.err == nil {
		shared.cluster, shared.err = apache.Start(context.Background(), apache.Options{})
	}
	require.NoError(t, shared.err)
	require.NoError(t, shared.cluster.Err())
	return At(t, shared.cluster.Addr())
}

// Apache starts a real cluster for this test alone, to be configured or killed.
// It skips the test unless KafkaEnabled. Use At for the helpers.
func Apache(t testing.TB, o apache.Options) *apache.Cluster {
	t.Helper()
	RequireKafka(t)
	cluster, err := apache.Start(t.Context(), o)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// Proxy stands between clients and a cluster. Package proxy has its hooks' types.
type Proxy = proxy.Proxy

// NewProxy starts a proxy for c that lasts for the test. The helpers of c go on
// talking to the cluster directly.
func NewProxy(t testing.TB, c *Cluster) *Proxy {
	t.Helper()
	p, err := proxy.New(c.Addr())
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}
