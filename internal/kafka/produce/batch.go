package produce

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/freshet-go/freshet/internal/base/record"
)

const (
	// FullBatch is the most bytes that a [Batch] of several records takes.
	FullBatch = 256 << 10
	// batchCost is about what a batch takes besides its records.
	batchCost = 200
	// Batch.Drain hands on this much at a time.
	drainRecords, drainBytes = 512, 64 << 10
)

var drainScratches = sync.Pool{New: func() any { return new([drainRecords]record.Outgoing) }}

// Batch keeps records for one partition until [Producer.SendBatch], as the bytes that will be sent.
// The partition may be record.AnyPartition. One goroutine uses it at a time.
type Batch struct {
	to record.TopicPartition
	records
	// oddTime says that a record's time is for Send to replace or to refuse.
	oddTime bool
	// origins has two varints for each record: its input's index, and its offset less the one before.
	origins    []byte
	inputs     []record.TopicPartition
	lastInput  int
	lastOffset int64
}

// NewBatch returns an empty batch with room for about that many bytes. It grows as needed.
func NewBatch(to record.TopicPartition, room int) *Batch {
	b := &Batch{to: to}
	b.grow(max(room-headerSize, 0), FullBatch)
	return b
}

// Memory is what the batch takes of the heap.
func (b *Batch) Memory() int { return batchCost + cap(b.block.bytes) + cap(b.origins) }

// Add copies in a record for the batch's partition, or reports false if the batch is full.
func (b *Batch) Add(r *record.Outgoing) bool {
	if !b.add(r, r.Time, FullBatch) {
		return false
	}
	if r.Time < 0 || r.Time > maxTime {
		b.oddTime = true
	}
	if len(b.inputs) == 0 || b.inputs[b.lastInput] != r.Origin.TopicPartition {
		if b.lastInput = slices.Index(b.inputs, r.Origin.TopicPartition); b.lastInput < 0 {
			b.lastInput, b.inputs = len(b.inputs), append(b.inputs, r.Origin.TopicPartition)
		}
	}
	b.origins = binary.AppendVarint(binary.AppendVarint(b.origins, int64(b.lastInput)), r.Origin.Offset-b.lastOffset)
	b.lastOffset = r.Origin.Offset
	return true
}

// nextOrigin reads the origin that follows the one at offset.
func (b *Batch) nextOrigin(d *decoder, offset int64) record.Position {
	return record.Position{TopicPartition: b.inputs[d.varint()], Offset: offset + d.varint()}
}

// Drain hands on the records in order, a few at a time and valid for that call, and releases the batch.
func (b *Batch) Drain(send func([]record.Outgoing) error) (err error) {
	defer b.Release()
	scratch := drainScratches.Get().(*[drainRecords]record.Outgoing)
	defer drainScratches.Put(scratch)
	d, origins, offset := b.decoder(), decoder{rest: b.origins}, int64(0)
	for err == nil && len(d.rest) > 0 {
		n, stop := 0, max(len(d.rest)-drainBytes, 0)
		for d.headers = d.headers[:0]; n < drainRecords && len(d.rest) > stop; n++ {
			r := &scratch[n]
			d.next(r)
			r.TopicPartition, r.Origin = b.to, b.nextOrigin(&origins, offset)
			offset = r.Origin.Offset
		}
		err = send(scratch[:n])
		clear(scratch[:n])
	}
	return err
}

// Release gives up the batch's memory. It may be repeated.
func (b *Batch) Release() { b.free() }

// AppendTo appends the batch in a form that only this process's ReadBatch reads.
func (b *Batch) AppendTo(dst []byte) []byte {
	dst = kbin.AppendInt32(dst, int32(len(b.inputs)))
	for _, tp := range append([]record.TopicPartition{b.to}, b.inputs...) {
		dst = kbin.AppendInt32(kbin.AppendString(dst, tp.Topic), tp.Partition)
	}
	dst = kbin.AppendBool(kbin.AppendInt32(dst, b.count), b.oddTime)
	dst = kbin.AppendInt64(kbin.AppendInt64(dst, b.firstTime), b.maxTime)
	return kbin.AppendBytes(kbin.AppendBytes(dst, b.origins), b.block.bytes)
}

// ReadBatch copies out the batch that data starts with. No more can be added to it.
func ReadBatch(data []byte) (b *Batch, rest []byte) {
	r := kbin.Reader{Src: data}
	tps := make([]record.TopicPartition, 1+r.Int32())
	for i := range tps {
		tps[i] = record.TopicPartition{Topic: r.String(), Partition: r.Int32()}
	}
	b = &Batch{to: tps[0], inputs: tps[1:]}
	b.count, b.oddTime, b.firstTime, b.maxTime = r.Int32(), r.Bool(), r.Int64(), r.Int64()
	b.origins = slices.Clone(r.Bytes())
	encoded := r.Bytes()
	b.block = newBlock(len(encoded))
	b.block.bytes = append(b.block.bytes, encoded...)
	return b, r.Src
}
