package standby

import (
	"encoding/binary"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// EraClock names the commit entry that stores without a changelog are checked against. A task whose
// stores of that kind start empty begins an era, and records it in their checkpoints and its commits.
// A later owner begins another and a reset clears it, so a copy of the committed era has missed neither.
const EraClock = "~era"

func eraID(era int64) (id [16]byte) {
	binary.BigEndian.PutUint64(id[:], uint64(era))
	return id
}

// openUnlogged opens the stores that have no changelog, and wipes those that are out of date. Their
// checkpoint is the sum of the task's input offsets, which shows if a tool has moved only some back.
func (r *Replica) openUnlogged() error {
	var committed int64
	for _, c := range r.ready.Start.Commits {
		_, clocks := task.DecodeMetadata(c.Metadata)
		committed = max(committed, clocks[EraClock])
	}
	era := max(committed+1, time.Now().UnixNano())
	for _, spec := range r.specs() {
		if !spec.NoChangelog {
			continue
		}
		part, err := r.env.DB.Partition(state.ID{Store: spec.Name, Partition: r.id.Partition}, spec.InMemory)
		if err != nil {
			return err
		}
		r.ready.Stores = append(r.ready.Stores, commit.Store{Spec: spec, Part: part})
		if c, _ := part.Checkpoint(); committed > 0 && c.TopicID == eraID(committed) && c.Offset <= commit.Sum(r.ready.Start.Last) {
			era = committed
		} else if err := part.Wipe(); err != nil {
			return err
		}
	}
	for i := range r.ready.Stores {
		if s := &r.ready.Stores[i]; s.Spec.NoChangelog {
			r.ready.Era, s.TopicID = era, eraID(era)
		}
	}
	return nil
}
