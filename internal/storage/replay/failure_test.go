package replay

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/internal/storage/state"
)

func TestEndsPastMarkersAndAbortedRecords(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		f.transaction("first", "z=0")(kgo.TryAbort)
		job := f.job(0)
		assert.Equal(t, Progress{Position: 2, End: 2}, f.restore(job))
		assert.Empty(t, committed(job.Part))

		f.transaction("second", "a=1", "b=2")(kgo.TryCommit)
		f.restore(f.job(0))
		f.transaction("third", "a=2", "c=9")(kgo.TryAbort)
		assert.Equal(t, int64(8), f.restore(f.job(0)).Position)
		assert.Equal(t, []string{"a=1", "b=2"}, committed(job.Part))
	})
}

func TestWaitsForAnOpenTransaction(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		endOpen := f.transaction("p", "k=1")
		f.transaction("q", "k=7")(kgo.TryCommit)
		job := f.job(0)
		replay := f.start(job)
		f.await(func() bool {
			err := replay.CatchUp(t.Context(), job.End, 50*time.Millisecond)
			return assert.ErrorIs(t, err, ErrStalled) && containsAll(err.Error(), "open transaction")
		})
		assert.Zero(t, replay.Progress().Records)

		endOpen(kgo.TryAbort)
		require.NoError(t, replay.CatchUp(t.Context(), job.End, testTimeout))
		require.NoError(t, replay.Stop())
		assert.Equal(t, []string{"k=7"}, committed(job.Part))
	})
}

func TestEndsPastAGap(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		p := kafkatest.NewProxy(t, c)
		p.Apply(proxy.Action{OnReply: func(r kmsg.Response) {
			for _, topic := range r.(*kmsg.FetchResponse).Topics {
				for i := range topic.Partitions {
					topic.Partitions[i].HighWatermark, topic.Partitions[i].LastStableOffset = 92, 92
				}
			}
		}}, kmsg.Fetch)
		f := newFixture(t, c, p.Addr(), 1, Options{})
		var want []string
		for i := range 91 {
			want = append(want, fmt.Sprintf("%02d=x", i))
		}
		f.produce(want...)
		job := f.job(0)
		job.End = 92
		assert.Equal(t, Progress{Position: 92, End: 92, Records: 91}, f.restore(job))
		assert.Equal(t, want, committed(job.Part))
	})
}

func TestOutageStallsAndThenRecovers(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		p := kafkatest.NewProxy(t, c)
		f := newFixture(t, c, p.Addr(), 1, Options{})
		f.produce("a=1")
		job := f.job(0)
		p.Down()
		replay := f.start(job)
		err := replay.CatchUp(t.Context(), job.End, 100*time.Millisecond)
		require.ErrorIs(t, err, ErrStalled)
		assert.True(t, containsAll(err.Error(), f.topic, "partition 0", "task.timeout.ms", "reachable"), err)

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		assert.ErrorIs(t, replay.CatchUp(ctx, job.End, testTimeout), context.Canceled)
		require.NoError(t, replay.Stop(), "stopping needs no broker")

		replay = f.start(job)
		p.Up()
		require.NoError(t, replay.CatchUp(t.Context(), job.End, testTimeout))
		require.NoError(t, replay.Stop())
		assert.Equal(t, []string{"a=1"}, committed(job.Part))
	})
}

func TestTopicRecreatedAfterListing(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		f.produce("a=1")
		job := f.job(0)
		job.TopicID[0]++
		assert.ErrorIs(t, f.start(job).CatchUp(t.Context(), job.End, testTimeout), fetch.ErrRecreated)
		assert.Empty(t, committed(job.Part))
	})
}

func TestStopReportsAWipeAfterCatchUp(t *testing.T) {
	c := kafkatest.Embedded(t)
	p := kafkatest.NewProxy(t, c)
	f := newFixture(t, c, p.Addr(), 1, Options{})
	f.produce("a=1")
	job := f.job(0)
	replay := f.start(job)
	require.NoError(t, replay.CatchUp(t.Context(), 1, testTimeout))
	var truncated atomic.Bool
	p.Apply(proxy.Action{OnReply: func(r kmsg.Response) {
		answer := &r.(*kmsg.FetchResponse).Topics[0].Partitions[0]
		if answer.RecordBatches = nil; !truncated.Swap(true) {
			answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = 0, 0
		}
	}}, kmsg.Fetch)
	f.await(func() bool { return replay.Progress().Position == 0 })
	assert.ErrorIs(t, replay.Stop(), ErrRewound)
}

func TestFailedCommitIsReported(t *testing.T) {
	c := kafkatest.Embedded(t)
	f := newFixture(t, c, c.Addr(), 1, Options{})
	f.produce("a=1")
	job := f.job(0)
	require.NoError(t, f.db.Close())
	replay := f.start(job)
	f.await(func() bool { return replay.Err() != nil })
	assert.ErrorIs(t, replay.Stop(), state.ErrClosed)
	assert.ErrorIs(t, replay.CatchUp(t.Context(), job.End, testTimeout), state.ErrClosed)
}

func containsAll(s string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(s, part) })
}
