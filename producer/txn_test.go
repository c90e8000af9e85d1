package producer_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/producer"
)

// scenarios hold with KIP-890 (v2) and without.
var scenarios = map[string]func(t *testing.T, r *rig, v2 bool){
	"commit and abort":             commitAndAbort,
	"offsets only":                 offsetsOnly,
	"fencing":                      fencing,
	"fenced with offsets only":     fencedWithOffsetsOnly,
	"failed record":                failedRecord,
	"failed offsets":               failedOffsets,
	"rebalance":                    rebalance,
	"transaction timeout":          transactionTimeout,
	"stuck record":                 stuckRecord,
	"unanswered commit":            unansweredCommit,
	"commit that arrives too late": tornCommit,
	"close":                        closeAborts,
}

func runScenarios(t *testing.T, v2 bool, cluster func(*testing.T) *kafkatest.Cluster) {
	t.Helper()
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) { scenario(t, newRig(t, cluster(t), 1), v2) })
	}
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		runScenarios(t, true, func(t *testing.T) *kafkatest.Cluster { return kafkatest.Embedded(t) })
	})
	t.Run("embedded v1", func(t *testing.T) {
		t.Parallel()
		runScenarios(t, false, func(t *testing.T) *kafkatest.Cluster {
			return kafkatest.Embedded(t, kfake.MaxVersions(kversion.V3_9_0()))
		})
	})
	t.Run("kafka", func(t *testing.T) {
		c := kafkatest.Kafka(t)
		runScenarios(t, true, func(*testing.T) *kafkatest.Cluster { return c })
	})
	for name, o := range map[string]apache.Options{
		"kafka v1":  {FormatArgs: []string{"--feature", "transaction.version=1"}},
		"kafka 3.9": {Version: apache.Previous},
	} {
		t.Run(name, func(t *testing.T) {
			c := kafkatest.At(t, kafkatest.Apache(t, o).Addr())
			runScenarios(t, false, func(*testing.T) *kafkatest.Cluster { return c })
		})
	}
}

// begin returns a new producer of the rig's transactional id, in a transaction.
func (r *rig) begin(settings config.Map) *producer.Producer {
	r.t.Helper()
	all := config.Map{"transactional.id": r.Name("txn")}
	for key, value := range settings {
		all[key] = value
	}
	p := r.open(all)
	require.NoError(r.t, p.Begin(r.t.Context()))
	return p
}

func (r *rig) offer(p *producer.Producer, next int64) error {
	return p.SendOffsets(r.t.Context(), producer.Group{ID: r.Name("group")}, producer.Offset{Topic: r.topic, Next: next, Metadata: "m"})
}

// requireOffset checks the group's offset, once no transaction holds one pending.
func (r *rig) requireOffset(want int64) {
	r.t.Helper()
	client := r.Client(r.t)
	var got kmsg.OffsetFetchResponseTopicPartition
	require.Eventually(r.t, func() bool {
		req := kmsg.NewPtrOffsetFetchRequest()
		req.Group, req.RequireStable = r.Name("group"), true
		req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: r.topic, Partitions: []int32{0}}}
		resp, err := req.RequestWith(r.t.Context(), client)
		if err == nil && resp.ErrorCode == kerr.GroupIDNotFound.Code {
			got.Offset = -1
			return true
		}
		if err != nil || resp.ErrorCode != 0 || len(resp.Topics) == 0 {
			return false
		}
		got = resp.Topics[0].Partitions[0]
		return got.ErrorCode == 0
	}, testTimeout, tick)
	require.Equal(r.t, want, got.Offset)
	if want >= 0 {
		require.Equal(r.t, "m", *got.Metadata)
	}
}

// commit runs a whole transaction.
func (r *rig) commit(p *producer.Producer, values ...string) {
	r.t.Helper()
	require.NoError(r.t, p.Begin(r.t.Context()))
	r.send(p, values...)
	require.NoError(r.t, p.Commit(r.t.Context()))
}

