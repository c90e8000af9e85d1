package conn_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafkatest/secured"
)

const wrongPassword = "wr0ng-secret"

// settings retries for an hour, so a failure that is retried shows as a deadline.
func settings(t *testing.T, sources ...config.Source) *config.Config {
	t.Helper()
	patient := config.Map{"application.id": "test", "default.api.timeout.ms": time.Hour, "retry.backoff.ms": 10}
	cfg, err := config.New(append([]config.Source{patient}, sources...)...)
	require.NoError(t, err)
	return cfg
}

func clientViews(cfg *config.Config) []config.View {
	return []config.View{cfg.Producer(), cfg.MainConsumer(), cfg.RestoreConsumer(), cfg.GlobalConsumer(), cfg.Admin()}
}

func fake(t *testing.T, opts ...kfake.Opt) (*kfake.Cluster, config.Map) {
	t.Helper()
	cluster, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1), kfake.SeedTopics(1, "topic"))...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster, config.Map{"bootstrap.servers": cluster.ListenAddrs()}
}

func connect(t *testing.T, view config.View, env conn.Env, extra ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := conn.NewClient(view, env, "", extra...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// ask sends a request that a broker answers only after a login.
func ask(t *testing.T, client *kgo.Client) error {
	_, err := kmsg.NewPtrMetadataRequest().RequestWith(deadline(t), client)
	return err
}

func roundTrip(t *testing.T, cfg *config.Config, topic, value string) {
	t.Helper()
	sent, err := connect(t, cfg.Producer(), conn.Env{}).ProduceSync(deadline(t), &kgo.Record{Topic: topic, Value: []byte(value)}).First()
	require.NoError(t, err)
	from := kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(sent.Offset)}})
	fetches := connect(t, cfg.MainConsumer(), conn.Env{}, from).PollFetches(deadline(t))
	require.NoError(t, fetches.Err())
	require.Equal(t, value, string(fetches.Records()[0].Value))
}

func requireRefusal(t *testing.T, err error, want string) {
	t.Helper()
	explained := conn.Explain(err)
	require.ErrorContains(t, explained, want)
	require.ErrorIs(t, explained, err)
	require.Equal(t, explained, conn.Explain(explained))
	require.False(t, conn.Retriable(err), "retriable: %v", err)
	require.False(t, conn.Retriable(explained))
	require.NotContains(t, explained.Error(), wrongPassword)
	require.NotContains(t, explained.Error(), secured.Password)
	t.Log(explained)
}

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
