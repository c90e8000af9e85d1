package streams_test

import (
	"fmt"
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
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

func through(p *kafkatest.Proxy) config.Map { return config.Map{config.BootstrapServers: p.Addr()} }

// once applies an action to the next request of a kind, and closes the result when it comes.
func once(p *kafkatest.Proxy, key kmsg.Key, action func(*proxy.Request) proxy.Action) <-chan struct{} {
	var used atomic.Bool
	hit := make(chan struct{})
	p.Intercept(func(r *proxy.Request) proxy.Action {
		if used.Swap(true) {
			return proxy.Action{}
		}
		defer close(hit)
		return action(r)
	}, key)
	return hit
}

func closed(c <-chan struct{}) func() bool {
	return func() bool {
		select {
		case <-c:
			return true
		default:
			return false
		}
	}
}

func TestOutagesAreRiddenOut(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		y, p := newTally(t, c, 2), kafkatest.NewProxy(t, c)
		p.Down()
		app := newInstance(t, c, y.topology(), guarantee, through(p)).start()
		app.awaitLog("level=WARN")
		assert.Contains(t, app.log.String(), p.Addr(), "an unreachable broker is named while the app keeps trying")
		p.Up()
		y.send(500)
		app.await("the commit", func() bool { return app.Totals().Repartitioned == 500 })
		p.Down()
		y.send(500)
		time.Sleep(500 * time.Millisecond)
		p.Up()
		y.check()
		app.stop()
	})
}

func TestALastingOutageEndsTheApp(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	p := kafkatest.NewProxy(t, c)
	p.Down()
	err := newInstance(t, c, newTally(t, c, 1).topology(), through(p), config.Map{config.TaskTimeoutMs: 500}).start().wait()
	require.ErrorContains(t, err, "task.timeout.ms=500")
	require.ErrorContains(t, err, p.Addr())
}

func TestRunningOutOfProducerRetriesResumesFromTheLastCommit(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
	c.Produce(t, records(in, "a=1", "b=2")...)
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: out, Err: kerr.NotEnoughReplicas, Count: 2})
	app := newInstance(t, c, fussy(t, in, out), config.Map{config.Retries: 0})
	app.toEnd()
	assert.Equal(t, []string{"a=1", "b=2"}, topicPairs(t, c, out))
	assert.Contains(t, app.log.String(), "going back to the last commit")
}

// bothProtocols runs f with transactions as after KIP-890 on each broker, and as before it.
func bothProtocols(t *testing.T, f func(*testing.T, *kafkatest.Cluster)) {
	kafkatest.Each(t, f)
	t.Run("before KIP-890", func(t *testing.T) { f(t, kafkatest.Embedded(t, kfake.MaxVersions(kversion.V3_7_0()))) })
}

func TestExactlyOnceThroughFailedCommits(t *testing.T) {
	t.Parallel()
	serverError := func(r kmsg.Response) { r.(*kmsg.EndTxnResponse).ErrorCode = kerr.UnknownServerError.Code }
	for name, action := range map[string]func(*proxy.Request) proxy.Action{
		"request lost":       func(*proxy.Request) proxy.Action { return proxy.Action{Request: proxy.Drop} },
		"reply lost":         func(*proxy.Request) proxy.Action { return proxy.Action{Reply: proxy.Drop} },
		"error, but applied": func(*proxy.Request) proxy.Action { return proxy.Action{OnReply: serverError} },
		"error, not applied": func(r *proxy.Request) proxy.Action {
			reply := r.Body.ResponseKind()
			serverError(reply)
			return proxy.Action{Answer: reply}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bothProtocols(t, func(t *testing.T, c *kafkatest.Cluster) {
				y, p := newTally(t, c, 2), kafkatest.NewProxy(t, c)
				app := newInstance(t, c, y.topology(streams.WithoutCache()), exactlyOnce, through(p)).start()
				for range 2 {
					hit := once(p, kmsg.EndTxn, action)
					y.send(500)
					app.await("the fault", closed(hit))
					y.check()
				}
				assert.Len(t, c.ReadAll(t, y.out), 1000)
			})
		})
	}
}

