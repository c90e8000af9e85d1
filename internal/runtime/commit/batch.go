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

// Sum adds the offsets up.
func Sum(offsets Offsets) (sum int64) {
	for _, c := range offsets {
		sum += c.Offset
	}
	return sum
}

// Batch is one task's part in a commit: all that it has done since its last.
type Batch struct {
	// Previous is what the task's last commit stored.
	Offsets, Previous Offsets
	// Output is what has not been sent yet. It may be nil.
	Output *Buffer
	// Writes are in the order of their causes, so that a store comes before those that it guards.
	Writes       []Writes
	Participants []task.Transaction
	// Bytes is about the size of its output and writes.
	Bytes int64
}

// Writes are one store's sealed changes.
type Writes struct {
	*state.Sealed
	Changelog record.TopicPartition
}

// Store is a task's partition of a store.
type Store struct {
	Spec *layout.Spec
	Part *state.Partition
	// TopicID goes into its checkpoints.
	TopicID [16]byte
}

// Seal flushes a task, and takes its offsets, writes and outside transactions. It returns nil if
// there is nothing to commit.
func Seal(t *task.Task, stores []Store) (*Batch, error) {
	if err := t.Flush(); err != nil {
		return nil, err
	}
	b := &Batch{Participants: t.SealParticipants(), Bytes: t.PendingBytes()}
	if b.Offsets = t.Seal(); b.Offsets == nil {
		return nil, nil
	}
	for _, s := range inCausalOrder(t, stores) {
		if err := s.Part.Err(); err != nil {
			return nil, err
		}
		w := Writes{s.Part.Seal(), record.TopicPartition{Topic: s.Spec.Changelog(t.ApplicationID), Partition: t.Partition}}
		if s.Spec.NoChangelog {
			w.Checkpoint.Offset = Sum(b.Offsets)
		} else if s.Spec.SourceTopic != "" {
			w.Checkpoint.Offset = b.Offsets[w.Changelog].Offset
		}
		w.Checkpoint.TopicID = s.TopicID
		b.Writes = append(b.Writes, w)
	}
	return b, nil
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
