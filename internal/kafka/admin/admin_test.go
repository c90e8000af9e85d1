package admin

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

type (
	offsets = map[record.TopicPartition]int64
	commits = map[record.TopicPartition]record.Commit
)

func connect(t *testing.T, addr string, log *slog.Logger) (*Client, context.Context) {
	t.Helper()
	cfg, err := config.NewReader(config.Map{"bootstrap.servers": addr})
	require.NoError(t, err)
	c, err := New(cfg.Admin(), conn.Env{Logger: log}, "test")
	require.NoError(t, err)
	t.Cleanup(c.Close)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return c, ctx
}

func TestTopicsAreNeverCached(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, ctx := connect(t, c.Addr(), nil)
		name := c.Name("topic")
		var last Topic
		for partitions := int32(3); partitions > 0; partitions-- {
			topics, err := a.Topics(ctx, name)
			require.NoError(t, err)
			require.Empty(t, topics)

			require.NoError(t, a.Create(ctx, Spec{Name: name, Partitions: partitions}))
			require.NoError(t, a.Create(ctx, Spec{Name: name, Partitions: 9}), "an existing topic stays as it is")
			topics, err = a.AllTopics(ctx)
			require.NoError(t, err)
			assert.Equal(t, partitions, topics[name].Partitions)
			assert.NotEqual(t, last.ID, topics[name].ID)
			last = topics[name]

			tp := record.TopicPartition{Topic: name}
			ends, err := a.Offsets(ctx, End, []record.TopicPartition{tp})
			require.NoError(t, err)
			assert.Equal(t, offsets{tp: 0}, ends)
			c.ProduceAt(t, &kgo.Record{Topic: name})
			require.NoError(t, a.DeleteTopics(ctx, name, c.Name("missing")))
		}
	})
}

func TestCreateSetsConfigsAndExplainsRefusals(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, ctx := connect(t, c.Addr(), nil)
		require.NoError(t, a.Create(ctx, Spec{Name: c.Name("t"), Partitions: 1, Configs: map[string]string{"cleanup.policy": "compact"}}))
		req := kmsg.NewPtrDescribeConfigsRequest()
		req.Resources = []kmsg.DescribeConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: c.Name("t"), ConfigNames: []string{"cleanup.policy"},
		}}
		resp, err := req.RequestWith(ctx, c.Client(t))
		require.NoError(t, err)
		assert.Equal(t, "compact", *resp.Resources[0].Configs[0].Value)

		err = a.Create(ctx, Spec{Name: c.Name("wide"), Partitions: 1, Replication: 9})
		require.ErrorIs(t, err, kerr.InvalidReplicationFactor)
		require.ErrorContains(t, err, c.Name("wide"))
		require.ErrorContains(t, err, c.Addr())
	})
}

func TestCreateAsksNothingForExistingTopics(t *testing.T) {
	c := kafkatest.Embedded(t, kfake.NumBrokers(3))
	p := kafkatest.NewProxy(t, c)
	a, ctx := connect(t, p.Addr(), nil)
	require.NoError(t, a.Create(ctx, Spec{Name: c.CreateTopic(t, "t", 6), Partitions: 6}))
	assert.Zero(t, p.Count(kmsg.CreateTopics))
}

func TestOffsetsAndPurge(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, ctx := connect(t, c.Addr(), nil)
		topic := c.CreateTopic(t, "t", 2)
		p0, p1 := record.TopicPartition{Topic: topic}, record.TopicPartition{Topic: topic, Partition: 1}
		c.ProduceAt(t, &kgo.Record{Topic: topic}, &kgo.Record{Topic: topic}, &kgo.Record{Topic: topic}, &kgo.Record{Topic: topic, Partition: 1})
		open := c.Client(t, kgo.TransactionalID(c.Name("txn")), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		require.NoError(t, open.BeginTransaction())
		require.NoError(t, open.ProduceSync(ctx, &kgo.Record{Topic: topic}).FirstErr())
		require.NoError(t, a.Purge(ctx, offsets{p0: 2, p1: -1}))

		for which, want := range map[Which]offsets{Start: {p0: 2, p1: 0}, StableEnd: {p0: 3, p1: 1}, End: {p0: 4, p1: 1}} {
			got, err := a.Offsets(ctx, which, []record.TopicPartition{p0, p1, p0})
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
		require.ErrorIs(t, a.Purge(ctx, offsets{p1: 99}), kerr.OffsetOutOfRange)
		require.NoError(t, open.EndTransaction(ctx, kgo.TryAbort))
	})
}

