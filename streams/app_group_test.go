package streams_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
)

// awaitShare sends input until the app has counted some, which it can do only with a stateful task.
func (y *tally) awaitShare(app *instance) {
	y.t.Helper()
	before := app.Totals().Repartitioned
	app.await("a share of the work", func() bool {
		y.send(50)
		return app.Totals().Repartitioned > before
	})
}

func TestInstancesComeAndGoWithExactCounts(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		y := newTally(t, c, 4)
		settings := config.Map{config.AcceptableRecoveryLag: 20, config.StateCleanupDelayMs: 0}
		first := newInstance(t, c, y.topology(), guarantee, settings).start()
		y.send(3000)
		y.check()
		second := newInstance(t, c, y.topology(), guarantee, settings).start()
		y.awaitShare(second)
		assert.Regexp(t, `warming_up="?\[1_`, second.log.String(), "state is copied before its task moves")
		first.awaitLog("deleting local state that no task here uses")
		y.send(500)
		first.stop()
		y.send(500)
		y.check()
		second.stop()
		assert.Equal(t, int64(y.sent), first.Totals().Processed+second.Totals().Processed)
		assert.NotContains(t, first.log.String()+second.log.String(), "going back", "a rebalance commits rather than aborts")
	})
}

func TestAStandbyTakesOverWithoutRestoring(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		y := newTally(t, c, 2)
		settings := config.Map{config.NumStandbyReplicas: 1}
		first := newInstance(t, c, y.topology(), guarantee, settings).start().awaitRunning()
		second := newInstance(t, c, y.topology(), guarantee, settings).start()
		y.awaitShare(second)
		second.await("a standby", func() bool { return strings.Contains(second.log.String(), "standby=[1_") })
		y.send(1000)
		y.check()
		first.stop()
		y.send(1000)
		y.check()
	})
}

func TestAStaticMemberKeepsItsTasksAcrossARestart(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		y := newTally(t, c, 2)
		settings := config.Map{config.GroupInstanceID: "one", config.StateDir: t.TempDir(), config.SessionTimeoutMs: 300_000}
		for range 2 {
			app := newInstance(t, c, y.topology(), exactlyOnce, settings).start()
			y.send(200)
			app.await("the counts", y.reached)
			app.stop()
		}
	})
}

func TestOnlyStatelessStepsMayDifferBetweenInstances(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		y := newTally(t, c, 2)
		version := func(store string) *streams.Topology {
			b := streams.NewBuilder()
			in := streams.From(b, textTopic(y.in)).Filter(func(_, _ string) bool { return true }).Peek(func(_, _ string) {})
			streams.GroupBy(in, func(_, word string) string { return word }).Count(store).To(countTopic(y.out))
			return build(t, b)
		}
		old := newInstance(t, c, y.topology(), exactlyOnce).start()
		y.awaitShare(old)
		err := newInstance(t, c, version("other"), exactlyOnce).start().wait()
		require.ErrorContains(t, err, "conflicts with that of the running ones")
		require.ErrorContains(t, err, "has store other")

		next := newInstance(t, c, version("counts"), exactlyOnce).start()
		y.awaitShare(next)
		old.stop()
		y.send(100)
		y.check()
	})
}

func TestAddedPartitionsAndTopics(t *testing.T) {
	t.Parallel()
	often := config.Map{config.MetadataMaxAgeMs: 200}
	grow := func(t *testing.T, c *kafkatest.Cluster, topic string) {
		_, err := kadm.NewClient(c.Client(t)).UpdatePartitions(t.Context(), 3, topic)
		require.NoError(t, err)
	}
	t.Run("a stateless source follows them", func(t *testing.T) {
		t.Parallel()
		kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
			y := newTally(t, c, 1)
			app := newInstance(t, c, y.topology(), often).start()
			y.awaitShare(app)
			grow(t, c, y.in)
			app.awaitLog("0_2")
			c.ProduceAt(t, &kgo.Record{Topic: y.in, Partition: 2, Value: []byte("w1")})
			y.want["w1"]++
			y.check()
		})
	})
	t.Run("a pattern finds new topics", func(t *testing.T) {
		t.Parallel()
		kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
			var seen atomic.Int64
			b := streams.NewBuilder()
			streams.From(b, textTopic(strings.Replace(c.Name("logs-X"), "X", `\d`, 1)), streams.MatchTopics()).Peek(func(_, _ string) { seen.Add(1) })
			app := newInstance(t, c, build(t, b), often).start().awaitRunning()
			c.Produce(t, records(c.CreateTopic(t, "logs-other", 1), "k=v")...)
			for i := range 2 {
				c.Produce(t, records(c.CreateTopic(t, fmt.Sprint("logs-", i), i+1), "a=1", "b=2", "c=3")...)
				app.await("the new topic", func() bool { return app.Totals().Processed == int64(3*(i+1)) })
			}
			assert.Equal(t, int64(6), seen.Load())
		})
	})
}
