package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// These tests are of streams.ToSink, with a sink in memory.

type textBatch = streams.Batch[string, string]

// newCluster spares the start of a real broker, but uses one that runs.
func newCluster(t *testing.T) *kafkatest.Cluster {
	if os.Getenv("FRESHET_TEST_BROKER") != "" {
		return kafkatest.Kafka(t)
	}
	return kafkatest.Embedded(t)
}

// faulty refuses values that start with "bad", and has a hook around each write.
type faulty struct {
	testutil.Sink[string, string]
	around atomic.Pointer[func(b textBatch, write func() error) error]
}

func (f *faulty) hook(around func(b textBatch, write func() error) error) { f.around.Store(&around) }

func (f *faulty) Write(ctx context.Context, b textBatch) error {
	write := func() error {
		for _, r := range b.Records {
			if strings.HasPrefix(r.Value, "bad") {
				return fmt.Errorf("%w: no %s", streams.ErrRefused, r.Value)
			}
		}
		return f.Sink.Write(ctx, b)
	}
	if around := f.around.Load(); around != nil && *around != nil {
		return (*around)(b, write)
	}
	return write()
}

func (f *faulty) pairs() (pairs []string) {
	for _, r := range f.Records() {
		pairs = append(pairs, r.Key+"="+r.Value)
	}
	return pairs
}

func numbered(from, to int) (pairs []string) {
	for i := from; i < to; i++ {
		pairs = append(pairs, fmt.Sprint("k=", i))
	}
	return pairs
}

// pipe copies a topic of one partition to a sink, and to another topic.
type pipe struct {
	t       *testing.T
	cluster *kafkatest.Cluster
	in, out string
}

func newPipe(t *testing.T, pairs ...string) pipe {
	t.Parallel()
	c := newCluster(t)
	p := pipe{t, c, c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)}
	p.send(pairs...)
	return p
}

func (p pipe) send(pairs ...string) { p.cluster.Produce(p.t, apptest.Records(p.in, pairs...)...) }

func (p pipe) topic() string { return p.cluster.Name("app") + "-rows-repartition" }

func (p pipe) app(sink streams.Sink[string, string], extras ...any) *apptest.Instance {
	b := streams.NewBuilder()
	in := streams.From(b, apptest.TextTopic(p.in))
	streams.ToSink(in, "rows", sink)
	in.To(apptest.TextTopic(p.out))
	return apptest.New(p.t, p.cluster, apptest.Build(p.t, b), extras...)
}

// mortal returns an app that can crash, and the settings with which its successor need not wait for it.
func (p pipe) mortal(sink streams.Sink[string, string], extras ...any) (*apptest.Instance, *kafkatest.Proxy, config.Map) {
	front := kafkatest.NewProxy(p.t, p.cluster)
	same := config.Map{config.StateDir: p.t.TempDir(), config.GroupInstanceID: "one"}
	return p.app(sink, append(extras, same, config.Map{config.BootstrapServers: front.Addr()}, streams.StopTimeout(100*time.Millisecond))...), front, same
}

func (p pipe) deadLetters() (topic string, settings config.Map) {
	topic = p.cluster.CreateTopic(p.t, "dead", 1)
	return topic, config.Map{config.ErrorsProducePolicy: "dead_letter", config.ErrorsDeadLetterQueueTopicName: topic}
}