func commitAndAbort(t *testing.T, r *rig, v2 bool) {
	ctx := t.Context()
	p := r.begin(config.Map{"linger.ms": forever})
	r.send(p, "a", "b")
	require.NoError(t, r.offer(p, 2))
	require.NoError(t, p.Flush(ctx))
	require.Empty(t, r.ReadAll(t, r.topic), "hidden until committed")
	require.NoError(t, p.Commit(ctx))
	r.requireOffset(2)

	require.NoError(t, p.Begin(ctx))
	r.send(p, "aborted")
	require.NoError(t, r.offer(p, 3))
	require.NoError(t, p.Abort(ctx))
	r.commit(p)
	r.commit(p, "c")
	r.requireValues("a", "b", "c")
	r.requireOffset(2)

	assert.Equal(t, !v2, r.proxy.Count(kmsg.AddPartitionsToTxn) > 0)
	assert.Equal(t, !v2, r.proxy.Count(kmsg.AddOffsetsToTxn) > 0)
	assert.GreaterOrEqual(t, r.seen()[0].ProducerID, int64(0), "transactional.id implies idempotence")
}

func offsetsOnly(t *testing.T, r *rig, _ bool) {
	ctx := t.Context()
	p := r.begin(nil)
	for next := range int64(3) {
		require.NoError(t, r.offer(p, next))
		require.NoError(t, p.Commit(ctx))
		r.requireOffset(next)
		r.commit(p, "between")
		require.NoError(t, p.Begin(ctx))
	}
	require.NoError(t, r.offer(p, 9))
	require.NoError(t, p.Abort(ctx))
	r.requireOffset(2)
	r.commit(p, "last")
	r.requireValues("between", "between", "between", "last")
	r.requireOffset(2)
}

func fencing(t *testing.T, r *rig, _ bool) {
	ctx := t.Context()
	old := r.begin(nil)
	r.send(old, "committed")
	require.NoError(t, old.Commit(ctx))
	require.NoError(t, old.Begin(ctx))
	r.send(old, "zombie")
	require.NoError(t, r.offer(old, 1))
	require.NoError(t, old.Flush(ctx))

	next := r.begin(nil)
	r.requireOffset(-1) // settled, so not pending
	require.ErrorIs(t, old.Commit(ctx), producer.ErrFenced)
	require.ErrorIs(t, old.Abort(ctx), producer.ErrFenced)
	require.ErrorIs(t, old.Begin(ctx), producer.ErrFenced)
	require.ErrorIs(t, old.Send(ctx, r.record("zombie"), nil), producer.ErrFenced)

	// A zombie that learns of it from a record, and aborts, must not fence its successor.
	last := r.begin(nil)
	_, err := next.SendSync(ctx, r.record("zombie"))
	require.Error(t, err)
	require.ErrorIs(t, next.Abort(ctx), producer.ErrFenced)
	r.send(last, "successor")
	require.NoError(t, last.Commit(ctx))
	r.requireValues("committed", "successor")
}

func fencedWithOffsetsOnly(t *testing.T, r *rig, _ bool) {
	old := r.begin(nil)
	require.NoError(t, r.offer(old, 1))
	r.begin(nil)
	require.ErrorIs(t, old.Commit(t.Context()), producer.ErrFenced)
	r.requireOffset(-1)
}

func failedRecord(t *testing.T, r *rig, _ bool) {
	ctx := t.Context()
	p := r.begin(nil)
	for _, fail := range []func(){
		func() { // at the broker, unseen by the caller
			r.refuse(1, kerr.InvalidRecord.Code)
			r.send(p, "refused")
		},
		func() { require.Error(t, p.Send(ctx, r.record(strings.Repeat("x", 2<<20)), nil)) },
		func() { require.Error(t, producer.To(p, brokenTopic(r.topic)).Send(ctx, "k", "v", nil)) },
	} {
		_, err := p.SendSync(ctx, r.record("good, but aborted"))
		require.NoError(t, err)
		require.NoError(t, r.offer(p, 1))
		fail()
		require.ErrorIs(t, p.Commit(ctx), producer.ErrMustAbort)
		require.ErrorIs(t, p.Commit(ctx), producer.ErrMustAbort, "asking again does not help")
		require.NoError(t, p.Abort(ctx))
		require.NoError(t, p.Begin(ctx))
	}
	r.send(p, "kept")
	require.NoError(t, p.Commit(ctx))
	r.requireValues("kept")
	r.requireOffset(-1)
}

// refuseOffsets answers the next TxnOffsetCommit with code.
func (r *rig) refuseOffsets(code int16) {
	remove := make(chan func(), 1)
	remove <- r.proxy.Intercept(func(req *proxy.Request) proxy.Action {
		(<-remove)()
		resp, _ := req.Body.ResponseKind().(*kmsg.TxnOffsetCommitResponse)
		resp.Topics = []kmsg.TxnOffsetCommitResponseTopic{
			{Topic: r.topic, Partitions: []kmsg.TxnOffsetCommitResponseTopicPartition{{ErrorCode: code}}},
		}
		return proxy.Action{Answer: resp}
	}, kmsg.TxnOffsetCommit)
}

