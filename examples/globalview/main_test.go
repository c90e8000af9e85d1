package main

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafkatest"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

func run(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, log bytes.Buffer
	code = command().Execute(t.Context(), args, &out, &log)
	return code, out.String(), log.String()
}

func TestPrintsInKeyOrderAndResumes(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "view", 3)
		pair := func(key string, value []byte) *kgo.Record {
			return &kgo.Record{Topic: topic, Key: []byte(key), Value: value}
		}
		c.Produce(t, pair("b", []byte("old")), pair("c", []byte("two\nlines")), pair("a", []byte("é")), pair("b", []byte("new")))
		args := []string{"--brokers", c.Addr(), "--topic", topic, "--set", "state.dir=" + t.TempDir()}
		code, stdout, stderr := run(t, args...)
		require.Zero(t, code, stderr)
		assert.Equal(t, "a\té\nb\tnew\nc\t\"two\\nlines\"\n", stdout)

		c.Produce(t, pair("c", nil))
		code, stdout, stderr = run(t, args...)
		require.Zero(t, code, stderr)
		assert.Equal(t, "a\té\nb\tnew\n", stdout)
		assert.Contains(t, stderr, "records=1 ")
	})
}

func TestSampleOnTheEmbeddedBroker(t *testing.T) {
	code, stdout, stderr := run(t, "--topic", "currencies")
	require.Zero(t, code, stderr)
	assert.Equal(t, "CHF\tfranc\nEUR\teuro\nJPY\tyen\n", stdout)
}

func TestFailuresExitWithOne(t *testing.T) {
	c := kafkatest.Embedded(t)
	down := kafkatest.NewProxy(t, c)
	down.Down()
	for want, args := range map[string][]string{
		"--topic":                     {"--brokers", c.Addr()},
		"does not exist":              {"--brokers", c.Addr(), "--topic", "missing"},
		"after 2 attempts (retries=1": {"--brokers", down.Addr(), "--topic", "t", "--set", "retries=1", "--set", "default.api.timeout.ms=50"},
	} {
		code, stdout, stderr := run(t, args...)
		assert.Equal(t, 1, code, want)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr, want)
	}
}