func TestACrashBetweenTheTwoCommitsRepeatsNoRowAndLosesNoDeadLetter(t *testing.T) {
	p := newPipe(t, "k=1", "k=bad", "k=2")
	dead, policy := p.deadLetters()
	var sink faulty
	sink.hook(func(textBatch, func() error) error { return serde.Outage(errors.New("not yet")) })
	filler := p.app(&sink).Start()
	filler.Await("all rows to be committed", func() bool { return len(apptest.Pairs(t, p.cluster, p.out)) == 3 })
	filler.Stop()

	first, front, same := p.mortal(&sink, policy)
	sink.hook(func(b textBatch, write func() error) error {
		if len(b.Records) > 0 {
			front.Down() // Kafka hears of nothing that follows.
		}
		return write()
	})
	first.Start().Await("both rows", func() bool { return len(sink.Records()) == 2 })
	first.Crash(front)
	require.Empty(t, apptest.Pairs(t, p.cluster, dead))

	sink.hook(nil)
	p.send("k=3")
	p.app(&sink, policy, same).ToEnd()
	assert.Equal(t, []string{"k=1", "k=2", "k=3"}, sink.pairs())
	require.Equal(t, []string{"k=bad"}, apptest.Pairs(t, p.cluster, dead))
	assert.Contains(t, fmt.Sprintf("%s", p.cluster.ReadAll(t, dead)[0].Headers), "the record was refused: no bad")
}

func TestARestartAfterACrashDoesNotWaitForTheSessionToTimeOut(t *testing.T) {
	p := newPipe(t, "k=1")
	var sink faulty
	front, same := kafkatest.NewProxy(t, p.cluster), config.Map{config.StateDir: t.TempDir(), config.SessionTimeoutMs: 290_000}
	first := p.app(&sink, same, config.Map{config.BootstrapServers: front.Addr()}, streams.StopTimeout(100*time.Millisecond)).Start()
	first.Await("the row", func() bool { return len(sink.Records()) == 1 })
	first.Crash(front)
	p.send("k=2")
	p.app(&sink, same).ToEnd()
	assert.Equal(t, []string{"k=1", "k=2"}, sink.pairs())
}

func TestTheSinkSeesNothingOfAnAbortedTransaction(t *testing.T) {
	p := newPipe(t, "k=1", "k=2")
	var sink faulty
	first, front, same := p.mortal(&sink)
	admin := kadm.NewClient(p.cluster.Client(t))
	var dropped atomic.Bool
	front.Intercept(func(*proxy.Request) proxy.Action {
		if ends, err := admin.ListEndOffsets(t.Context(), p.topic()); err == nil && ends[p.topic()][0].Offset == 0 {
			return proxy.Action{}
		}
		dropped.Store(true)
		return proxy.Action{Request: proxy.Drop}
	}, kmsg.EndTxn)
	first.Start().Await("a commit with rows", dropped.Load)
	first.Crash(front)
	assert.Empty(t, sink.Records())
	p.app(&sink, same).ToEnd()
	assert.Equal(t, []string{"k=1", "k=2"}, sink.pairs())
}

func TestAWriteWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	p := newPipe(t, numbered(0, 1000)...)
	var sink faulty
	sink.hook(func(_ textBatch, write func() error) error {
		return errors.Join(write(), serde.Outage(errors.New("connection reset")))
	})
	p.app(&sink).ToEnd()
	assert.Equal(t, numbered(0, 1000), sink.pairs())
}

// A database's own time limit looks like an outage, but waiting does not end it.
func TestABatchThatIsTooLargeForTheSystemIsSplit(t *testing.T) {
	p := newPipe(t, numbered(0, 16)...)
	var sink faulty
	sink.hook(func(b textBatch, write func() error) error {
		if len(b.Records) > 5 {
			return serde.Outage(errors.New("statement timeout"))
		}
		return write()
	})
	p.app(&sink).ToEnd()
	assert.Equal(t, numbered(0, 16), sink.pairs())
}

