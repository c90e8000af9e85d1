package commit

import (
	"cmp"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Offsets is what a group stores for some input partitions.
type Offsets = map[record.TopicPartition]record.Commit

// Sum adds the offsets up, with those that were reached in inputs before they were routed.
func Sum(offsets Offsets) (sum int64) {
	for tp, c := range offsets {
		sum += c.Offset + task.Base(c, tp.Topic)
	}
	return sum
}

// Batch is one task's part in a commit: all that it has done since its last.
type Batch struct {
	// Previous is what the task's last commit stored.
	Offsets, Previous Offsets
	// Origin, if set, has the committer stamp Offsets with their lineage.
	Origin *Origin
	// Output is what has not been sent yet. It may be nil.
	Output *Buffer
	// Writes are in the order of their causes, so that a store comes before those that it guards.
	Writes []Writes
	// Bytes is about the size of its output and writes.
	Bytes int64
}

// Writes are one store's sealed changes.
type Writes struct {
	*state.Sealed
	Changelog record.TopicPartition
	Mark      *Mark
	// Floor holds once they are committed.
	Floor layout.Floor
}

// Store is a task's partition of a store.
type Store struct {
	Spec *layout.Spec
	Part *state.Partition
	// Topic, if set, is its changelog in place of the one that Spec names.
	Topic string
	// TopicID goes into its checkpoints.
	TopicID [16]byte
	// Mark is nil if it has no changelog on a cluster.
	Mark *Mark
}

// Seal flushes a task, and takes its offsets and writes. It returns nil if there is nothing to commit.
func Seal(t *task.Task, stores []Store) (*Batch, error) {
	if err := t.Flush(); err != nil {
		return nil, err
	}
	b := &Batch{Bytes: t.PendingBytes()}
	if b.Offsets = t.Seal(); b.Offsets == nil {
		return nil, nil
	}
	for _, s := range inCausalOrder(t, stores) {
		var floor layout.Floor
		if before := t.BeforeSeal[s.Spec.Name]; before != nil {
			floor = before()
		}
		if err := s.Part.Err(); err != nil {
			return nil, err
		}
		w := Writes{s.Part.Seal(), record.TopicPartition{Topic: cmp.Or(s.Topic, s.Spec.Changelog(t.ApplicationID)), Partition: t.Partition}, s.Mark, floor}
		if s.Mark != nil {
			s.Mark.RaiseFloor(floor.Needed)
		}
		current := !w.Empty() || t.Now()-w.Checkpoint.Current >= currentInterval
		switch {
		case s.Spec.NoChangelog:
			w.Checkpoint.Offset, current = Sum(b.Offsets), false
		case s.Spec.SourceTopic != "":
			w.Checkpoint.Offset, w.Checkpoint.Epoch, current = b.Offsets[w.Changelog].Offset, 0, current && atEnd(t, w.Changelog)
			if s.Mark != nil {
				s.Mark.moveTo(w.Checkpoint.Offset, 0)
			}
		case w.Log.Len() > 0:
			w.Checkpoint.Epoch = 0 // A producer is not told it.
		}
		if w.Checkpoint.TopicID = s.TopicID; current {
			w.Checkpoint.Current = t.Now()
		}
		b.Writes = append(b.Writes, w)
	}
	return b, nil
}

// currentInterval is how often commits note, in milliseconds, that a store which they leave alone is still current.
const currentInterval = 60_000

func atEnd(t *task.Task, tp record.TopicPartition) bool {
	return slices.ContainsFunc(t.Inputs(), func(in *task.Input) bool { return in.TopicPartition == tp && in.Lag() == 0 })
}

// inCausalOrder sorts stores by the last operator that writes each, and those of one processor by
// which it read first: a store that decides whether a record counts is read before the others.
func inCausalOrder(t *task.Task, stores []Store) []Store {
	if len(stores) < 2 {
		return stores
	}
	return slices.SortedStableFunc(slices.Values(stores), func(a, b Store) int {
		x, y := t.Access(a.Spec.Name), t.Access(b.Spec.Name)
		return cmp.Or(cmp.Compare(max(a.Spec.Node, x.LastWriter), max(b.Spec.Node, y.LastWriter)), cmp.Compare(x.FirstRead, y.FirstRead))
	})
}