func TestExactlyOnceThroughAnAbortWhileTheInputLeaderMoves(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t, kfake.NumBrokers(3))
	y := newTally(t, c, 1)
	app := newInstance(t, c, y.topology(streams.WithoutCache()), exactlyOnce).start()
	for round := range int32(4) {
		c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.UnknownServerError, Count: 1})
		y.send(250)
		require.NoError(t, c.Fake.MoveTopicPartition(y.in, 0, round%3))
		y.check()
	}
	assert.Len(t, c.ReadAll(t, y.out), 1000)
	assert.Contains(t, app.log.String(), "going back to the last commit")
}

// A commit request that the client gave up on arrives in the middle of a later transaction, which
// then aborts. It must not commit that transaction's first half.
func TestALateCommitRequestTearsNoTransaction(t *testing.T) {
	t.Parallel()
	bothProtocols(t, func(t *testing.T, c *kafkatest.Cluster) {
		y, p := newTally(t, c, 2), kafkatest.NewProxy(t, c)
		app := newInstance(t, c, y.topology(streams.WithoutCache()), exactlyOnce, through(p)).start()
		var late *kmsg.EndTxnRequest
		held := once(p, kmsg.EndTxn, func(r *proxy.Request) proxy.Action {
			late = r.Body.(*kmsg.EndTxnRequest)
			return proxy.Action{Request: proxy.Drop}
		})
		y.send(300)
		app.await("the first commit", closed(held))
		y.check()

		versions := kversion.Stable()
		versions.SetMaxKeyVersion(int16(kmsg.EndTxn), late.Version)
		direct := c.Client(t, kgo.MaxVersions(versions))
		released := once(p, kmsg.TxnOffsetCommit, func(r *proxy.Request) proxy.Action {
			_, _ = late.RequestWith(t.Context(), direct) // Whether it is refused is the broker's affair.
			reply := r.Body.ResponseKind().(*kmsg.TxnOffsetCommitResponse)
			for _, topic := range r.Body.(*kmsg.TxnOffsetCommitRequest).Topics {
				refused := kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic}
				for _, part := range topic.Partitions {
					refused.Partitions = append(refused.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{Partition: part.Partition, ErrorCode: kerr.UnknownServerError.Code})
				}
				reply.Topics = append(reply.Topics, refused)
			}
			return proxy.Action{Answer: reply}
		})
		y.send(300)
		app.await("the late request", closed(released))
		app.await("the rest", func() bool { return len(c.ReadAll(t, y.out)) >= 600 })
		app.stop()
		newInstance(t, c, y.topology(streams.WithoutCache()), exactlyOnce).toEnd()
		require.Equal(t, y.want, topicCounts(t, c, y.out))
		assert.Len(t, c.ReadAll(t, y.out), 600)
	})
}

func TestATimedOutTransactionIsRecoveredFrom(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		y, p := newTally(t, c, 1), kafkatest.NewProxy(t, c)
		app := newInstance(t, c, y.topology(streams.WithoutCache()), exactlyOnce, through(p), config.Map{config.TransactionTimeoutMs: 1500}).start()
		once(p, kmsg.EndTxn, func(*proxy.Request) proxy.Action { return proxy.Action{DelayRequest: 3 * time.Second} })
		y.send(200)
		app.awaitLog("going back to the last commit")
		y.check()
		assert.Len(t, c.ReadAll(t, y.out), 200)
	})
}

// firstSeen passes on each key's first record, and tells seen of every record.
func firstSeen(t *testing.T, in, out string, seen func(key string)) *streams.Topology {
	keys := streams.NewStore("keys", serde.String(), serde.Bool(), streams.WithoutCache())
	b := streams.NewBuilder()
	streams.Process(streams.From(b, textTopic(in)), "dedupe", func(task *streams.Task, forward func(streams.Record[string, string])) (streams.Processor[string, string], error) {
		state, err := keys.Open(task)
		return func(r streams.Record[string, string]) error {
			defer seen(r.Key)
			if _, found, err := state.Get(r.Key); found || err != nil {
				return err
			}
			forward(r)
			return state.Put(r.Key, true)
		}, err
	}, streams.UseStore(keys)).To(textTopic(out))
	return build(t, b)
}