func TestAnOutageHoldsUpOnlyTheSinkAndSaysWhy(t *testing.T) {
	const records = 3000
	p := newPipe(t, numbered(0, records)...)
	var sink faulty
	sink.hook(func(textBatch, func() error) error { return serde.Outage(errors.New("no route to the database")) })
	small := config.Map{config.StatestoreCacheMaxBytes: 0, config.TaskTimeoutMs: 1}
	app := p.app(&sink, small).Start()
	app.AwaitLog("no route to the database")
	app.Await("the other output", func() bool { return len(apptest.Pairs(t, p.cluster, p.out)) == records })
	app.Stop()

	var down atomic.Bool
	var largest atomic.Int64
	down.Store(true)
	sink.hook(func(b textBatch, write func() error) error {
		if largest.Store(max(largest.Load(), int64(len(b.Records)))); down.Load() {
			return serde.Outage(errors.New("still down"))
		}
		return write()
	})
	app = p.app(&sink, small).StartToEnd()
	app.AwaitLog("still down")
	down.Store(false)
	require.NoError(t, app.Wait())
	assert.Equal(t, numbered(0, records), sink.pairs())
	assert.Less(t, largest.Load(), int64(500), "the rest waits in Kafka")
}

func TestAFencedInstanceWritesNothing(t *testing.T) {
	p := newPipe(t, "k=1", "k=2")
	var sink faulty
	var once sync.Once
	stalled := make(chan func() error, 1)
	zombie, front, same := p.mortal(&sink)
	sink.hook(func(b textBatch, write func() error) error {
		if len(b.Records) == 0 {
			return write()
		}
		b.Records = slices.Clone(b.Records)
		once.Do(func() { stalled <- func() error { return sink.Sink.Write(t.Context(), b) } })
		return serde.Outage(errors.New("stalled"))
	})
	zombie.Start().AwaitLog("stalled")
	zombie.Crash(front)

	// Its write arrives once the successor has started, and before that has written a row.
	late := <-stalled
	sink.hook(func(b textBatch, write func() error) error {
		if len(b.Records) > 0 {
			assert.ErrorContains(t, late(), "has changed")
		}
		return write()
	})
	p.app(&sink, same).ToEnd()
	assert.Equal(t, []string{"k=1", "k=2"}, sink.pairs())
}

func TestATaskWhoseCheckpointIsTakenGoesBackToItsCommit(t *testing.T) {
	p := newPipe(t, "k=1", "k=2")
	var sink faulty
	var once sync.Once
	sink.hook(func(b textBatch, write func() error) error {
		if len(b.Records) > 0 {
			once.Do(func() {
				b.To = strings.Replace(b.To, `"owner":"`, `"owner":"other`, 1)
				assert.NoError(t, sink.Sink.Write(t.Context(), b))
			})
		}
		return write()
	})
	app := p.app(&sink)
	app.ToEnd()
	assert.Contains(t, app.Log.String(), "another instance has taken the partition over")
	assert.Equal(t, []string{"k=1", "k=2"}, sink.pairs())
}

func TestEachRefusedRecordIsFoundUnderEachGuarantee(t *testing.T) {
	for _, guarantee := range []string{config.AtLeastOnce, config.ExactlyOnceV2} {
		t.Run(guarantee, func(t *testing.T) {
			var all, good, bad []string
			for i := range 1500 {
				pair, list := fmt.Sprint("k=", i), &good
				if i%97 == 0 || i >= 1200 { // more in a row than a checkpoint lists
					pair, list = fmt.Sprint("k=bad", i), &bad
				}
				all, *list = append(all, pair), append(*list, pair)
			}
			p := newPipe(t, all...)
			dead, policy := p.deadLetters()
			var sink faulty
			p.app(&sink, policy, config.Map{config.ProcessingGuarantee: guarantee}).ToEnd()
			assert.Equal(t, good, sink.pairs())
			assert.Equal(t, bad, apptest.Pairs(t, p.cluster, dead))
		})
	}
}

func TestARefusedRecordStopsTheAppByDefaultAndIsNotLost(t *testing.T) {
	p := newPipe(t, "k=1", "k=bad", "k=2")
	var sink faulty
	failure, ok := errors.AsType[*streams.RecordError](p.app(&sink).StartToEnd().Wait())
	require.True(t, ok)
	assert.Equal(t, "produce", failure.Stage)
	assert.ErrorIs(t, failure, streams.ErrRefused)
	assert.Equal(t, []string{"k=1"}, sink.pairs())

	p.app(&sink.Sink).ToEnd()
	assert.Equal(t, []string{"k=1", "k=bad", "k=2"}, sink.pairs())
}

