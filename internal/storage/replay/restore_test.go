package replay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/storage/lineage"
	"github.com/freshet-go/freshet/internal/storage/state"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

const testTimeout = 60 * time.Second

// fixture is a changelog, and a restorer that reads it through addr.
type fixture struct {
	testing.TB
	*Restorer
	cluster *kafkatest.Cluster
	admin   *kadm.Client
	topic   string
	log     syncBuffer
}

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

func newFixture(t testing.TB, c *kafkatest.Cluster, addr string, partitions int, o Options) *fixture {
	f := &fixture{TB: t, cluster: c, admin: kadm.NewClient(c.Client(t)), topic: c.CreateTopic(t, "changelog", partitions)}
	cfg, err := config.New(config.Map{
		"bootstrap.servers": addr, "application.id": "restore", "processing.guarantee": "exactly_once_v2", "retry.backoff.ms": 10,
	})
	require.NoError(t, err)
	consumer, err := fetch.New(cfg.RestoreConsumer(), conn.Env{}, "restore", 16<<20)
	require.NoError(t, err)
	t.Cleanup(consumer.Close)
	db, err := state.Open(t.TempDir(), state.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	o.Logger = slog.New(slog.NewTextHandler(&f.log, nil))
	brokers, err := admin.New(cfg.Admin(), conn.Env{}, "restore")
	require.NoError(t, err)
	t.Cleanup(brokers.Close)
	o.Brokers, o.Timeout = brokers, testTimeout
	f.Restorer = New(consumer, db, o)
	return f
}

func each(t *testing.T, test func(t *testing.T, f *fixture)) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) { test(t, newFixture(t, c, c.Addr(), 1, Options{})) })
}

// job lists a partition as the engine would.
func (f *fixture) job(partition int32) Job {
	part, err := f.db.Partition(state.ID{Store: "store", Partition: partition}, false)
	require.NoError(f, err)
	topics, err := f.admin.ListTopics(f.Context(), f.topic)
	require.NoError(f, err)
	starts, err := f.admin.ListStartOffsets(f.Context(), f.topic)
	require.NoError(f, err)
	ends, err := f.admin.ListEndOffsets(f.Context(), f.topic)
	require.NoError(f, err)
	return Job{
		Part: part, Layout: state.KeyValue{}, From: record.TopicPartition{Topic: f.topic, Partition: partition},
		TopicID: topics[f.topic].ID, Start: starts[f.topic][partition].Offset, End: ends[f.topic][partition].Offset,
		Commit: func(context.Context) (*lineage.Commit, error) { return nil, nil },
	}
}

func (f *fixture) start(job Job) *Replay {
	replay := f.Start(job)
	f.Cleanup(func() { _ = replay.Stop() })
	return replay
}

// restore runs a job to its end.
func (f *fixture) restore(job Job) Progress {
	replay := f.start(job)
	require.NoError(f, replay.CatchUp(f.Context(), job.End, testTimeout))
	require.NoError(f, replay.Stop())
	return replay.Progress()
}

// records makes a record of each "k=v", and a tombstone of each "k".
func (f *fixture) records(pairs ...string) (records []*kgo.Record) {
	for _, pair := range pairs {
		key, value, _ := bytes.Cut([]byte(pair), []byte("="))
		records = append(records, &kgo.Record{Topic: f.topic, Key: key, Value: value})
	}
	return records
}

func (f *fixture) produce(pairs ...string) { f.cluster.ProduceAt(f, f.records(pairs...)...) }

// transaction writes pairs, and returns the function that ends it.
func (f *fixture) transaction(id string, pairs ...string) func(kgo.TransactionEndTry) {
	client := f.cluster.Client(f, kgo.TransactionalID(f.cluster.Name(id)), kgo.TransactionTimeout(5*time.Minute))
	require.NoError(f, client.BeginTransaction())
	require.NoError(f, client.ProduceSync(f.Context(), f.records(pairs...)...).FirstErr())
	return func(commit kgo.TransactionEndTry) {
		before := f.job(0).End
		require.NoError(f, client.EndTransaction(f.Context(), commit))
		f.await(func() bool { return f.job(0).End > before }) // the marker
	}
}

