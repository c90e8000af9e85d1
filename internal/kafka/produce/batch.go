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
	farOrigin = 0xff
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
	// origins has a byte for each record, which is its origin's offset less the one before. Where that
	// will not do, it has farOrigin and two varints: the index of its input, and that difference.
	origins *block
	inputs  []record.TopicPartition
	last    record.Position
}

// NewBatch returns an empty batch with room for about that many bytes. It grows as needed.
func NewBatch(to record.TopicPartition, room int) *Batch {
	b := &Batch{to: to, origins: newBlock(0)}
	b.start(room)
	return b
}

// Memory is what the batch takes of the heap.
func (b *Batch) Memory() int { return batchCost + cap(b.block.bytes) + cap(b.origins.bytes) }

// Add copies in a record for the batch's partition, or reports false if the batch is full.
func (b *Batch) Add(r *record.Outgoing) bool {
	if !b.add(r, r.Time, FullBatch) {
		return false
	}
	if r.Time < 0 || r.Time > maxTime {
		b.oddTime = true
	}
	const mostBytes = 1 + 2*binary.MaxVarintLen64
	if cap(b.origins.bytes)-len(b.origins.bytes) < mostBytes {
		b.origins = b.origins.grow(mostBytes, largestBlock)
	}
	o, delta := b.origins, r.Origin.Offset-b.last.Offset
	if b.last.Offset = r.Origin.Offset; uint64(delta) < farOrigin && r.Origin.TopicPartition == b.last.TopicPartition {
		o.bytes = append(o.bytes, byte(delta))
		return true
	}
	input := slices.Index(b.inputs, r.Origin.TopicPartition)
	if b.last = r.Origin; input < 0 {
		input, b.inputs = len(b.inputs), append(b.inputs, r.Origin.TopicPartition)
	}
	o.bytes = binary.AppendVarint(binary.AppendVarint(append(o.bytes, farOrigin), int64(input)), delta)
	return true
}

// nextOrigin reads the origin that follows last, which at first is the zero value.
func (b *Batch) nextOrigin(d *decoder, last record.Position) record.Position {
	delta := int64(d.rest[0])
	if d.rest = d.rest[1:]; delta == farOrigin {
		last.TopicPartition, delta = b.inputs[d.varint()], d.varint()
	}
	last.Offset += delta
	return last
}

// Drain hands on the records in order, a few at a time and valid for that call, and releases the batch.
func (b *Batch) Drain(send func([]record.Outgoing) error) (err error) {
	defer b.Release()
	scratch := drainScratches.Get().(*[drainRecords]record.Outgoing)
	defer drainScratches.Put(scratch)
	d, origins, origin := b.decoder(), decoder{rest: b.origins.bytes}, record.Position{}
	for err == nil && len(d.rest) > 0 {
		n, stop := 0, max(len(d.rest)-drainBytes, 0)
		for d.headers = d.headers[:0]; n < drainRecords && len(d.rest) > stop; n++ {
			r := &scratch[n]
			d.next(r)
			origin = b.nextOrigin(&origins, origin)
			r.TopicPartition, r.Origin = b.to, origin
		}
		err = send(scratch[:n])
		clear(scratch[:n])
	}
	return err
}

// Release gives up the batch's memory. It may be repeated.
func (b *Batch) Release() {
	b.free()
	b.origins.free()
	b.origins = nil
}

// AppendTo appends the batch in a form that only this process's ReadBatch reads.
func (b *Batch) AppendTo(dst []byte) []byte {
	dst = kbin.AppendInt32(dst, int32(len(b.inputs)))
	for _, tp := range append([]record.TopicPartition{b.to}, b.inputs...) {
		dst = kbin.AppendInt32(kbin.AppendString(dst, tp.Topic), tp.Partition)
	}
	dst = kbin.AppendBool(kbin.AppendInt32(dst, b.count), b.oddTime)
	dst = kbin.AppendInt64(kbin.AppendInt64(dst, b.firstTime), b.maxTime)
	return kbin.AppendBytes(kbin.AppendBytes(dst, b.origins.bytes), b.block.bytes)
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
	b.origins, b.block = blockOf(r.Bytes()), blockOf(r.Bytes())
	return b, r.Src
}
