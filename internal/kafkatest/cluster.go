package kafkatest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// patience bounds each helper. It is long because test machines are overloaded.
const patience = 90 * time.Second

// Cluster is one test's view of a cluster.
type Cluster struct {
	// Fake is the embedded cluster, or nil on any other.
	Fake *kfake.Cluster

	addr   string
	suffix string
	opts   []kgo.Opt
}

// At returns a view of the cluster at addr, a comma-separated list of host:port.
func At(t testing.TB, addr string) *Cluster {
	t.Helper()
	return &Cluster{addr: addr, suffix: strings.ToLower(rand.Text()[:8])}
}

// With returns a view whose clients, the helpers' included, also get opts, such
// as the credentials of a secured cluster.
func (c *Cluster) With(opts ...kgo.Opt) *Cluster {
	view := *c
	view.opts = append(append([]kgo.Opt(nil), c.opts...), opts...)
	return &view
}

// Addr returns the value for bootstrap.servers.
func (c *Cluster) Addr() string { return c.addr }

// Name makes a topic, group or transactional ID unique to this test. The same
// base gives the same name.
func (c *Cluster) Name(base string) string { return base + "-" + c.suffix }

// Client returns a client that is closed when the test ends. It partitions as
// Java does, and neither lingers nor compresses.
func (c *Cluster) Client(t testing.TB, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client := c.newClient(t, opts...)
	t.Cleanup(client.Close)
	return client
}

func (c *Cluster) newClient(t testing.TB, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	all := append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(c.addr, ",")...),
		kgo.ClientID("kafkatest"),
		kgo.MetadataMinAge(20 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return time.Duration(min(tries, 25)) * 20 * time.Millisecond }),
		kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)),
		kgo.ProducerLinger(0),
		kgo.WithHooks(new(published)),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.DisableClientMetrics(),
	}, c.opts...)
	client, err := kgo.NewClient(append(all, opts...)...)
	require.NoError(t, err)
	return client
}

// CreateTopic creates the topic Name(base), with configs of the form key=value,
// and returns its name once every partition's leader answers.
func (c *Cluster) CreateTopic(t testing.TB, base string, partitions int, configs ...string) string {
	t.Helper()
	name := c.Name(base)
	c.CreateExactTopic(t, name, partitions, configs...)
	return name
}

// CreateExactTopic is CreateTopic for a name that is already unique, such as a changelog's.
func (c *Cluster) CreateExactTopic(t testing.TB, name string, partitions int, configs ...string) {
	t.Helper()
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = name, int32(partitions), -1
	for _, config := range configs {
		key, value, ok := strings.Cut(config, "=")
		require.True(t, ok, "topic config %q is not key=value", config)
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = append(req.Topics, topic)

	client := c.newClient(t)
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	resp, err := req.RequestWith(ctx, client)
	require.NoError(t, err, "create topic %s", name)
	require.NoError(t, kerr.ErrorForCode(resp.Topics[0].ErrorCode), "create topic %s", name)
	require.NoError(t, retry(ctx, func() error {
		_, _, err := locate(ctx, client, name)
		return err
	}), "wait for the leaders of %s", name)
}

// Produce writes records, partitioned by key as Java would, and waits for them.
// Each record gets its partition and offset.
func (c *Cluster) Produce(t testing.TB, records ...*kgo.Record) {
	t.Helper()
	c.produce(t, kgo.StickyKeyPartitioner(nil), records)
}

// ProduceAt is Produce, but each record goes to its Partition.
func (c *Cluster) ProduceAt(t testing.TB, records ...*kgo.Record) {
	t.Helper()
	c.produce(t, kgo.ManualPartitioner(), records)
}

func (c *Cluster) produce(t testing.TB, p kgo.Partitioner, records []*kgo.Record) {
	t.Helper()
	client := c.newClient(t, kgo.RecordPartitioner(p), kgo.UnknownTopicRetries(20), kgo.AllowIdempotentProduceCancellation())
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	err := client.ProduceSync(ctx, records...).FirstErr()
	for _, r := range records {
		r.Context = nil // or producing it again would fail as cancelled
	}
	require.NoError(t, err, "produce")
}

// retry calls f until it succeeds, a broker refuses it for good, or ctx ends.
func retry(ctx context.Context, f func() error) error {
	for {
		err := f()
		if refusal, ok := errors.AsType[*kerr.Error](err); err == nil || ok && !refusal.Retriable {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up after %v: %w", patience, err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