func TestCommitted(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, ctx := connect(t, c.Addr(), nil)
		topic, group := c.CreateTopic(t, "t", 2), c.Name("group")
		tps := []record.TopicPartition{{Topic: topic}, {Topic: topic, Partition: 1}}
		got, err := a.Committed(ctx, group, true, tps)
		require.NoError(t, err)
		assert.Empty(t, got)
		g, err := a.DescribeGroup(ctx, group)
		require.NoError(t, err)
		assert.Equal(t, StateDead, g.State)

		want := commits{tps[0]: {Offset: 0, Metadata: "m"}}
		require.NoError(t, a.SetCommitted(ctx, group, want))
		got, err = a.Committed(ctx, group, true, tps)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		groups, err := a.Groups(ctx)
		require.NoError(t, err)
		assert.Equal(t, StateEmpty, groups[group])
	})
}

func TestStableCommittedWaitsForAPendingTransaction(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		p := kafkatest.NewProxy(t, c)
		a, ctx := connect(t, p.Addr(), nil)
		topic, group := c.CreateTopic(t, "t", 1), c.Name("group")
		tps := []record.TopicPartition{{Topic: topic}}
		require.NoError(t, a.SetCommitted(ctx, group, commits{tps[0]: {Offset: 1}}))

		txn := c.Client(t, kgo.TransactionalID(c.Name("txn")), kgo.TransactionTimeout(time.Minute))
		require.NoError(t, txn.BeginTransaction())
		require.NoError(t, txn.ProduceSync(ctx, &kgo.Record{Topic: topic}).FirstErr())
		topics, err := a.Topics(ctx, topic)
		require.NoError(t, err)
		req := kmsg.NewPtrTxnOffsetCommitRequest()
		req.TransactionalID, req.Group = c.Name("txn"), group
		req.ProducerID, req.ProducerEpoch, err = txn.ProducerID(ctx)
		require.NoError(t, err)
		add := kmsg.NewPtrAddOffsetsToTxnRequest() // brokers before Kafka 4 need it
		add.TransactionalID, add.Group, add.ProducerID, add.ProducerEpoch = req.TransactionalID, group, req.ProducerID, req.ProducerEpoch
		added, err := add.RequestWith(ctx, txn)
		require.NoError(t, err)
		require.NoError(t, kerr.ErrorForCode(added.ErrorCode))
		req.Topics = []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: topic, TopicID: topics[topic].ID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 5, LeaderEpoch: -1}},
		}}
		resp, err := req.RequestWith(ctx, txn)
		require.NoError(t, err)
		require.NoError(t, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))

		got, err := a.Committed(ctx, group, false, tps)
		require.NoError(t, err)
		assert.EqualValues(t, 1, got[tps[0]].Offset)
		var once sync.Once
		p.Apply(proxy.Action{OnReply: func(kmsg.Response) {
			once.Do(func() { assert.NoError(t, txn.EndTransaction(ctx, kgo.TryCommit)) })
		}}, kmsg.OffsetFetch)
		got, err = a.Committed(ctx, group, true, tps)
		require.NoError(t, err)
		assert.EqualValues(t, 5, got[tps[0]].Offset)
	})
}

// warnings passes on what this package logs, and not what the Kafka client does.
type warnings struct {
	slog.Handler
	got chan slog.Record
}

func (warnings) Enabled(context.Context, slog.Level) bool { return true }
func (w warnings) Handle(_ context.Context, r slog.Record) error {
	w.got <- r.Clone()
	return nil
}