func TestASinkThatHasLostRowsStopsTheApp(t *testing.T) {
	p := newPipe(t, "k=1")
	p.app(new(faulty)).ToEnd()
	p.send("k=2")
	var restored faulty
	err := p.app(&restored).StartToEnd().Wait()
	require.ErrorContains(t, err, "the sink has lost committed records")
	assert.Empty(t, restored.Records())

	_, wayOut, _ := strings.Cut(err.Error(), "set its checkpoint ")
	id, text, _ := strings.Cut(wayOut, " to ")
	require.NoError(t, restored.Write(t.Context(), textBatch{ID: id, To: text}))
	p.app(&restored).ToEnd()
	assert.Equal(t, []string{"k=2"}, restored.pairs())
}

// A reset deletes the topic, whose offsets then start again below the checkpoint.
func TestATopicThatIsMadeAgainIsWrittenFromItsStart(t *testing.T) {
	p := newPipe(t, numbered(0, 10)...)
	var sink faulty
	p.app(&sink).ToEnd()
	_, err := kadm.NewClient(p.cluster.Client(t)).DeleteTopic(t.Context(), p.topic())
	require.NoError(t, err)
	p.cluster.CreateExactTopic(t, p.topic(), 1)
	p.send(numbered(10, 13)...)
	p.app(&sink).ToEnd()
	assert.Equal(t, numbered(0, 13), sink.pairs())
}

func TestTheDriverWritesEachRecordOnceUnderAnySchedule(t *testing.T) {
	for seed := range uint64(20) {
		var sink faulty
		b, in := streams.NewBuilder(), apptest.TextTopic("in")
		streams.ToSink(streams.From(b, in), "rows", &sink)
		d, err := testutil.NewDriver(apptest.Build(t, b), testutil.Shuffle(seed),
			testutil.Settings(config.Map{config.ErrorsProducePolicy: "dead_letter", config.ErrorsDeadLetterQueueTopicName: "dead"}))
		require.NoError(t, err)
		var want []string
		for i := range 100 {
			key, value := fmt.Sprint("k", i%7), fmt.Sprint(i)
			if i%10 == 0 {
				value = "bad"
			} else {
				want = append(want, key+"="+value)
			}
			require.NoError(t, testutil.Input(d, in).Send(key, value))
		}
		require.NoError(t, d.Restart())
		byKey := func(a, b string) int { return strings.Compare(a[:2], b[:2]) }
		assert.Equal(t, slices.SortedStableFunc(slices.Values(want), byKey), slices.SortedStableFunc(slices.Values(sink.pairs()), byKey), seed)
		dead, err := testutil.Output(d, apptest.TextTopic("dead")).Read()
		require.NoError(t, errors.Join(err, d.Close()))
		assert.Len(t, dead, 10, seed)
	}
}

// A log that has been truncated has other records at the offsets that the checkpoint has passed.
func TestAPartitionThatHasGoneBackIsWrittenFromThere(t *testing.T) {
	p := newPipe(t, "k=1", "k=2")
	var sink faulty
	unpurged := config.Map{"topic.cleanup.policy": "compact"}
	p.app(&sink, unpurged).ToEnd()
	admin, group := kadm.NewClient(p.cluster.Client(t)), p.cluster.Name("app")
	commits, err := admin.FetchOffsets(t.Context(), group)
	require.NoError(t, err)
	var back kadm.Offsets
	back.Add(kadm.Offset{Topic: p.topic(), At: 1, LeaderEpoch: -1, Metadata: commits[p.topic()][0].Metadata})
	require.NoError(t, admin.CommitAllOffsets(t.Context(), group, back))
	p.app(&sink, unpurged).ToEnd()
	assert.Equal(t, []string{"k=1", "k=2", "k=2"}, sink.pairs())
}
