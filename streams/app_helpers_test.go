package streams_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

// patience is how long a test waits for something that should take a moment.
const patience = 90 * time.Second

var exactlyOnce = config.Map{config.ProcessingGuarantee: config.ExactlyOnceV2}

// eachGuarantee runs f on each broker under each guarantee.
func eachGuarantee(t *testing.T, f func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map)) {
	for _, name := range []string{config.AtLeastOnce, config.ExactlyOnceV2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) { f(t, c, config.Map{config.ProcessingGuarantee: name}) })
		})
	}
}

// instance is an app under test.
type instance struct {
	*streams.App
	t      *testing.T
	log    logBuffer
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// newInstance makes an app with the id c.Name("app"), quick timings, and a state directory of its
// own. Each of extras is a config.Source or a streams.Option.
func newInstance(t *testing.T, c *kafkatest.Cluster, topology *streams.Topology, extras ...any) *instance {
	t.Helper()
	in := &instance{t: t}
	sources := []config.Source{config.Map{
		config.ApplicationID: c.Name("app"), config.BootstrapServers: c.Addr(), config.StateDir: t.TempDir(),
		config.CommitIntervalMs: 50, config.HeartbeatIntervalMs: 100, config.LingerMs: 5, config.NumStreamThreads: 2,
		config.MemoryMaxBytes: 64 << 20,
	}}
	opts := []streams.Option{streams.Logger(slog.New(slog.NewTextHandler(&in.log, nil)))}
	for _, extra := range extras {
		if opt, ok := extra.(streams.Option); ok {
			opts = append(opts, opt)
		} else {
			sources = append(sources, extra.(config.Source))
		}
	}
	cfg, err := config.New(sources...)
	require.NoError(t, err)
	in.App, err = streams.New(topology, cfg, opts...)
	require.NoError(t, err)
	t.Cleanup(func() {
		if in.cancel != nil {
			in.cancel()
			<-in.done
		}
		if t.Failed() {
			t.Logf("the app ended with %v, and logged:\n%s", in.err, in.log.String())
		}
	})
	return in
}

// start runs the app in the background, until stop or the end of the test.
func (in *instance) start() *instance { return in.background(in.Run) }

func (in *instance) background(run func(context.Context) error) *instance {
	var ctx context.Context
	ctx, in.cancel = context.WithCancel(context.Background())
	in.done = make(chan struct{})
	go func() {
		defer close(in.done)
		in.err = run(ctx)
	}()
	return in
}

// wait returns the error with which the app ends by itself.
func (in *instance) wait() error {
	in.t.Helper()
	select {
	case <-in.done:
	case <-time.After(patience):
		require.FailNow(in.t, "the app did not end")
	}
	return in.err
}

// stop ends the app, which must end cleanly.
func (in *instance) stop() {
	in.t.Helper()
	in.cancel()
	require.NoError(in.t, in.wait())
}

// crash ends an app that reaches the cluster through p, with no last commit. It needs a short
// streams.StopTimeout, and a short session.timeout.ms so that its successor need not wait.
func (in *instance) crash(p *kafkatest.Proxy) {
	in.t.Helper()
	p.Down()
	in.cancel()
	_ = in.wait() // It fails if it had anything to commit.
}

// toEnd runs the app over the input that exists.
func (in *instance) toEnd() streams.Totals {
	in.t.Helper()
	require.NoError(in.t, in.startToEnd().wait())
	return in.Totals()
}

func (in *instance) startToEnd() *instance {
	return in.background(func(ctx context.Context) error {
		_, err := in.RunToEnd(ctx)
		return err
	})
}

// await waits for a condition, and fails at once if the app ends instead.
func (in *instance) await(what string, holds func() bool) {
	in.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); {
		select {
		case <-in.done:
			require.True(in.t, holds(), "the app ended while the test waited for %s", what)
		case <-time.After(10 * time.Millisecond):
			require.True(in.t, time.Now().Before(deadline), "gave up waiting for %s", what)
		}
	}
}

func (in *instance) awaitRunning() *instance {
	in.t.Helper()
	in.await("the app to run", func() bool { return in.Phase() == streams.Running })
	return in
}

func (in *instance) awaitLog(text string) {
	in.t.Helper()
	in.await("the log to say "+text, func() bool { return strings.Contains(in.log.String(), text) })
}

// records makes a topic's records from "key=value" pairs, where "null" is a null.
func records(topic string, pairs ...string) []*kgo.Record {
	part := func(s string) []byte {
		if s == "null" {
			return nil
		}
		return []byte(s)
	}
	var all []*kgo.Record
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		all = append(all, &kgo.Record{Topic: topic, Key: part(key), Value: part(value)})
	}
	return all
}

// topicPairs reads a topic's committed records in the form that records takes.
func topicPairs(t testing.TB, c *kafkatest.Cluster, topic string) []string {
	text := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return string(b)
	}
	var all []string
	for _, r := range c.ReadAll(t, topic) {
		all = append(all, text(r.Key)+"="+text(r.Value))
	}
	return all
}

// topicCounts reads each key's last count.
func topicCounts(t testing.TB, c *kafkatest.Cluster, topic string) map[string]int64 {
	counts := map[string]int64{}
	for _, r := range c.ReadAll(t, topic) {
		counts[string(r.Key)] = int64(binary.BigEndian.Uint64(r.Value))
	}
	return counts
}

// tally is an app that counts its input's values, through a repartition topic, with the counts
// that it should reach.
type tally struct {
	t       *testing.T
	c       *kafkatest.Cluster
	in, out string
	sent    int
	want    map[string]int64
}

func newTally(t *testing.T, c *kafkatest.Cluster, partitions int) *tally {
	return &tally{t: t, c: c, in: c.CreateTopic(t, "in", partitions), out: c.CreateTopic(t, "out", 2), want: map[string]int64{}}
}

func (y *tally) topology(opts ...streams.Option) *streams.Topology {
	b := streams.NewBuilder()
	streams.GroupBy(streams.From(b, textTopic(y.in)), func(_, word string) string { return word }).Count("counts", opts...).To(countTopic(y.out))
	return build(y.t, b)
}

// send adds n records, over 50 words.
func (y *tally) send(n int) {
	var pairs []string
	for range n {
		y.sent++
		word := fmt.Sprint("w", y.sent*y.sent%97%50)
		y.want[word]++
		pairs = append(pairs, fmt.Sprint(y.sent, "=", word))
	}
	y.c.Produce(y.t, records(y.in, pairs...)...)
}

func (y *tally) reached() bool { return assert.ObjectsAreEqual(y.want, topicCounts(y.t, y.c, y.out)) }

func (y *tally) check() {
	y.t.Helper()
	require.EventuallyWithT(y.t, func(t *assert.CollectT) { assert.Equal(t, y.want, topicCounts(y.t, y.c, y.out)) }, patience, 20*time.Millisecond)
}
