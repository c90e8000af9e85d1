package global

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/internal/storage/state"
)

var readUncommitted = config.Map{config.IsolationLevel: "read_uncommitted"}

// transact writes records to a topic of one partition, and waits until the marker shows.
func transact(t *testing.T, c *kafkatest.Cluster, end kgo.TransactionEndTry, records ...*kgo.Record) {
	t.Helper()
	client := c.Client(t, kgo.TransactionalID(c.Name("writer")))
	require.NoError(t, client.BeginTransaction())
	require.NoError(t, client.ProduceSync(t.Context(), records...).FirstErr())
	require.NoError(t, client.EndTransaction(t.Context(), end))
	last := records[len(records)-1]
	require.Eventually(t, func() bool {
		ends, err := kadm.NewClient(client).ListCommittedOffsets(t.Context(), last.Topic)
		return err == nil && ends[last.Topic][0].Offset > last.Offset+1
	}, testTimeout, 5*time.Millisecond)
}

func TestTopicsThatEndInMarkers(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "committed", 1)
		transact(t, c, kgo.TryCommit, pair(topic, "a", "1"), pair(topic, "b", "2"))
		for _, settings := range []config.Map{nil, readUncommitted} {
			assert.Equal(t, map[string]string{"a": "1", "b": "2"}, setup{addr: c.Addr(), topic: topic, settings: settings}.load(t).contents())
		}

		topic = c.CreateTopic(t, "mixed", 1)
		transact(t, c, kgo.TryCommit, pair(topic, "a", "1"))
		transact(t, c, kgo.TryAbort, pair(topic, "a", "2"), pair(topic, "b", "9"))
		dir := t.TempDir()
		uncommitted := setup{addr: c.Addr(), topic: topic, dir: dir, settings: readUncommitted}.load(t)
		assert.Equal(t, map[string]string{"a": "2", "b": "9"}, uncommitted.contents())
		uncommitted.stop(t)
		// The directory now holds aborted data, which a change of isolation.level must not inherit.
		assert.Equal(t, map[string]string{"a": "1"}, setup{addr: c.Addr(), topic: topic, dir: dir}.load(t).contents())

		topic = c.CreateTopic(t, "aborted", 1)
		transact(t, c, kgo.TryAbort, pair(topic, "a", "2"))
		assert.Empty(t, setup{addr: c.Addr(), topic: topic}.load(t).contents())
	})
}

func TestTheDefaultIsolationCostsNoPurgedRows(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic, dir := c.CreateTopic(t, "purged", 1), t.TempDir()
	c.Produce(t, pair(topic, "a", "1"), pair(topic, "b", "2"))
	setup{addr: c.Addr(), topic: topic, dir: dir, settings: readUncommitted}.load(t).stop(t)
	_, err := kadm.NewClient(c.Client(t)).DeleteRecords(t.Context(), kadm.Offsets{topic: {0: {Topic: topic, At: 1}}})
	require.NoError(t, err)
	transact(t, c, kgo.TryAbort, pair(topic, "b", "9"))
	assert.Equal(t, map[string]string{"a": "1", "b": "2"}, setup{addr: c.Addr(), topic: topic, dir: dir}.load(t).contents())
}

func TestAnOpenTransactionDoesNotBlockTheLoad(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "open", 1)
		c.Produce(t, pair(topic, "a", "1"))
		writer := c.Client(t, kgo.TransactionalID(c.Name("writer")))
		require.NoError(t, writer.BeginTransaction())
		require.NoError(t, writer.ProduceSync(t.Context(), pair(topic, "a", "2")).FirstErr())
		r := setup{addr: c.Addr(), topic: topic}.load(t)
		assert.Equal(t, map[string]string{"a": "1"}, r.contents())
		background(t.Context(), t, r.Follow)
		require.NoError(t, writer.EndTransaction(t.Context(), kgo.TryCommit))
		r.await(t, "a", "2")
	})
}

