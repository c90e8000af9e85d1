package state_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

var oneStandby = config.Map{config.NumStandbyReplicas: 1}

// standBy starts an instance beside the task's owner, and waits until it has a copy.
func (r *recall) standBy(extras ...any) *apptest.Instance {
	in := r.instance(append(extras, oneStandby)...).Start()
	in.AwaitLog("standby=[0_0]")
	return in
}

func TestStaleAndEmptyAnswersLeaveNoStandbyShort(t *testing.T) {
	kinds := slices.DeleteFunc(slices.Clone(recallKinds), func(k recallKind) bool { return k.name == recallGlobal.name })
	eachRecall(t, kinds, nil, func(t *testing.T, c *kafkatest.Cluster, kind recallKind) {
		r, p := newRecall(t, c, kind), kafkatest.NewProxy(t, c)
		r.tell("a=1")
		owner := r.instance(oneStandby).Start()
		r.awaitCommitted(owner, r.told)

		var emptied atomic.Int32
		staleEnds(p)
		heal := editFetches(t, c, p, r.changelog(), func(_ kmsg.FetchRequestTopicPartition, a *kmsg.FetchResponseTopicPartition) {
			if len(a.RecordBatches) > 0 {
				a.RecordBatches = nil
				emptied.Add(1)
			}
		})
		standby := r.standBy(viaProxy(p))
		standby.Await("an empty answer", func() bool { return emptied.Load() > 0 })
		owner.Stop()
		r.ask("a")
		standby.AwaitLog("active=[0_0]")
		heal()
		r.awaitAnswers(standby, "a")
		assertNotRebuilt(t, standby)
	})
}

func TestAStandbyTakesOverNoRemadeChangelog(t *testing.T) {
	t.Parallel()
	r, disk := newRecall(t, kafkatest.Embedded(t), recallTable), ownDisk(t)
	r.tell("a=1")
	owner := r.instance(oneStandby).Start()
	r.awaitCommitted(owner, r.told)
	r.standBy(disk).Stop()
	owner.Stop()
	remakeTopic(t, r.c, r.changelog(), "cleanup.policy=compact")
	r.requireLoss("was deleted and created again", disk, oneStandby)
}

// The owner's limit is a minute and the others' an hour, as if the record's time had come near since.
func TestEveryCopyOfAnInputSkipsWhatItsTaskSkipped(t *testing.T) {
	t.Parallel()
	timed := recallSource
	timed.build = func(b *streams.Builder, told, asked string) streams.Stream[string, string] {
		table := streams.FromTable(b, serde.NewTopic(told, serde.String(), serde.JSON[int]()), streams.SourceAsChangelog())
		table.ToStream().Deduplicate("timed", time.Minute)
		return streams.Join(streams.From(b, apptest.TextTopic(asked)), table, "lookup", func(_, q string, _ int) (string, error) { return q, nil })
	}
	r, skip := newRecall(t, kafkatest.Embedded(t), timed), config.Map{config.ErrorsDecodePolicy: "skip"}
	owner := r.instance(skip, oneStandby, config.Map{config.EventTimeAfterMaxMs: 60_000}).Start().AwaitRunning()
	standby, now := r.standBy(skip), r.now
	r.tell("a=1", "a=garbage")
	r.now = now.Add(30 * time.Minute)
	r.tell("early=1", "a=null")
	r.now = now
	r.tell("b=1")
	r.awaitCommitted(owner, r.told)
	owner.Stop()
	require.EqualValues(t, 3, owner.Totals().Dropped["skipped"])

	r.ask("early", "a", "b")
	r.awaitCommitted(standby, r.asked)
	standby.Stop()
	assert.Equal(t, []string{"a", "b"}, r.answers())

	r.now = now.Add(time.Second)
	r.ask("early", "a")
	restored := r.instance(skip).ToEnd()
	assert.Equal(t, []string{"a", "a", "b"}, r.answers())
	assert.Equal(t, []int64{3, 3}, []int64{standby.Totals().Dropped["skipped"], restored.Dropped["skipped"]})
}