func failedOffsets(t *testing.T, r *rig, _ bool) {
	ctx := t.Context()
	p := r.begin(nil)
	for _, code := range []*kerr.Error{kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.TransactionAbortable} {
		r.send(p, "aborted")
		r.refuseOffsets(code.Code)
		require.ErrorIs(t, r.offer(p, 1), code)
		require.ErrorIs(t, p.Commit(ctx), producer.ErrMustAbort)
		require.NoError(t, p.Abort(ctx))
		require.NoError(t, p.Begin(ctx))
	}
	r.send(p, "kept")
	r.refuseOffsets(kerr.ConcurrentTransactions.Code)
	require.NoError(t, r.offer(p, 2), "retried")
	require.NoError(t, p.Commit(ctx))
	r.requireValues("kept")
	r.requireOffset(2)
}

func rebalance(t *testing.T, r *rig, _ bool) {
	ctx := t.Context()
	group := r.join()
	stale := group
	stale.Generation++
	offset := producer.Offset{Topic: r.topic, Next: 7, Metadata: "m"}

	p := r.begin(nil)
	r.send(p, "kept")
	require.ErrorIs(t, p.SendOffsets(ctx, stale, offset), kerr.IllegalGeneration)
	require.NoError(t, p.SendOffsets(ctx, group, offset))
	require.NoError(t, p.Commit(ctx))
	r.requireValues("kept")
	r.requireOffset(7)
}

// join makes a member of the rig's group.
func (r *rig) join() producer.Group {
	r.t.Helper()
	group := producer.Group{ID: r.Name("group")}
	client := r.Client(r.t, kgo.ConsumerGroup(group.ID), kgo.ConsumeTopics(r.topic), kgo.DisableAutoCommit())
	require.Eventually(r.t, func() bool {
		group.MemberID, group.Generation = client.GroupMetadata()
		return group.Generation > 0
	}, testTimeout, tick)
	return group
}

func transactionTimeout(t *testing.T, r *rig, _ bool) {
	ctx := t.Context()
	p := r.begin(config.Map{"transaction.timeout.ms": 500})
	if _, err := p.SendSync(ctx, r.record("too slow")); err != nil {
		require.ErrorIs(t, err, producer.ErrFenced) // on a slow machine, even the record can be too late
	}
	r.Produce(t, &kgo.Record{Topic: r.topic, Value: []byte("behind it")})
	r.requireValues("behind it") // so the broker has aborted the transaction
	require.ErrorIs(t, p.Commit(ctx), producer.ErrFenced)
	r.requireValues("behind it")
}

func stuckRecord(t *testing.T, r *rig, _ bool) {
	ctx := t.Context()
	p := r.begin(nil)
	r.once(proxy.Action{Reply: proxy.Hang}, kmsg.Produce)
	failed := make(chan error, 1)
	require.NoError(t, p.Send(ctx, r.record("stuck"), func(_ producer.Receipt, err error) { failed <- err }))
	r.awaitSent(1)
	require.ErrorIs(t, p.Commit(soon(t)), producer.ErrMustAbort)
	require.NoError(t, p.Abort(ctx))
	require.ErrorContains(t, receive(t, failed), "aborted")
	r.commit(p, "kept")
	r.requireValues("kept")
}

func unansweredCommit(t *testing.T, r *rig, _ bool) {
	p := r.begin(nil)
	_, err := p.SendSync(t.Context(), r.record("committed"))
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.once(proxy.Action{Reply: proxy.Hang, OnReply: func(kmsg.Response) { cancel() }}, kmsg.EndTxn)
	require.ErrorIs(t, p.Commit(ctx), producer.ErrOutcomeUnknown)
	require.ErrorIs(t, p.Abort(t.Context()), producer.ErrOutcomeUnknown, "it must not claim to have aborted")
	r.requireValues("committed")
}