func TestKeysAreFoundOnAnyPartition(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "odd", 4)
		elsewhere := (record.PartitionFor([]byte("k"), 4) + 1) % 4
		k := at(elsewhere, pair(topic, "k", "v"))
		c.ProduceAt(t, k, pair(topic, "gone", "x"), &kgo.Record{Topic: topic, Key: []byte("gone")},
			&kgo.Record{Topic: topic, Value: []byte("no key")}, pair(topic, "", "empty key"), pair(topic, "empty value", ""))
		r := setup{addr: c.Addr(), topic: topic}.load(t)
		assert.Equal(t, map[string]string{"k": "v", "": "empty key", "empty value": ""}, r.contents())

		value, timestamp, ok, err := r.Get("table", []byte("k"), []byte("dst:"))
		require.NoError(t, err)
		assert.True(t, ok)
		assert.Equal(t, "dst:v", string(value))
		assert.Equal(t, k.Timestamp.UnixMilli(), timestamp)
		value, _, _, _ = r.Get("table", []byte("empty value"), nil)
		assert.NotNil(t, value)
	})
}

// spread writes n keys of 1,000 bytes over three partitions, in small batches.
func spread(t *testing.T, c *kafkatest.Cluster, topic string, n int) {
	t.Helper()
	var records []*kgo.Record
	for i := range n {
		records = append(records, at(int32(i%3), pair(topic, strconv.Itoa(i), fmt.Sprintf("%01000d", i))))
	}
	c.With(kgo.ProducerBatchMaxBytes(4096)).ProduceAt(t, records...)
}

func TestASlowLoadShowsProgressAndCanBeCancelled(t *testing.T) {
	const n = 3000
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "big", 3)
	spread(t, c, topic, n)
	p := kafkatest.NewProxy(t, c)
	p.Throttle(50_000) // a minute for all of it
	s := setup{addr: p.Addr(), topic: topic, dir: t.TempDir(), settings: config.Map{"max.partition.fetch.bytes": 4096}}
	r := s.start(t)
	ctx, cancel := context.WithCancel(t.Context())
	loaded := background(ctx, t, r.Load)
	require.Eventually(t, func() bool { return r.records() > 0 }, testTimeout, time.Millisecond)
	assert.EqualValues(t, n/3, r.Progress()[2].End)
	_, _, _, err := r.Get("table", []byte("0"), nil)
	require.ErrorIs(t, err, ErrNotReady)
	require.ErrorIs(t, r.Follow(ctx), ErrBusy)
	cancel()
	require.ErrorIs(t, loaded(), context.Canceled)
	assert.False(t, r.Ready())
	require.ErrorIs(t, r.Follow(t.Context()), ErrNotReady)
	first := r.records()
	r.stop(t)

	p.Throttle(0)
	r = s.load(t)
	assert.Len(t, r.contents(), n)
	assert.EqualValues(t, n, first+r.records(), "the second load resumed")
}

func TestAStuckPartitionFailsTheLoad(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "stuck", 2)
	c.ProduceAt(t, at(1, pair(topic, "b", "1")))
	p := kafkatest.NewProxy(t, c)
	heal := p.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
		fetched, _ := resp.(*kmsg.FetchResponse)
		for _, topic := range fetched.Topics {
			for i := range topic.Partitions {
				if part := &topic.Partitions[i]; part.Partition == 1 {
					part.ErrorCode, part.RecordBatches = 6, nil // NOT_LEADER_OR_FOLLOWER
				}
			}
		}
	}}, kmsg.Fetch)
	r := setup{addr: p.Addr(), topic: topic, settings: config.Map{"task.timeout.ms": 2000}}.start(t)

	// Updates to the other partition must not count as progress.
	ctx, cancel := context.WithCancel(t.Context())
	writer := c.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	written := background(ctx, t, func(ctx context.Context) error {
		for ctx.Err() == nil {
			writer.ProduceSync(ctx, pair(topic, "a", "1"))
			time.Sleep(20 * time.Millisecond)
		}
		return nil
	})
	err := r.tryLoad(t)
	cancel()
	require.NoError(t, written())
	require.ErrorContains(t, err, "(task.timeout.ms=2000): topic "+topic+", partition 1 is at offset 0 of 1")
	assert.False(t, r.Ready())

	heal()
	require.NoError(t, r.tryLoad(t))
	assert.Equal(t, map[string]string{"a": "1", "b": "1"}, r.contents())
}