func (f *fixture) deleteBefore(offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(f.topic, 0, offset, -1)
	deleted, err := f.admin.DeleteRecords(f.Context(), offsets)
	require.NoError(f, errors.Join(err, deleted.Error()))
}

func (f *fixture) await(done func() bool) {
	f.Helper()
	require.Eventually(f, done, testTimeout, 5*time.Millisecond)
}

func (f *fixture) awaitCheckpoint(p *state.Partition, offset int64) {
	f.Helper()
	f.await(func() bool { c, ok := p.Checkpoint(); return ok && c.Offset == offset })
}

func committed(p *state.Partition) (pairs []string) {
	s := p.Committed()
	defer s.Close()
	for key, stored := range s.Scan(nil, nil, false) {
		value, _ := state.SplitValue(stored)
		pairs = append(pairs, fmt.Sprintf("%s=%s", key, value))
	}
	return pairs
}

func TestReplaysOnlyTheTail(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		job := f.job(0)
		assert.Equal(t, Progress{}, f.restore(job))
		checkpoint, ok := job.Part.Checkpoint()
		assert.True(t, ok, "an empty topic leaves a checkpoint too")
		assert.Equal(t, job.TopicID, checkpoint.TopicID)

		f.produce("a=1", "b=2", "c=3", "b")
		f.cluster.ProduceAt(t, &kgo.Record{Topic: f.topic, Value: []byte("no key")})
		assert.Equal(t, Progress{Position: 5, End: 5, Records: 5}, f.restore(f.job(0)))

		f.produce("a=4", "d=")
		state.PutValue(job.Part, []byte("uncommitted"), []byte("x"), 0)
		assert.Equal(t, Progress{Start: 5, Position: 7, End: 7, Records: 2}, f.restore(f.job(0)))
		assert.Equal(t, []string{"a=4", "c=3", "d="}, committed(job.Part))
		assert.Empty(t, f.log.String())
	})
}

func TestStandbyCommitsAsItFollows(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		job := f.job(0)
		replay := f.start(job)
		for i := range int64(3) {
			f.produce(fmt.Sprint("k=", i))
			f.awaitCheckpoint(job.Part, i+1)
			assert.Equal(t, []string{fmt.Sprint("k=", i)}, committed(job.Part))
		}
		assert.ErrorContains(t, f.start(job).Stop(), "already being replayed")
		require.NoError(t, replay.Stop())
		assert.ErrorIs(t, replay.CatchUp(t.Context(), 4, testTimeout), ErrStopped)
	})
}

func TestWipesStateThatDoesNotFitTheTopic(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		f.produce("a=1", "b=2", "c=3")
		f.deleteBefore(2)
		job := f.job(0)
		for reason, checkpoint := range map[string]state.Checkpoint{
			"created again":        {Offset: 3, TopicID: [16]byte{1}},
			"offset 4, is outside": {Offset: 4, TopicID: job.TopicID},
			"offset 1, is outside": {Offset: 1, TopicID: job.TopicID},
		} {
			state.PutValue(job.Part, []byte("stale"), nil, 0)
			sealed := job.Part.Seal()
			sealed.Checkpoint = checkpoint
			require.NoError(t, f.db.Commit(sealed))
			f.restore(job)
			assert.Equal(t, []string{"c=3"}, committed(job.Part))
			assert.Contains(t, f.log.String(), reason)
		}
	})
}

func TestStartsAgainWhenOutOfRange(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		f.produce("a=1")
		f.restore(f.job(0))
		f.produce("a", "b=2", "c=3")
		job := f.job(0)
		f.deleteBefore(2) // takes the tombstone, after the job was listed
		assert.Equal(t, Progress{Start: 2, Position: 4, End: 4, Records: 2}, f.restore(job))
		assert.Equal(t, []string{"b=2", "c=3"}, committed(job.Part))
		assert.Contains(t, f.log.String(), "offset 1, is outside")

		f.produce("d=4", "e=5")
		f.deleteBefore(5) // past every offset that job knows of
		replay := f.start(job)
		require.NoError(t, replay.CatchUp(t.Context(), 6, testTimeout))
		require.NoError(t, replay.Stop())
		assert.Equal(t, []string{"e=5"}, committed(job.Part))
	})
}

