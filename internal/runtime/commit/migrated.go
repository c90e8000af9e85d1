package commit

import (
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// SealLogged seals the stores of a task that has not started, as a migration has written them.
func SealLogged(stores []Store, applicationID string) (writes []Writes) {
	for _, s := range stores {
		if s.Mark == nil {
			continue
		}
		w := Writes{Sealed: s.Part.Seal(), Mark: s.Mark}
		w.Changelog = record.TopicPartition{Topic: s.Spec.Changelog(applicationID), Partition: s.Part.ID().Partition}
		if w.Log.Len() > 0 {
			w.Checkpoint.TopicID, w.Checkpoint.Epoch = s.TopicID, 0
		}
		writes = append(writes, w)
	}
	return writes
}

// SetMigrated makes a task's offsets say that it has been through a store's last migration. The task
// carries that along. If it is ever lost, the task only looks for old values once more.
func SetMigrated(offsets Offsets, store string, h layout.History) {
	for tp, c := range offsets {
		time, entries := task.DecodeMetadata(c.Metadata)
		if entries == nil {
			entries = map[string]int64{}
		}
		entries[task.MigratedEntry(store)] = migratedValue(h)
		c.Metadata = task.EncodeMetadata(time, entries)
		offsets[tp] = c
	}
}

// Migrated reports whether any of a task's offsets says so.
func Migrated(offsets Offsets, store string, h layout.History) bool {
	for _, c := range offsets {
		if _, entries := task.DecodeMetadata(c.Metadata); entries[task.MigratedEntry(store)] == migratedValue(h) {
			return true
		}
	}
	return false
}

// migratedValue rises with each migration, since a task merges its partitions' entries by maximum.
func migratedValue(h layout.History) int64 { return int64(len(h.Names))<<32 | int64(h.ID()) }
