package commit

import (
	"encoding/base64"
	"maps"
	"sync"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// Origin says which cluster and topics a task's input offsets belong to.
type Origin struct {
	Cluster  lineage.ID
	TopicIDs map[string][16]byte
}

// Mark is what a task's next commit will say of one changelog. It is safe for concurrent use.
type Mark struct {
	mu   sync.Mutex
	mark lineage.Mark
}

// NewMark returns a mark that stays as it is until the store is written, or its floor raised.
func NewMark(m lineage.Mark) *Mark { return &Mark{mark: m} }

// Get returns the mark as it stands.
func (m *Mark) Get() lineage.Mark {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.mark
}

// RaiseFloor says that the store no longer needs the records before offset.
func (m *Mark) RaiseFloor(offset int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mark.Floor = max(m.mark.Floor, offset)
}

// moveTo takes the offset after a record, and that record's digest or 0.
func (m *Mark) moveTo(offset int64, last uint32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mark.Offset, m.mark.Last = offset, last
}

// stamp adds each batch's lineage to its offsets, and returns all of those. The changelogs must have been flushed.
func stamp(batches []*Batch) Offsets {
	all := Offsets{}
	for _, b := range batches {
		if b.Origin != nil {
			b.stamp()
		}
		maps.Copy(all, b.Offsets)
	}
	return all
}

func (b *Batch) stamp() {
	marks := make(map[string]lineage.Mark, len(b.Writes))
	for _, w := range b.Writes {
		if w.Mark == nil {
			continue
		}
		// A checkpoint can lie past markers and aborted records, which no other copy needs to have read.
		if w.Log.Len() > 0 && w.Mark.Get().Offset != w.Checkpoint.Offset {
			w.Mark.moveTo(w.Checkpoint.Offset, 0) // The last record's offset was not reported.
		}
		marks[w.Changelog.Topic] = w.Mark.Get()
	}
	for tp, c := range b.Offsets {
		b.Offsets[tp] = WithStamp(c, lineage.NewStamp(b.Origin.Cluster, tp.Topic, b.Origin.TopicIDs[tp.Topic], marks))
	}
}

// WithStamp returns the commit with as much of a stamp as its metadata has room for.
func WithStamp(c record.Commit, s lineage.Stamp) record.Commit {
	time, entries := task.DecodeMetadata(c.Metadata)
	if entries == nil {
		entries = map[string]int64{}
	}
	const countBytes = 4 // which metadata with no entries lacks
	s.AddTo(entries, c.Offset, base64.StdEncoding.DecodedLen(task.MaxMetadata-len(c.Metadata))-countBytes)
	c.Metadata = task.EncodeMetadata(time, entries)
	return c
}

// StampOf returns a commit's stamp, which is zero if it has none.
func StampOf(c record.Commit) lineage.Stamp {
	_, entries := task.DecodeMetadata(c.Metadata)
	s, _ := lineage.ReadStamp(entries, c.Offset)
	return s
}

// TaskStamp returns a stamp with the marks of one task's last commit. It is zero if anything else has
// moved one of the task's offsets since, as that may have written to its changelogs too.
func TaskStamp(offsets Offsets) lineage.Stamp {
	var merged lineage.Stamp
	for _, c := range offsets {
		_, entries := task.DecodeMetadata(c.Metadata)
		s, void := lineage.ReadStamp(entries, c.Offset)
		if void {
			return lineage.Stamp{}
		}
		merged = merged.Merge(s)
	}
	return merged
}