// tornCommit loses the first transaction's commit request, which the producer repeats, and delivers
// it in the middle of the second.
func tornCommit(t *testing.T, r *rig, _ bool) {
	ctx := t.Context()
	p := r.begin(nil)
	r.send(p, "first")
	held := make(chan kmsg.EndTxnRequest, 1)
	var first sync.Once
	r.proxy.Intercept(func(req *proxy.Request) (action proxy.Action) {
		first.Do(func() {
			body, _ := req.Body.(*kmsg.EndTxnRequest)
			held <- *body
			action.Request = proxy.Drop
		})
		return action
	}, kmsg.EndTxn)
	require.NoError(t, p.Commit(ctx))

	require.NoError(t, p.Begin(ctx))
	_, err := p.SendSync(ctx, r.record("torn"))
	require.NoError(t, err)
	late, versions := receive(t, held), kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), late.Version)
	_, err = late.RequestWith(ctx, r.Client(t, kgo.MaxVersions(versions)))
	require.NoError(t, err)
	require.NoError(t, p.Abort(ctx))
	r.commit(p, "third")
	r.requireValues("first", "third")
}

func closeAborts(t *testing.T, r *rig, _ bool) {
	p := r.begin(config.Map{"transaction.timeout.ms": 10 * time.Minute})
	_, err := p.SendSync(t.Context(), r.record("abandoned"))
	require.NoError(t, err)
	require.ErrorContains(t, p.Close(t.Context()), "aborted")
	r.Produce(t, &kgo.Record{Topic: r.topic, Value: []byte("behind it")})
	r.requireValues("behind it")
}

func TestTransactionMisuse(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t, kafkatest.Embedded(t), 1), t.Context()
	plain := r.open(nil)
	for _, err := range []error{plain.InitTransactions(ctx), plain.Begin(ctx), r.offer(plain, 1), plain.Commit(ctx), plain.Abort(ctx)} {
		require.ErrorContains(t, err, "need the setting transactional.id")
	}
	p := r.open(config.Map{"transactional.id": "id"})
	for _, err := range []error{p.Send(ctx, r.record("v"), nil), r.offer(p, 1), p.Commit(ctx)} {
		require.ErrorContains(t, err, "call Begin")
	}
	require.NoError(t, p.Abort(ctx))
	require.NoError(t, p.Begin(ctx))
	require.ErrorContains(t, p.Begin(ctx), "already open")
	require.NoError(t, p.Close(ctx))
	require.ErrorIs(t, p.Begin(ctx), producer.ErrClosed)

	_, err := config.NewProducer(config.Map{"bootstrap.servers": r.Addr(), "transactional.id": "id", "enable.idempotence": false})
	require.ErrorContains(t, err, "transactional.id")
	require.ErrorContains(t, err, "enable.idempotence")
}

func TestTransactionTimeoutSetting(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		var asked atomic.Int32
		r.proxy.Intercept(func(req *proxy.Request) proxy.Action {
			body, _ := req.Body.(*kmsg.InitProducerIDRequest)
			asked.Store(body.TransactionTimeoutMillis)
			return proxy.Action{}
		}, kmsg.InitProducerID)
		r.begin(nil)
		assert.EqualValues(t, 60000, asked.Load())
		p := r.open(config.Map{"transactional.id": r.Name("slow"), "transaction.timeout.ms": time.Hour})
		assert.ErrorContains(t, p.Begin(t.Context()), "transaction.max.timeout.ms")
	})
}

func TestAClusterTooSmallForTheTransactionLog(t *testing.T) {
	check := func(t *testing.T, addr string) {
		t.Helper()
		p := open(t, addr, config.Map{"transactional.id": "id", "max.block.ms": 300})
		require.EventuallyWithT(t, func(c *assert.CollectT) { // a slow machine may not get its answer in time
			err := p.Begin(t.Context())
			assert.ErrorIs(c, err, producer.ErrTimeout)
			assert.ErrorContains(c, err, "transaction.state.log.replication.factor")
		}, testTimeout, tick)
	}
	t.Run("embedded", func(t *testing.T) {
		px := kafkatest.NewProxy(t, kafkatest.Embedded(t))
		px.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
			found, _ := resp.(*kmsg.FindCoordinatorResponse)
			found.Coordinators[0].ErrorCode = kerr.CoordinatorNotAvailable.Code
		}}, kmsg.FindCoordinator)
		check(t, px.Addr())
	})
	t.Run("kafka", func(t *testing.T) {
		o := apache.Options{Properties: map[string]string{"transaction.state.log.replication.factor": "3"}}
		check(t, kafkatest.Apache(t, o).Addr())
	})
}