func TestOutagesAreLoggedAndRiddenOut(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "t", 1)
	p := kafkatest.NewProxy(t, c)
	p.Down()
	log := warnings{slog.DiscardHandler, make(chan slog.Record, 100)}
	a, ctx := connect(t, p.Addr(), slog.New(log))
	tps := []record.TopicPartition{{Topic: topic}}
	var calls sync.WaitGroup
	for _, call := range []func() error{
		func() error { _, err := a.Topics(ctx, topic); return err },
		func() error { _, err := a.Offsets(ctx, End, tps); return err },
		func() error { _, err := a.Committed(ctx, "g", true, tps); return err },
		func() error { _, err := a.DescribeGroup(ctx, "g"); return err },
		func() error { return a.Create(ctx, Spec{Name: "new", Partitions: 1}) },
	} {
		calls.Go(func() { assert.NoError(t, call()) })
	}
	select {
	case r := <-log.got:
		assert.Equal(t, slog.LevelWarn, r.Level)
		assert.Contains(t, r.Message, "unreachable")
	case <-ctx.Done():
		assert.Fail(t, "no warning")
	}
	p.Up()
	calls.Wait()
	assert.Less(t, len(log.got), 4, "one warning speaks for all calls")
}

func TestSilentBrokerIsLoggedDuringTheFirstAttempt(t *testing.T) {
	t.Parallel()
	p := kafkatest.NewProxy(t, kafkatest.Embedded(t))
	p.Apply(proxy.Action{Request: proxy.Hang})
	log := warnings{slog.DiscardHandler, make(chan slog.Record, 100)}
	a, ctx := connect(t, p.Addr(), slog.New(log))
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		<-log.got
		cancel()
	}()
	_, err := a.Topics(ctx, "orders")
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorContains(t, err, "cannot describe topics orders on brokers "+p.Addr())
	require.ErrorContains(t, err, "no answer")
}

func TestErrorAfterRetriesKeepsTheCause(t *testing.T) {
	c := kafkatest.Embedded(t)
	p := kafkatest.NewProxy(t, c)
	a, ctx := connect(t, p.Addr(), nil)
	topic := c.CreateTopic(t, "t", 1)
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Err: kerr.OffsetNotAvailable, Count: -1})
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.Intercept(func(*proxy.Request) proxy.Action {
		if p.Count(kmsg.ListOffsets) > 3 {
			cancel()
		}
		return proxy.Action{}
	}, kmsg.ListOffsets)
	_, err := a.Offsets(ctx, End, []record.TopicPartition{{Topic: topic}})
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, kerr.OffsetNotAvailable)
	require.ErrorContains(t, err, topic+"/0")
}

func TestLeaderAndCoordinatorMovesAreFollowed(t *testing.T) {
	c := kafkatest.Embedded(t, kfake.NumBrokers(3))
	a, ctx := connect(t, c.Addr(), nil)
	tps := []record.TopicPartition{{Topic: c.CreateTopic(t, "t", 1)}}
	for i := range int32(6) {
		require.NoError(t, c.Fake.MoveTopicPartition(tps[0].Topic, 0, i%3))
		c.Fake.RehashCoordinators()
		c.Produce(t, &kgo.Record{Topic: tps[0].Topic})
		ends, err := a.Offsets(ctx, End, tps)
		require.NoError(t, err)
		assert.EqualValues(t, i+1, ends[tps[0]])
		require.NoError(t, a.Purge(ctx, ends))
		require.NoError(t, a.SetCommitted(ctx, "g", commits{tps[0]: {Offset: int64(i)}}))
		c.Fake.RehashCoordinators()
		got, err := a.Committed(ctx, "g", true, tps)
		require.NoError(t, err)
		assert.EqualValues(t, i, got[tps[0]].Offset)
	}
}

func TestClosedClientFailsAtOnce(t *testing.T) {
	a, ctx := connect(t, kafkatest.Embedded(t).Addr(), nil)
	a.Close()
	_, err := a.Topics(ctx, "t")
	require.Error(t, err)
	require.NoError(t, ctx.Err())
}
