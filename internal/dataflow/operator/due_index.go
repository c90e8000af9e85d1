package operator

import (
	"bytes"
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

const (
	// dueFrontBytes bounds the entries that a dueIndex keeps in memory. It reads half of that at a time.
	dueFrontBytes = 32 << 10
	// dueEntryBytes is what an entry costs, apart from its key and value.
	dueEntryBytes = 64
)

// dueIndex finds the first entry in a partition's layout.DueArea. It keeps the earliest in memory, so
// that few calls need a scan, and scans seldom pass the same deleted entries twice. Its owner writes
// the partition, and tells it of each change.
type dueIndex struct {
	op   *task.Op
	part *state.Partition
	// front has all the entries before rest, which is nil if there are no others.
	front []dueEntry
	rest  []byte
	bytes int
}

// dueEntry's bytes never change.
type dueEntry struct{ key, value []byte }

func (e dueEntry) size() int { return dueEntryBytes + len(e.key) + len(e.value) }

func newDueIndex(op *task.Op, part *state.Partition) *dueIndex {
	return &dueIndex{op: op, part: part, rest: []byte{layout.DueArea}}
}

// due returns the time of the first entry, or task.NothingHeld.
func (x *dueIndex) due() int64 {
	if len(x.front) == 0 && x.rest != nil {
		x.load()
	}
	if len(x.front) == 0 {
		return task.NothingHeld
	}
	time, _ := layout.SplitDue(x.front[0].key)
	return time
}

// first returns the entry that due has found.
func (x *dueIndex) first() dueEntry { return x.front[0] }

func (x *dueIndex) load() {
	from := x.rest
	x.rest = nil
	for key, value := range x.part.Scan(from, []byte{layout.DueArea + 1}, false) {
		if x.bytes >= dueFrontBytes/2 {
			x.rest = bytes.Clone(key)
			break
		}
		x.insert(len(x.front), key, value)
	}
	x.op.Check(x.part.Err())
}

func (x *dueIndex) insert(i int, key, value []byte) {
	both := slices.Concat(key, value)
	x.front = slices.Insert(x.front, i, dueEntry{both[:len(key):len(key)], both[len(key):]})
	x.bytes += x.front[i].size()
}

// search returns a key's place in front, or -1 if it is beyond.
func (x *dueIndex) search(key []byte) (i int, found bool) {
	if x.rest != nil && bytes.Compare(key, x.rest) >= 0 {
		return -1, false
	}
	return slices.BinarySearchFunc(x.front, key, func(e dueEntry, key []byte) int { return bytes.Compare(e.key, key) })
}

// added follows the writing of a new key.
func (x *dueIndex) added(key, value []byte) {
	i, _ := x.search(key)
	if i < 0 {
		return
	}
	if x.insert(i, key, value); x.bytes <= dueFrontBytes {
		return
	}
	for last := len(x.front) - 1; last > 0 && x.bytes > dueFrontBytes/2; last-- {
		x.rest, x.bytes = x.front[last].key, x.bytes-x.front[last].size()
		x.front = slices.Delete(x.front, last, last+1)
	}
}

// removed follows the deletion of a key.
func (x *dueIndex) removed(key []byte) {
	i, found := x.search(key)
	if !found {
		return
	}
	if x.bytes -= x.front[i].size(); i == 0 {
		x.front[0], x.front = dueEntry{}, x.front[1:]
	} else {
		x.front = slices.Delete(x.front, i, i+1)
	}
}