func TestASlowLayoutIsNotAStall(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "slow", 1)
	c.Produce(t, pair(topic, "a", "1"))
	const limit = 2 * time.Second
	r := setup{addr: c.Addr(), topic: topic, settings: config.Map{"task.timeout.ms": limit}, layout: func(p *state.Partition, r *record.Record) error {
		time.Sleep(limit + limit/10)
		return count(p, r)
	}}.load(t)
	assert.Equal(t, "1", r.contents()["n"])
}

func TestLiveAndLoadedRecordsTakeTheSamePath(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		s := setup{addr: c.Addr(), topic: c.CreateTopic(t, "upper", 1), layout: func(p *state.Partition, r *record.Record) error {
			state.PutValue(p, r.Key, bytes.ToUpper(r.Value), r.Time)
			return nil
		}}
		live := s.load(t)
		background(t.Context(), t, live.Follow)
		c.Produce(t, pair(s.topic, "a", "x"))
		live.await(t, "a", "X")
		live.stop(t)
		assert.Equal(t, map[string]string{"a": "X"}, s.load(t).contents())
	})
}

// count is a layout that shows any record applied twice or not at all.
func count(p *state.Partition, _ *record.Record) error {
	value, _, _ := state.GetValue(p, []byte("n"))
	n, _ := strconv.Atoi(string(value))
	state.PutValue(p, []byte("n"), []byte(strconv.Itoa(n+1)), 0)
	return nil
}

func TestALayoutsFailureStopsTheLoadAndLosesNothing(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "counted", 3)
	spread(t, c, topic, 300)
	s := setup{addr: c.Addr(), topic: topic, dir: t.TempDir(), memory: 16 << 10}
	refusal := errors.New("refused")
	for offset := int64(10); offset < 100; offset += 20 {
		s.layout = func(p *state.Partition, r *record.Record) error {
			p.Put(r.Key, r.Value) // fills the budget, so that commits fall within chunks
			if _ = count(p, r); string(r.Key) != strconv.FormatInt(3*offset+2, 10) {
				return nil
			}
			if offset == 50 {
				panic("boom")
			}
			return refusal
		}
		r := s.start(t)
		err := r.tryLoad(t)
		require.ErrorContains(t, err, fmt.Sprintf("topic %s, partition 2, offset %d: ", topic, offset))
		assert.Equal(t, offset != 50, errors.Is(err, refusal))
		assert.False(t, r.Ready())
		r.stop(t)
	}
	s.layout = count
	r := s.load(t)
	assert.Equal(t, "300", r.contents()["n"])
	assert.Less(t, r.records(), int64(300), "earlier loads were kept")
}

func TestACrashBetweenPositionsAndData(t *testing.T) {
	c := kafkatest.Embedded(t)
	s := setup{addr: c.Addr(), topic: c.CreateTopic(t, "counted", 3), dir: t.TempDir(), layout: count}
	spread(t, c, s.topic, 30)
	r := s.load(t)
	// The next commit gets only as far as its positions.
	table := r.stores[0]
	require.NoError(t, table.savePositions(positions{s.topic, table.topicID, true, []position{{offset: 20}, {offset: 20}, {offset: 20}}}.encode()))
	r.stop(t)
	spread(t, c, s.topic, 30)
	r = s.load(t)
	assert.Equal(t, "60", r.contents()["n"])
	assert.EqualValues(t, 30, r.records())

	require.NoError(t, r.db.SetMeta(table.metaName(), []byte("garbage")))
	r.stop(t)
	r = s.load(t)
	assert.Equal(t, "60", r.contents()["n"])
	assert.EqualValues(t, 60, r.records(), "without positions, the store starts afresh")
}

