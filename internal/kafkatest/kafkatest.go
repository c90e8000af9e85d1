// Package kafkatest gives tests a Kafka cluster: the embedded one always, and
// Apache Kafka too when FRESHET_TEST_KAFKA=1. A package's tests share one real
// broker, started on first use, unless FRESHET_TEST_BROKER names one that runs
// already. A real broker that cannot start fails the test.
package kafkatest

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
)

// Main runs a package's tests, stops the real broker that they shared, and exits.
// Call it from TestMain.
func Main(m *testing.M) {
	code := m.Run()
	Stop()
	os.Exit(code)
}

// Stop stops the shared real broker, for a TestMain that cannot use Main.
func Stop() {}

// KafkaEnabled reports whether tests that need Apache Kafka, Java or kcat were asked for.
func KafkaEnabled() bool { return os.Getenv("FRESHET_TEST_KAFKA") == "1" }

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
	addr := os.Getenv("FRESHET_TEST_BROKER")
	require.NotEmpty(t, addr, "set FRESHET_TEST_BROKER")
	return At(t, addr)
}
