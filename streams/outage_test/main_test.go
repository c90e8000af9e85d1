// Package outage_test checks that trouble on the brokers stalls no more of an app than it must.
package outage_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/streams"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so all may run at once, unless the command line says otherwise.
	if err := flag.Set("test.parallel", "32"); err != nil {
		panic(err)
	}
	kafkatest.Main(m)
}

// rig is a cluster that apps reach through a proxy.
type rig struct {
	*kafkatest.Cluster
	t         *testing.T
	proxy     *kafkatest.Proxy
	guarantee string
}

// eachGuarantee runs f on the embedded broker, and checks that the table of codes has each request that it sees.
func eachGuarantee(t *testing.T, f func(*testing.T, *rig)) {
	t.Parallel()
	for _, guarantee := range []string{config.AtLeastOnce, config.ExactlyOnceV2} {
		t.Run(guarantee, func(t *testing.T) {
			t.Parallel()
			f(t, newRig(t, kafkatest.Embedded(t), guarantee))
		})
	}
}

func newRig(t *testing.T, c *kafkatest.Cluster, guarantee string) *rig {
	r := &rig{c, t, kafkatest.NewProxy(t, c), guarantee}
	r.proxy.Intercept(func(req *proxy.Request) proxy.Action {
		assert.True(t, codes.Listed(req.Key), "the table of codes lacks %s", req.Key.Name())
		return proxy.Action{}
	})
	return r
}

// start runs an app whose time limits all outlast the test, so that waiting one out cannot pass it.
func (r *rig) start(b *streams.Builder, extras ...any) *apptest.Instance {
	const long = 2 * apptest.Patience
	settings := config.Map{
		config.BootstrapServers: r.proxy.Addr(), config.ProcessingGuarantee: r.guarantee,
		config.DefaultAPITimeoutMs: long, config.MaxBlockMs: long, config.TransactionTimeoutMs: long,
	}
	return apptest.New(r.t, r.Cluster, apptest.Build(r.t, b), append([]any{settings, streams.StopTimeout(time.Second)}, extras...)...).Start()
}

// put writes a record to a partition, with a key that names the partition.
func (r *rig) put(topic string, partition int32, value string) {
	r.ProduceAt(r.t, &kgo.Record{Topic: topic, Partition: partition, Key: fmt.Append(nil, partition), Value: []byte(value)})
}

// awaitCommit waits until the app has committed an offset.
func (r *rig) awaitCommit(app *apptest.Instance, topic string, partition int32, offset int64) {
	r.t.Helper()
	client := kadm.NewClient(r.Client(r.t))
	app.Await(fmt.Sprintf("a commit of %s/%d at %d", topic, partition, offset), func() bool {
		commits, _ := client.FetchOffsets(r.t.Context(), r.Name("app")) // A failure shows no commit.
		at, _ := commits.Lookup(topic, partition)
		return at.At >= offset
	})
}

// counting counts the records of each key of a topic in a store.
func counting(in, out string) *streams.Builder {
	b := streams.NewBuilder()
	streams.From(b, apptest.TextTopic(in)).GroupByKey().Count("counts").ToStream().To(apptest.CountTopic(out))
	return b
}