func TestStateThatCannotBeResumedIsReloaded(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		admin := kadm.NewClient(c.Client(t))
		topic := c.CreateTopic(t, "changing", 1)
		s := setup{addr: c.Addr(), topic: topic, dir: t.TempDir()}
		requireLoads := func(want map[string]string) *rig {
			r := s.load(t)
			require.Equal(t, want, r.contents())
			return r
		}
		c.Produce(t, pair(topic, "a", "1"))
		requireLoads(map[string]string{"a": "1"}).stop(t)

		// The tombstone is purged before the store sees it.
		c.Produce(t, &kgo.Record{Topic: topic, Key: []byte("a")}, pair(topic, "b", "2"))
		_, err := admin.DeleteRecords(t.Context(), kadm.Offsets{topic: {0: {Topic: topic, At: 2}}})
		require.NoError(t, err)
		r := requireLoads(map[string]string{"b": "2"})

		followed := background(t.Context(), t, r.Follow)
		_, err = admin.DeleteTopic(t.Context(), topic)
		require.NoError(t, err)
		c.CreateTopic(t, "changing", 1)
		c.Produce(t, pair(topic, "c", "1"), pair(topic, "d", "1"), pair(topic, "d", "2"), pair(topic, "d", "3"))
		require.ErrorContains(t, followed(), "deleted and created again")
		assert.Equal(t, map[string]string{"b": "2"}, r.contents(), "readers never see an emptied store")
		r.stop(t)
		requireLoads(map[string]string{"c": "1", "d": "3"}).stop(t)

		_, err = admin.DeleteTopic(t.Context(), topic)
		require.NoError(t, err)
		c.CreateTopic(t, "changing", 1)
		c.Produce(t, pair(topic, "e", "1"), pair(topic, "f", "1"), pair(topic, "f", "2"), pair(topic, "f", "3"), pair(topic, "f", "4"))
		requireLoads(map[string]string{"e": "1", "f": "4"})
	})
}

func TestALogThatDivergedDuringAStopIsReloaded(t *testing.T) {
	c := kafkatest.Embedded(t)
	p := kafkatest.NewProxy(t, c)
	s := setup{addr: p.Addr(), topic: c.CreateTopic(t, "elected", 1), dir: t.TempDir()}
	c.Produce(t, pair(s.topic, "a", "1"), pair(s.topic, "b", "2"))
	s.load(t).stop(t)
	p.Intercept(func(r *proxy.Request) proxy.Action {
		known := r.Body.(*kmsg.FetchRequest).Topics[0].Partitions[0].LastFetchedEpoch == 0
		return proxy.Action{OnReply: func(resp kmsg.Response) {
			if answer := &resp.(*kmsg.FetchResponse).Topics[0].Partitions[0]; known {
				answer.DivergingEpoch.EndOffset = 1
			} else if len(answer.RecordBatches) > 0 {
				answer.RecordBatches[15] = 1 // the batch's leader epoch
			}
		}}
	}, kmsg.Fetch)
	require.NoError(t, c.Fake.MoveTopicPartition(s.topic, 0, 0))
	assert.EqualValues(t, 2, s.load(t).records())
}

func TestRetentionOvertakesALoad(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "purged", 1)
	c.Produce(t, pair(topic, "a", "1"), pair(topic, "b", "2"))
	admin := kadm.NewClient(c.Client(t))
	p := kafkatest.NewProxy(t, c)
	var once sync.Once
	p.Intercept(func(*proxy.Request) proxy.Action {
		once.Do(func() {
			_, err := admin.DeleteRecords(t.Context(), kadm.Offsets{topic: {0: {Topic: topic, At: 1}}})
			assert.NoError(t, err)
		})
		return proxy.Action{}
	}, kmsg.Fetch)
	assert.Equal(t, map[string]string{"b": "2"}, setup{addr: p.Addr(), topic: topic}.load(t).contents())
}

