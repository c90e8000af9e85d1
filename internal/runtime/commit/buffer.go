package commit

import (
	"sync/atomic"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/produce"
)

// spillBytes is the least that a buffer writes to its file at a time.
const spillBytes = 64 << 10

// Buffers makes the buffers of one instance, which share a limit.
type Buffers struct {
	// MemoryBytes is how much they may hold together. Commits normally keep them below it; what one
	// record sends beyond it goes to a temporary file in Dir.
	MemoryBytes int64
	Dir         string
	used        atomic.Int64
}

// New returns an empty buffer.
func (b *Buffers) New() *Buffer { return &Buffer{shared: b, open: map[string]*openBatches{}} }

// Buffer holds a task's output until its commit, as the batches that will be sent. One goroutine uses it at a time.
type Buffer struct {
	shared  *Buffers
	spill   spillFile        // has the oldest batches, if any
	batches []*produce.Batch // in the order of their first records
	open    map[string]*openBatches
	// held is the memory of batches, and bytes also counts what has left it.
	held, bytes int64
}

// openBatches are those of a topic that take more records.
type openBatches struct {
	topic string
	// unplaced says that the last record had no partition yet. Its batch is then the only one, at index 0,
	// since it may turn out to share a partition with any other.
	unplaced    bool
	byPartition []*produce.Batch
}

// slot returns where the open batch for a partition belongs.
func (o *openBatches) slot(partition int32) **produce.Batch {
	if unplaced := partition < 0; unplaced != o.unplaced {
		o.unplaced, o.byPartition = unplaced, o.byPartition[:0]
	}
	i := max(int(partition), 0)
	if missing := i + 1 - len(o.byPartition); missing > 0 {
		o.byPartition = append(o.byPartition, make([]*produce.Batch, missing)...)
	}
	return &o.byPartition[i]
}

// Bytes is the room that the records it was given have taken.
func (b *Buffer) Bytes() int64 {
	if b == nil {
		return 0
	}
	return b.bytes
}

// Add copies records in.
func (b *Buffer) Add(records []record.Outgoing) error {
	var open *openBatches
	grown := 0
	for i := range records {
		r := &records[i]
		if open == nil || open.topic != r.Topic {
			if open = b.open[r.Topic]; open == nil {
				open = &openBatches{topic: r.Topic}
				b.open[r.Topic] = open
			}
		}
		// Batches start small, so that a quiet task holds little, until a partition has filled one.
		slot, room := open.slot(r.Partition), 0
		if batch := *slot; batch != nil {
			if before := batch.Memory(); batch.Add(r) {
				grown += batch.Memory() - before
				continue
			}
			if len(r.Key)+len(r.Value) < produce.FullBatch/16 {
				room = min(batch.Memory()/2, produce.FullBatch/2) + 1
			}
		}
		*slot = produce.NewBatch(r.TopicPartition, room)
		(*slot).Add(r)
		b.batches, grown = append(b.batches, *slot), grown+(*slot).Memory()
	}
	b.held, b.bytes = b.held+int64(grown), b.bytes+int64(grown)
	if b.shared.used.Add(int64(grown)) > b.shared.MemoryBytes && b.held >= spillBytes {
		return b.spillAll()
	}
	return nil
}

// spillAll moves the batches to the file.
func (b *Buffer) spillAll() error {
	var block []byte
	for batch := b.takeFirst(); batch != nil; batch = b.takeFirst() {
		block = batch.AppendTo(block)
		if batch.Release(); len(block) >= spillBytes || len(b.batches) == 0 {
			if err := b.spill.write(b.shared.Dir, block); err != nil {
				return err
			}
			block = block[:0]
		}
	}
	return nil
}

// takeFirst returns the oldest batch in memory, or nil. No batch takes more records afterwards.
func (b *Buffer) takeFirst() *produce.Batch {
	if len(b.batches) == 0 {
		return nil
	}
	clear(b.open)
	batch := b.batches[0]
	b.batches[0], b.batches = nil, b.batches[1:]
	b.held -= int64(batch.Memory())
	b.shared.used.Add(-int64(batch.Memory()))
	return batch
}

// drain hands over the batches, in order for each partition.
func (b *Buffer) drain(send func(*produce.Batch) error) error {
	defer b.Release()
	err := b.spill.read(func(block []byte) (err error) {
		for err == nil && len(block) > 0 {
			var batch *produce.Batch
			batch, block = produce.ReadBatch(block)
			err = send(batch)
		}
		return err
	})
	for err == nil && len(b.batches) > 0 {
		err = send(b.takeFirst())
	}
	return err
}

// Release drops what the buffer still holds. It may be repeated.
func (b *Buffer) Release() {
	if b == nil {
		return
	}
	for len(b.batches) > 0 {
		b.takeFirst().Release()
	}
	b.spill.close()
}
