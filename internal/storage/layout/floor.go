package layout

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Window, session and join stores expire without tombstones, so their changelogs shrink only by being
// purged from the front. A record's timestamp does not say when it may go: a session's can be before
// its end, and a processor's window can be anywhere. So each partition keeps an index of its
// changelog by position. A task extends it at each seal and a replay at each record, and it is wiped
// with the checkpoint that gives its offsets their meaning.

// maxIndexEntries bounds an index. Beyond it, older entries lie further apart.
const maxIndexEntries = 256

// indexEntry says that no changelog record before offset has a position after this one.
type indexEntry struct{ position, offset int64 }

// offsetIndex rises in both position and offset.
type offsetIndex []indexEntry

func loadIndex(r state.Reader) (index offsetIndex) {
	data, _ := r.Get(state.OffsetIndexKey)
	for ; len(data) >= 16; data = data[16:] {
		index = append(index, indexEntry{int64(binary.BigEndian.Uint64(data)), int64(binary.BigEndian.Uint64(data[8:]))})
	}
	return index
}

func (x offsetIndex) save(p *state.Partition) {
	data := make([]byte, 0, 16*len(x))
	for _, e := range x {
		data = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(data, uint64(e.position)), uint64(e.offset))
	}
	p.Put(state.OffsetIndexKey, data)
}

// indexOffset notes that the records from offset on have raised a store's highest position from before
// to now, if that is a large enough step.
func indexOffset(p *state.Partition, offset, before, now, retention int64) {
	if step := max(retention/maxIndexEntries, minSegmentWidth); offset <= 0 || before < 0 || now/step <= before/step {
		return
	}
	index := append(loadIndex(p), indexEntry{before, offset})
	if len(index) > maxIndexEntries {
		// The entry to go is the one that leaves the least gap for its age.
		drop, least := 1, math.Inf(1)
		for i := 1; i < len(index)-1; i++ {
			gap, age := index[i+1].position-index[i-1].position, before-index[i].position
			if share := float64(gap) / (float64(age) + float64(retention) + 1); share < least {
				drop, least = i, share
			}
		}
		index = slices.Delete(index, drop, drop+1)
	}
	index.save(p)
}

// before returns the entries whose records all lie before a position.
func (x offsetIndex) before(position int64) offsetIndex {
	if n := slices.IndexFunc(x, func(e indexEntry) bool { return e.position >= position }); n >= 0 {
		return x[:n]
	}
	return x
}

func (x offsetIndex) lastOffset() int64 {
	if len(x) == 0 {
		return 0
	}
	return x[len(x)-1].offset
}

// Floor says how much of the front of a changelog partition a store has outlived, once the writes
// that it was sealed with are committed.
type Floor struct {
	// Needed is the offset before which every record has expired.
	Needed int64
	// Kept is the offset before which every record has also been so for the additional retention.
	Kept int64
}

// positioned is a format whose entries expire in the order of their positions.
type positioned interface {
	// positions returns the lowest that the store may still read, and the highest that it has written.
	positions(r state.Reader) (lowest, highest int64)
}

// BeforeSeal returns what must be called before each seal of a partition that a task writes through f,
// after the task's caches are flushed and its last seal is committed. It is nil if there is nothing.
// additional is how much longer than the store its changelog keeps an entry, in event time.
func (s *Spec) BeforeSeal(f Format, p *state.Partition, additional int64) func() Floor {
	if !s.Logged() {
		return nil
	}
	switch f := f.(type) {
	case *Versions:
		return func() Floor {
			f.LogHistory(p)
			return Floor{}
		}
	case positioned:
		committed := highestStored(p)
		return func() Floor {
			lowest, highest := f.positions(p)
			checkpoint, _ := p.Checkpoint()
			indexOffset(p, checkpoint.Offset, committed, highest, s.Retention)
			committed = highest
			index := loadIndex(p)
			purged := index.before(window.Add(lowest, -additional))
			if len(purged) > 1 {
				index[len(purged)-1:].save(p) // The last stays, so that a later run repeats a purge that failed.
			}
			return Floor{Needed: index.before(lowest).lastOffset(), Kept: purged.lastOffset()}
		}
	}
	return nil
}

// highestStored reads the first number of the account, which has the same meaning in each positioned format.
func highestStored(r state.Reader) int64 {
	if account, ok := r.Get(state.AccountKey); ok && len(account) >= 8 {
		return int64(binary.BigEndian.Uint64(account))
	}
	return noPosition
}