func TestFollowsThroughAnOutageAndNewPartitions(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "live", 1)
		c.Produce(t, pair(topic, "a", "1"))
		p := kafkatest.NewProxy(t, c)
		r := setup{addr: p.Addr(), topic: topic, settings: config.Map{"metadata.max.age.ms": 100, "retries": 0, "task.timeout.ms": 30_000}}.load(t)
		r.stall = time.Millisecond // an outage longer than task.timeout.ms is no failure now
		ctx, cancel := context.WithCancel(t.Context())
		followed := background(ctx, t, r.Follow)

		p.Down()
		c.Produce(t, pair(topic, "a", "2"))
		time.Sleep(200 * time.Millisecond)
		r.await(t, "a", "1")
		p.Up()
		r.await(t, "a", "2")

		_, err := kadm.NewClient(c.Client(t)).UpdatePartitions(t.Context(), 2, topic)
		require.NoError(t, err)
		require.Eventually(t, func() bool { return len(r.Progress()) == 2 }, testTimeout, 5*time.Millisecond)
		c.ProduceAt(t, at(1, pair(topic, "b", "1")))
		r.await(t, "b", "1")
		cancel()
		require.NoError(t, followed())

		followed = background(t.Context(), t, r.Follow)
		c.ProduceAt(t, pair(topic, "a", "3"))
		r.await(t, "a", "3")
		r.Close()
		require.NoError(t, followed())
		require.ErrorIs(t, r.Readable(), ErrClosed)
	})
}

func TestAKeyOnTwoPartitionsHasItsLaterRecord(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic, want, began := c.CreateTopic(t, "grown", 3), map[string]string{}, time.Now().Add(-time.Hour)
		var records []*kgo.Record
		for version := range 2 {
			for k := range 300 {
				r := at(int32(k+version*(1+k/3%2))%3, pair(topic, fmt.Sprint("k", k), fmt.Sprint(version)))
				if want[string(r.Key)] = string(r.Value); version == 1 && k%5 == 0 {
					r.Value = nil
					delete(want, string(r.Key))
				}
				r.Timestamp, records = began.Add(time.Duration(len(records))*time.Millisecond), append(records, r)
			}
		}
		for batch := range slices.Chunk(records, 100) {
			c.ProduceAt(t, batch...)
		}
		assert.Equal(t, want, setup{addr: c.Addr(), topic: topic, settings: config.Map{"max.partition.fetch.bytes": 1000}}.load(t).contents())
	})
}

func TestTheMostSpecificSettingReachesTheWire(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "sized", 1)
	c.Produce(t, pair(topic, "a", "1"))
	p := kafkatest.NewProxy(t, c)
	p.Intercept(func(r *proxy.Request) proxy.Action {
		assert.Equal(t, "app-global-consumer", r.ClientID)
		if fetch, ok := r.Body.(*kmsg.FetchRequest); ok {
			assert.EqualValues(t, 40_004, fetch.Topics[0].Partitions[0].PartitionMaxBytes)
			assert.EqualValues(t, 2_000_002, fetch.MaxBytes)
		}
		return proxy.Action{}
	})
	setup{addr: p.Addr(), topic: topic, settings: config.Map{
		"application.id":            "app",
		"max.partition.fetch.bytes": 10_001, "consumer.max.partition.fetch.bytes": 20_002,
		"restore.consumer.max.partition.fetch.bytes": 30_003, "global.consumer.max.partition.fetch.bytes": 40_004,
		"fetch.max.bytes": 1_000_001, "consumer.fetch.max.bytes": 2_000_002,
	}}.load(t).stop(t)
	assert.Positive(t, p.Count(kmsg.Fetch))
}
