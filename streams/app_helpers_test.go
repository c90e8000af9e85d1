package streams_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/streams"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

const patience = apptest.Patience

var (
	exactlyOnce   = config.Map{config.ProcessingGuarantee: config.ExactlyOnceV2}
	eachGuarantee = apptest.EachGuarantee
	records       = apptest.Records
	topicPairs    = apptest.Pairs
	topicCounts   = apptest.Counts
)

// instance is an apptest.Instance to which this package's tests can add methods.
type instance struct {
	*apptest.Instance
	t   *testing.T
	log *apptest.Log
}

func newInstance(t *testing.T, c *kafkatest.Cluster, topology *streams.Topology, extras ...any) *instance {
	t.Helper()
	in := apptest.New(t, c, topology, extras...)
	return &instance{in, t, &in.Log}
}

func (in *instance) start() *instance                     { in.Start(); return in }
func (in *instance) startToEnd() *instance                { in.StartToEnd(); return in }
func (in *instance) awaitRunning() *instance              { in.AwaitRunning(); return in }
func (in *instance) toEnd() streams.Totals                { return in.ToEnd() }
func (in *instance) cancel()                              { in.Cancel() }
func (in *instance) wait() error                          { return in.Wait() }
func (in *instance) stop()                                { in.Stop() }
func (in *instance) crash(p *kafkatest.Proxy)             { in.Crash(p) }
func (in *instance) await(what string, holds func() bool) { in.Await(what, holds) }
func (in *instance) awaitLog(text string)                 { in.AwaitLog(text) }

// commitStart gives the app an offset at the start of its input, to go with state that a test has made up.
func commitStart(t *testing.T, c *kafkatest.Cluster, input string) {
	var offsets kadm.Offsets
	offsets.AddOffset(input, 0, 0, -1)
	require.NoError(t, kadm.NewClient(c.Client(t)).CommitAllOffsets(t.Context(), c.Name("app"), offsets))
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
