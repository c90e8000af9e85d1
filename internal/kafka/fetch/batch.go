package fetch

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/record"
)

// Where the fields of a record batch's header (format 2) start.
const (
	atBaseOffset = 0
	atLength     = 8 // of what follows this field
	atEpoch      = 12
	atMagic      = 16
	atCRC        = 17 // of what follows this field
	atAttributes = 21
	atLastDelta  = 23
	atBaseTime   = 27
	atMaxTime    = 35
	atProducerID = 43
	atCount      = 57
	headerSize   = 61
)

// The bits of a batch's attributes.
const (
	codecBits        = 0x07
	appendTimeBit    = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// batch is a record batch, header included.
type batch []byte

func (b batch) int32At(i int) int32 { return int32(binary.BigEndian.Uint32(b[i:])) }
func (b batch) int64At(i int) int64 { return int64(binary.BigEndian.Uint64(b[i:])) }
func (b batch) size() int64         { return atEpoch + int64(b.int32At(atLength)) }
func (b batch) attributes() uint16  { return binary.BigEndian.Uint16(b[atAttributes:]) }
func (b batch) firstOffset() int64  { return b.int64At(atBaseOffset) }
func (b batch) lastOffset() int64   { return b.firstOffset() + int64(b.int32At(atLastDelta)) }
func (b batch) count() int32        { return b.int32At(atCount) }
func (b batch) has(bit uint16) bool { return b.attributes()&bit != 0 }
func (b batch) hideRecords()        { binary.BigEndian.PutUint32(b[atCount:], 0) }
func (b batch) checksumMatches() bool {
	return crc32.Checksum(b[atAttributes:], castagnoli) == binary.BigEndian.Uint32(b[atCRC:])
}

// firstBatch checks the batch that data starts with. It returns nil if data ends within it, as
// brokers cut their answers at the size asked for.
func firstBatch(data []byte) (batch, error) {
	if len(data) <= atMagic {
		return nil, nil
	}
	b := batch(data)
	switch magic := b[atMagic]; {
	case magic < 2:
		return nil, fmt.Errorf("%w: message format %d, from before Kafka 0.11, is not supported; copy the records to a new topic", ErrCorrupt, magic)
	case magic > 2:
		return nil, fmt.Errorf("%w: unknown message format %d", ErrCorrupt, magic)
	case b.size() < headerSize:
		return nil, fmt.Errorf("%w: a batch claims a size of %d bytes", ErrCorrupt, b.size())
	case b.size() > int64(len(b)):
		return nil, nil
	}
	b = b[:b.size()]
	switch {
	case !b.checksumMatches():
		return nil, fmt.Errorf("%w: the checksum of the batch at offset %d does not match", ErrCorrupt, b.firstOffset())
	case b.firstOffset() < 0, b.lastOffset()+1 <= b.firstOffset(), b.count() < 0:
		return nil, fmt.Errorf("%w: the batch at offset %d has an impossible header", ErrCorrupt, b.firstOffset())
	}
	return b, nil
}

type abortedTxn = kmsg.FetchResponseTopicPartitionAbortedTransaction

// span is what one answer holds for one partition.
type span struct {
	data    []byte // whole, checked batches, from the first to the last that has records to show
	next    int64  // the offset that follows the last whole batch
	epoch   int32  // the leader epoch of them all
	removed int64  // the first offset before next whose record may have been compacted away, or -1
	largest int64  // the size of the largest batch
	cut     bool   // the answer ends within a batch
}

// scan checks the batches in data, which it takes over, and hides those that a reader at offset
// must not see: markers, aborted ones and earlier ones. A damaged batch is an error only when it
// comes first, so that the records before it are still read. The span ends where the leader epoch
// changes, so that a reader knows the epoch of every offset in it.
func scan(data []byte, offset int64, aborted []abortedTxn, spool *spool) (span, error) {
	s := span{next: offset, removed: -1}
	filter := newAbortFilter(aborted, spool)
	from, to := -1, 0
	for at := 0; ; {
		b, err := firstBatch(data[at:])
		hide := false
		if b != nil {
			hide, err = filter.hides(b)
		}
		if err != nil && s.next == offset {
			return s, err
		}
		if err != nil || b == nil {
			s.cut = at < len(data)
			break
		}
		if b.lastOffset() < s.next {
			hide = true
		} else if s.next > offset && b.int32At(atEpoch) != s.epoch {
			break
		} else {
			if s.removed < 0 && (b.firstOffset() > s.next || b.count() <= b.int32At(atLastDelta)) {
				s.removed = s.next
			}
			s.next, s.epoch, s.largest = b.lastOffset()+1, b.int32At(atEpoch), max(s.largest, b.size())
		}
		if hide {
			b.hideRecords()
		} else if b.count() > 0 {
			if from < 0 {
				from = at
			}
			to = at + len(b)
		}
		at += len(b)
	}
	if from >= 0 {
		s.data = data[from:to]
	}
	return s, nil
}

// abortFilter follows which producers are within an aborted transaction, batch by batch.
type abortFilter struct {
	ahead  []abortedTxn // by first offset
	within map[int64]bool
	spool  *spool
}

func newAbortFilter(aborted []abortedTxn, spool *spool) abortFilter {
	f := abortFilter{ahead: aborted, spool: spool}
	if len(aborted) > 0 {
		slices.SortFunc(aborted, func(a, b abortedTxn) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
		f.within = map[int64]bool{}
	}
	return f
}

func (f *abortFilter) hides(b batch) (bool, error) {
	for len(f.ahead) > 0 && f.ahead[0].FirstOffset <= b.lastOffset() {
		f.within[f.ahead[0].ProducerID] = true
		f.ahead = f.ahead[1:]
	}
	producer := b.int64At(atProducerID)
	if !b.has(controlBit) {
		return b.has(transactionalBit) && f.within[producer], nil
	}
	if f.within[producer] {
		var marker record.Record
		r := reader{rest: b, spool: f.spool, window: minWindow}
		defer r.close()
		if _, err := r.next(&marker); err != nil {
			return true, err
		}
		// A marker's key is a version and a type, of two bytes each. Type 0 aborts.
		if len(marker.Key) >= 4 && binary.BigEndian.Uint16(marker.Key[2:]) == 0 {
			delete(f.within, producer)
		}
	}
	return true, nil
}