func TestUncommittedStateDoesNotSurviveACrash(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"active", "standby"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
				in, out, p := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), kafkatest.NewProxy(t, c)
				topology := firstSeen(t, in, out, func(string) {})
				disk := config.Map{config.StateDir: t.TempDir()}
				shared := config.Map{config.SessionTimeoutMs: 3000, config.NumStandbyReplicas: 1}
				app := newInstance(t, c, topology, exactlyOnce, disk, shared, through(p), streams.StopTimeout(100*time.Millisecond)).start()
				c.Produce(t, records(in, "k0=v")...)
				app.await("k0", func() bool { return app.Totals().Processed == 1 })

				// By then k1 is in the store, the changelog and the output, all uncommitted.
				hung := make(chan struct{})
				hang := sync.OnceFunc(func() { close(hung) })
				p.Intercept(func(*proxy.Request) proxy.Action { hang(); return proxy.Action{Request: proxy.Hang} }, kmsg.TxnOffsetCommit)
				c.Produce(t, records(in, "k1=v")...)
				app.await("k1", closed(hung))
				app.crash(p)

				var other *instance
				if role == "standby" {
					other = newInstance(t, c, topology, exactlyOnce, shared)
					other.Pause()
					other.start().awaitLog("active=[0_0]")
				}
				app = newInstance(t, c, topology, exactlyOnce, disk, shared).start()
				if other != nil {
					app.awaitLog("standby=[0_0]")
					other.stop()
				}
				c.Produce(t, records(in, "k0=again", "k2=v")...)
				app.await("k2", func() bool { return strings.Contains(fmt.Sprint(topicPairs(t, c, out)), "k2") })
				assert.Equal(t, []string{"k0=v", "k1=v", "k2=v"}, topicPairs(t, c, out))
			})
		})
	}
}

func TestANewOwnerWaitsOutAnOpenTransactionInTheChangelog(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out, changelog := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), c.Name("app")+"-n-changelog"
		c.CreateExactTopic(t, changelog, 1, "cleanup.policy=compact")
		write := func(id string, n int64) *kgo.Client {
			client := c.Client(t, kgo.TransactionalID(c.Name(id)), kgo.TransactionTimeout(5*time.Minute))
			require.NoError(t, client.BeginTransaction())
			require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: changelog, Key: []byte("k"), Value: must(serde.Int64().Append(nil, nil, n))}).FirstErr())
			return client
		}
		open := write("p", 99)
		require.NoError(t, write("q", 7).EndTransaction(t.Context(), kgo.TryCommit))
		commitStart(t, c, in)
		c.Produce(t, records(in, "k=v")...)
		b := streams.NewBuilder()
		streams.From(b, textTopic(in)).GroupByKey().Count("n").To(countTopic(out))
		app := newInstance(t, c, build(t, b), exactlyOnce).startToEnd()
		app.awaitLog("msg=restoring")
		assert.Equal(t, streams.Restoring, app.Phase())
		assert.Zero(t, app.Totals().Processed)
		require.NoError(t, open.EndTransaction(t.Context(), kgo.TryAbort))
		require.NoError(t, app.wait())
		assert.Equal(t, map[string]int64{"k": 8}, topicCounts(t, c, out))
	})
}

// The restore outlasts max.poll.interval.ms and the transaction timeout, and a second instance
// joins halfway. Nobody may be evicted, and tasks that need no restore go on meanwhile.
func TestASlowRestoreEvictsNobody(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	y, p := newTally(t, c, 2), kafkatest.NewProxy(t, c)
	y.send(1000)
	newInstance(t, c, y.topology(), exactlyOnce).toEnd()
	unblock := make(chan struct{})
	release := sync.OnceFunc(func() { close(unblock) })
	defer release()
	p.Intercept(func(r *proxy.Request) proxy.Action {
		if strings.HasSuffix(r.ClientID, "restore-consumer") {
			<-unblock
		}
		return proxy.Action{}
	}, kmsg.Fetch)
	limits := config.Map{config.MaxPollIntervalMs: 3000, config.TransactionTimeoutMs: 3000}
	first := newInstance(t, c, y.topology(), exactlyOnce, limits, through(p)).start()
	y.send(1000)
	first.await("the stateless tasks", func() bool { return first.Totals().Processed == 1000 })
	time.Sleep(1600 * time.Millisecond)
	second := newInstance(t, c, y.topology(), exactlyOnce, limits, through(p)).start()
	time.Sleep(1600 * time.Millisecond)
	assert.Equal(t, streams.Restoring, first.Phase())
	release()
	y.check()
	assert.NotContains(t, first.log.String()+second.log.String(), "lost membership")
}