func TestBoundedStaysBelowItsLimit(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		f.transaction("t", "a=1", "a=2", "a=3", "b=4")(kgo.TryCommit)
		job := f.job(0)
		job.Bounded, job.End = true, 2
		replay := f.start(job)
		for _, step := range []struct {
			limit int64
			want  []string
		}{{2, []string{"a=2"}}, {3, []string{"a=3"}}, {4, []string{"a=3", "b=4"}}, {5, []string{"a=3", "b=4"}}, {1, []string{"a=1"}}} {
			replay.SetLimit(step.limit)
			require.NoError(t, replay.CatchUp(t.Context(), step.limit, testTimeout))
			assert.Equal(t, step.limit, replay.Progress().Position)
			f.awaitCheckpoint(job.Part, step.limit)
			assert.Equal(t, step.want, committed(job.Part), "limit %d", step.limit)
			assert.Equal(t, step.limit, replay.Progress().End)
		}
	})
}

// layoutFunc is a state.Layout.
type layoutFunc func(*state.Partition, *record.Record) error

func (f layoutFunc) Apply(p *state.Partition, r *record.Record) error { return f(p, r) }

func TestLoadsPartitionsWithinTheMemoryBound(t *testing.T) {
	const partitions, count, memory = 3, 12_000, 4 << 20
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		f := newFixture(t, c, c.Addr(), partitions, Options{MemoryBytes: memory})
		var records []*kgo.Record
		for i := range partitions * count {
			key := fmt.Appendf(nil, "%d", i/partitions*7919%(count-1000))
			records = append(records, &kgo.Record{Topic: f.topic, Partition: int32(i % partitions), Key: key, Value: fmt.Appendf(nil, "%400d", i)})
		}
		c.ProduceAt(t, records...)

		var over atomic.Bool
		var jobs []Job
		var replays []*Replay
		for partition := range int32(partitions) {
			job := f.job(partition)
			job.Layout = layoutFunc(func(p *state.Partition, r *record.Record) error {
				if max(p.PendingBytes(), f.pending.Load()) > memory*5/4 {
					over.Store(true)
				}
				return state.KeyValue{}.Apply(p, r)
			})
			jobs = append(jobs, job)
		}
		for _, job := range jobs {
			replays = append(replays, f.start(job))
		}
		for _, replay := range replays {
			require.NoError(t, replay.CatchUp(t.Context(), count, testTimeout))
			require.NoError(t, replay.Stop())
		}
		assert.False(t, over.Load(), "uncommitted writes passed the bound")
		assert.Zero(t, f.pending.Load())
		for _, r := range records[partitions*1000:] { // the earlier ones were overwritten
			value, time, _ := state.GetValue(jobs[r.Partition].Part, r.Key)
			if !bytes.Equal(r.Value, value) || time != r.Timestamp.UnixMilli() {
				t.Fatalf("key %s has value %q at time %d", r.Key, value, time)
			}
		}
	})
}

func TestBadRecordLeavesNoHalfAppliedState(t *testing.T) {
	c := kafkatest.Embedded(t)
	f := newFixture(t, c, c.Addr(), 1, Options{})
	f.produce("a=1")
	f.restore(f.job(0))
	f.produce("bad=2")
	job := f.job(0)
	job.Layout = layoutFunc(func(p *state.Partition, r *record.Record) error {
		p.Put(r.Key, r.Value)
		return errors.New("too short")
	})
	replay := f.start(job)
	assert.ErrorContains(t, replay.CatchUp(t.Context(), 2, testTimeout), "offset 1 does not fit the store: too short")
	assert.ErrorContains(t, replay.Stop(), f.topic+"/0")
	assert.Equal(t, []string{"a=1"}, committed(job.Part))
	assert.Zero(t, job.Part.PendingBytes())
}
