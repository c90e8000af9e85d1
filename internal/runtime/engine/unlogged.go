package engine

import (
	"encoding/binary"
	"maps"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// A store without a changelog has no topic to be checked against. Instead, a task whose stores of
// that kind start empty begins an era, and records it in their checkpoints and its commits. A later
// owner begins another and a reset clears it, so a copy of the committed era has missed neither.
const eraClock = "~era"

func eraID(era int64) (id [16]byte) {
	binary.BigEndian.PutUint64(id[:], uint64(era))
	return id
}

// openUnlogged opens the stores that have no changelog, and wipes those that are out of date. Their
// checkpoint is the sum of the task's input offsets, which shows if a tool has moved only some back.
func (r *replica) openUnlogged() error {
	var committed int64
	for _, c := range r.start.commits {
		_, clocks := task.DecodeMetadata(c.Metadata)
		committed = max(committed, clocks[eraClock])
	}
	era := max(committed+1, time.Now().UnixNano())
	var names []string
	for _, spec := range r.s.Graph.Subs[r.id.Sub].Stores {
		if !spec.NoChangelog {
			continue
		}
		part, err := r.s.db.Partition(state.ID{Store: spec.Name, Partition: r.id.Partition}, spec.InMemory)
		if err != nil {
			return err
		}
		r.stores[spec.Name], names = part, append(names, spec.Name)
		if c, _ := part.Checkpoint(); committed > 0 && c.TopicID == eraID(committed) && c.Offset <= sumOffsets(r.start.commits) {
			era = committed
		} else if err := part.Wipe(); err != nil {
			return err
		}
	}
	for _, name := range names {
		r.era, r.topicIDs[name] = era, eraID(era)
	}
	return nil
}

func sumOffsets(commits map[record.TopicPartition]record.Commit) (sum int64) {
	for c := range maps.Values(commits) {
		sum += c.Offset
	}
	return sum
}
