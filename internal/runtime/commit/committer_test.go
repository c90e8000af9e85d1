package commit_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/storage/lineage"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// world is Kafka and the disk. It keeps what has become durable, in order, and
// refuses one of the calls made to it.
type world struct {
	durable                  []string
	queued, open             []string
	transactional, positions bool
	calls, failAt            int
	generation, joined       int32 // the group's, and the member's
}

func (w *world) call() error {
	if w.calls++; w.calls == w.failAt {
		return kerr.UnknownServerError
	}
	return nil
}

func (w *world) store(what ...string) error {
	err := w.call()
	if err == nil {
		w.durable = append(w.durable, what...)
	}
	return err
}

func (w *world) Send(_ context.Context, records []record.Outgoing, done func(produce.Result)) error {
	for _, r := range records {
		w.queued = append(w.queued, r.Topic)
	}
	done(produce.Result{LastOffset: 41})
	return w.call()
}

func (w *world) SendBatch(ctx context.Context, b *produce.Batch, done func(produce.Result)) error {
	return b.Drain(func(records []record.Outgoing) error { return w.Send(ctx, records, done) })
}

// Flush acknowledges in the order that is worst for at-least-once: the latest first.
func (w *world) Flush(context.Context) error {
	queued := w.queued
	w.queued = nil
	for _, topic := range slices.Backward(queued) {
		if w.transactional {
			w.open = append(w.open, topic)
		} else if err := w.store(topic); err != nil {
			return err
		}
	}
	return w.call()
}

func (w *world) offsets(generation int32, offsets commit.Offsets) (string, error) {
	if generation != w.generation {
		return "", kerr.IllegalGeneration
	}
	return fmt.Sprint("offset ", commit.Sum(offsets)), nil
}

type transactor struct{ *world }

func (t transactor) Begin() error                 { return t.call() }
func (t transactor) Commit(context.Context) error { return t.store(t.open...) }

func (t transactor) SendOffsets(_ context.Context, g produce.Group, offsets commit.Offsets) error {
	text, err := t.offsets(g.Generation, offsets)
	if err != nil {
		return err
	}
	t.open = append(t.open, text)
	return t.call()
}

type member struct{ *world }

func (m member) Identity() group.Identity { return group.Identity{Generation: m.joined} }

func (m member) AwaitNewer(context.Context, int32) (group.Identity, error) {
	m.joined = m.generation
	return m.Identity(), m.call()
}

func (m member) Commit(_ context.Context, id group.Identity, offsets commit.Offsets) error {
	text, err := m.offsets(id.Generation, offsets)
	if err != nil {
		return err
	}
	return m.store("plain " + text)
}

type disk struct{ *world }

func (d disk) Commit(sealed ...*state.Sealed) error {
	if len(sealed) == 0 {
		return nil
	}
	return d.store(fmt.Sprint("disk at ", sealed[0].Checkpoint.Offset))
}

func (w *world) commit(t *testing.T, b *commit.Batch) error {
	o := commit.Options{Producer: w, Group: member{w}, Disk: disk{w}, Positions: w.positions}
	if w.transactional {
		o.Transactor = transactor{w}
	}
	return commit.New(o).Commit(t.Context(), b)
}

func at(offset int64) commit.Offsets { return commit.Offsets{{Topic: "in"}: {Offset: offset}} }

func wholeBatch(t *testing.T) *commit.Batch {
	b := &commit.Batch{Previous: at(5), Offsets: at(9), Output: (&commit.Buffers{}).New()}
	require.NoError(t, b.Output.Add([]record.Outgoing{{TopicPartition: record.TopicPartition{Topic: "out"}}}))
	for _, name := range []string{"guard", "effect"} {
		part, err := state.OpenMemory().Partition(state.ID{Store: name}, true)
		require.NoError(t, err)
		part.SetLogged(true)
		part.Log([]byte("k"), []byte("v"), 0, nil)
		b.Writes = append(b.Writes, commit.Writes{Sealed: part.Seal(), Changelog: record.TopicPartition{Topic: name}})
	}
	return b
}

func TestAFailureAtAnyCallLeavesASafeState(t *testing.T) {
	copied := manifest.Topic("")
	// Each step is durable only after all those before it, and its parts together or not at all.
	for transactional, steps := range map[bool][][]string{
		true:  {{"effect", "guard", "out", copied, "offset 9"}, {"disk at 42"}},
		false: {{"out"}, {"plain offset 5"}, {"effect"}, {"guard"}, {"plain offset 9"}, {copied}, {"disk at 42"}},
	} {
		allowed := [][]string{nil}
		for i := range steps {
			allowed = append(allowed, slices.Concat(steps[:i+1]...))
		}
		for failAt := 1; ; failAt++ {
			w := &world{transactional: transactional, positions: true, failAt: failAt, generation: 1}
			err := w.commit(t, wholeBatch(t))
			if w.calls < failAt {
				require.NoError(t, err)
				assert.Equal(t, slices.Concat(steps...), w.durable)
				break
			}
			require.ErrorIs(t, err, kerr.UnknownServerError, "call %d", failAt)
			assert.Contains(t, allowed, w.durable, "call %d", failAt)
		}
	}
}

func TestOffsetsAloneStillGoInATransaction(t *testing.T) {
	w := &world{transactional: true}
	require.NoError(t, w.commit(t, &commit.Batch{Offsets: at(3)}))
	assert.Equal(t, []string{"offset 3"}, w.durable)
}

func TestAChangelogThatGoesBackIsNotCommitted(t *testing.T) {
	for _, transactional := range []bool{true, false} {
		w := &world{transactional: transactional}
		b := wholeBatch(t)
		b.Writes[1].Checkpoint.Offset = 50
		err := w.commit(t, b)
		require.ErrorContains(t, err, "effect/0 has lost committed records: it had reached offset 50, and now goes on from 41")
		assert.False(t, failure.Recoverable(err))
		assert.NotContains(t, strings.Join(w.durable, ","), "offset 9")
	}
}

func TestAStampNeverOutgrowsTheBrokersLimit(t *testing.T) {
	in := record.TopicPartition{Topic: "in"}
	for size := 2880; size <= 3047; size++ {
		w := &world{transactional: true}
		b := wholeBatch(t)
		b.Origin, b.Writes[0].Mark = &commit.Origin{Cluster: 1}, commit.NewMark(lineage.Mark{Topic: 1})
		b.Offsets[in] = record.Commit{Offset: 9, Metadata: task.EncodeMetadata(7, map[string]int64{strings.Repeat("x", size): 1})}
		require.NoError(t, w.commit(t, b))
		require.LessOrEqual(t, len(b.Offsets[in].Metadata), 4096)
		if mark, _ := commit.StampOf(b.Offsets[in]).Changelog("guard"); size < 2950 {
			require.EqualValues(t, 42, mark.Offset)
		}
	}
}
