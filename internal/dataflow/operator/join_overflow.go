package operator

import (
	"bytes"
	"encoding/binary"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// maxListed is how many parked records of one key and time share an entry.
const maxListed = 64

// overflow holds the parked records that their place's entry has no room for, in the order of their
// arrival. A place has some only while it has an entry.
type overflow struct {
	part   *state.Partition
	format layout.Format
	// used says that there may be any.
	used bool
	// resume is the key from which a paused release goes on, past all that it has deleted.
	resume []byte
}

func newOverflow(op *task.Op, part *state.Partition, format layout.Format) *overflow {
	o := &overflow{part: part, format: format}
	for _, area := range [][]byte{layout.OverflowArea(rightSide), layout.OverflowArea(leftSide)} {
		for range part.Scan(area, layout.PrefixEnd(area), false) {
			o.used = true
			break
		}
	}
	op.Check(part.Err())
	return o
}

// next returns the number of a place's next record, which is 0 only if it has none.
func (o *overflow) next(place []byte) uint64 {
	if o.used {
		prefix := layout.OverflowPrefix(place)
		for key := range o.part.Scan(prefix, layout.PrefixEnd(prefix), true) {
			return binary.BigEndian.Uint64(key[len(prefix):]) + 1
		}
	}
	return 0
}

// keyOf returns the key for a place's record of that number, which the caller writes.
func (o *overflow) keyOf(place []byte, number uint64) []byte {
	o.used = true
	return binary.BigEndian.AppendUint64(layout.OverflowPrefix(place), number)
}

// drain hands each of a place's entries to take, and deletes it. It stops after one for which take
// reports false. cause is the time to log that with.
func (o *overflow) drain(place []byte, cause int64, take func(entry []byte) bool) {
	if !o.used {
		return
	}
	from := layout.OverflowPrefix(place)
	to := layout.PrefixEnd(from)
	if bytes.HasPrefix(o.resume, from) {
		from, o.resume = o.resume, nil
	}
	for key, stored := range o.part.Scan(from, to, false) {
		entry, _ := state.SplitValue(stored)
		more := take(entry)
		if o.format.Put(o.part, key, nil, cause); !more {
			o.resume = bytes.Clone(key)
			return
		}
	}
}
