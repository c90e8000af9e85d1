package produce_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/internal/kafkatest/secured"
)

const replicationFactor = "transaction.state.log.replication.factor"

var orders = produce.Options{ApplicationID: "orders", TransactionalID: "orders-1"}

// requireRefusal wants the refusal itself, not a timeout that mentions it.
func requireRefusal(t *testing.T, err error, want string) {
	t.Helper()
	require.ErrorIs(t, err, produce.ErrNoTransactions)
	assert.ErrorContains(t, err, want)
	assert.True(t, strings.HasSuffix(err.Error(), ", or set processing.guarantee=at_least_once"), err)
	assert.NotErrorIs(t, err, produce.ErrTimeout)
	assert.False(t, conn.Retriable(err))
	t.Log(err)
}

func TestCodesThatRefuseTransactions(t *testing.T) {
	for _, c := range []struct {
		key  kmsg.Key
		code *kerr.Error
		want string
	}{
		{kmsg.FindCoordinator, kerr.TransactionalIDAuthorizationFailed, `Write on the transactional ids with the prefix "orders-"`},
		{kmsg.InitProducerID, kerr.TransactionalIDAuthorizationFailed, `Write on the transactional ids with the prefix "orders-"`},
		{kmsg.InitProducerID, kerr.ClusterAuthorizationFailed, "IdempotentWrite"},
		{kmsg.InitProducerID, kerr.UnsupportedVersion, "Kafka 2.5"},
	} {
		cluster := kafkatest.Embedded(t)
		cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{c.key}, Err: c.code, Count: -1})
		err := open(t, cluster.Addr(), nil, orders).Init(t.Context())
		requireRefusal(t, err, c.want)
		assert.ErrorIs(t, err, c.code)
	}
}

func TestAnACLThatIsRevokedLater(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic, p := c.CreateTopic(t, "out", 1), open(t, c.Addr(), nil, orders)
	require.NoError(t, p.Init(t.Context()))
	require.NoError(t, p.Begin())
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TransactionalIDAuthorizationFailed, Count: -1})
	requireRefusal(t, p.SendSync(t.Context(), batch(topic, 0, 0, 1)).Err, `"orders-"`)
	requireRefusal(t, p.Commit(t.Context()), `"orders-"`)
}

func TestBrokersWithoutTransactions(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.InitProducerID, kmsg.TxnOffsetCommit} {
		px := kafkatest.NewProxy(t, kafkatest.Embedded(t))
		px.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
			versions, _ := resp.(*kmsg.ApiVersionsResponse)
			versions.ApiKeys = slices.DeleteFunc(versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == key.Int16() })
		}}, kmsg.ApiVersions)
		requireRefusal(t, open(t, px.Addr(), nil, orders).Init(t.Context()), "do not offer "+key.Name())
	}
}

func TestATimeoutAboveTheBrokersMaximum(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		err := open(t, c.Addr(), nil, produce.Options{TransactionalID: c.Name("txn"), TransactionTimeout: time.Hour}).Init(t.Context())
		requireRefusal(t, err, "3600000 ms is above the brokers' transaction.max.timeout.ms")
		assert.ErrorIs(t, err, kerr.InvalidTransactionTimeout)
	})
}

// Each cluster has one broker, whose coordinator is unavailable until the producer has twice looked for the reason.
func TestOnlyTooFewBrokersMakeAMissingCoordinatorFinal(t *testing.T) {
	t.Parallel()
	cases := []struct {
		log      string // what Metadata says of it
		evidence string // of an outage
		replicas string // empty if the setting may not be read
		want     string
	}{
		{"missing", "", "3", replicationFactor + "=3 needs more brokers than the 1 that it has"},
		{"missing", "", "", "3 by default, needs more brokers"},
		{"missing", "", "1", ""},
		{"there", "", "3", ""},
		{"hidden", "", "", "3 by default, needs more brokers"},
		{"hidden", "a replica is away", "", ""},
		{"hidden", "another id has a coordinator", "", ""},
	}
	results := make([]chan error, len(cases))
	for i, c := range cases {
		px := kafkatest.NewProxy(t, kafkatest.Embedded(t, kfake.SeedTopics(1, "in")))
		var looks atomic.Int32
		px.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
			switch resp := resp.(type) {
			case *kmsg.FindCoordinatorResponse:
				for i := range resp.Coordinators {
					if looks.Load() < 2 && (i == 0 || c.evidence != "another id has a coordinator") {
						resp.Coordinators[i].ErrorCode = kerr.CoordinatorNotAvailable.Code
					}
				}
			case *kmsg.MetadataResponse:
				if len(resp.Topics) == 1 && *resp.Topics[0].Topic == "__transaction_state" {
					if looks.Add(1); c.log == "there" {
						resp.Topics[0].ErrorCode = 0
					} else if c.log == "hidden" {
						resp.Topics[0].ErrorCode = kerr.TopicAuthorizationFailed.Code
					}
				} else if len(resp.Topics) == 1 && c.evidence == "a replica is away" {
					resp.Topics[0].Partitions[0].Replicas = []int32{0, 1, 2}
				}
			case *kmsg.DescribeConfigsResponse:
				resp.Resources[0].Configs = []kmsg.DescribeConfigsResponseResourceConfig{{Name: replicationFactor, Value: &c.replicas}}
				if c.replicas == "" {
					resp.Resources[0].ErrorCode = kerr.ClusterAuthorizationFailed.Code
				}
			}
		}}, kmsg.FindCoordinator, kmsg.Metadata, kmsg.DescribeConfigs)
		p := open(t, px.Addr(), nil, orders)
		results[i] = make(chan error, 1)
		go func() { results[i] <- p.Init(t.Context()) }()
	}
	for i, c := range cases {
		if err := <-results[i]; c.want == "" {
			assert.NoError(t, err, "%+v", c)
		} else {
			requireRefusal(t, err, c.want)
		}
	}
}

func TestKafkaWithTooFewBrokers(t *testing.T) {
	t.Parallel()
	c := kafkatest.Apache(t, apache.Options{Properties: map[string]string{replicationFactor: "3"}})
	requireRefusal(t, open(t, c.Addr(), nil, orders).Init(t.Context()), replicationFactor+"=3")
}

func TestKafkaWithoutTheACL(t *testing.T) {
	b := secured.Start(t)
	cfg, err := config.New(config.File(b.ScramFile(t, secured.LimitedUser)), config.Map{"application.id": "orders"})
	require.NoError(t, err)
	initialise := func(ctx context.Context) error {
		p, err := produce.New(cfg.Producer(), conn.Env{}, orders)
		require.NoError(t, err)
		defer p.Close()
		return p.Init(ctx)
	}
	requireRefusal(t, initialise(t.Context()), `prefix "orders-"`)
	b.Allow(t, kadm.NewACLs().TransactionalIDs("orders-").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpWrite))
	require.NoError(t, initialise(t.Context()), "the fix that the error names is enough")
}
