package fetch

import (
	"errors"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/record"
)

// A reader's window is a quarter of its partition's share, within these bounds.
const minWindow, maxWindow = pageBytes, 256 << 10

// chunk is a record.Chunk that holds some of its partition's credit.
type chunk struct {
	reader
	consumer *Consumer
	part     *partition
	end      int64
	oversize bool  // it is larger than its partition's share
	cost     int64 // guarded by Consumer.mu; 0 once released
}

// newChunk charges p for batches that are to be read from one offset to another. The caller holds mu.
func (c *Consumer) newChunk(p *partition, data []byte, from, end int64) *chunk {
	p.compressed = batch(data).has(codecBits)
	ch := &chunk{consumer: c, part: p, end: end, oversize: c.oversize(p, int64(len(data))), cost: int64(len(data)) + chunkOverhead}
	window := min(max(c.maxBytes/int64(len(c.parts))/4, minWindow), maxWindow)
	ch.reader = reader{rest: data, from: from, spool: c.spool, window: int(window), pauses: p.Pauses}
	c.charge(p, ch.cost)
	return ch
}

// spoolOversize moves chunks to the spool before they are delivered. That may write to a file, so
// the caller does not hold Consumer.mu.
func spoolOversize(deliveries []pendingDelivery) {
	for _, d := range deliveries {
		if ch, ok := d.Chunk.(*chunk); ok && ch.oversize {
			ch.rest, ch.spooled = nil, section{extent: ch.spool.extentOf(ch.rest), unread: int64(len(ch.rest))}
		}
	}
}

func (ch *chunk) Next(r *record.Record) (bool, error) {
	ok, err := ch.next(r)
	if err != nil && !errors.Is(err, record.ErrPause) {
		return false, fmt.Errorf("read %s: %w", ch.part.TopicPartition, err)
	}
	return ok, err
}

func (ch *chunk) End() int64 { return ch.end }

// InLargeBatch implements record.Pausing.
func (ch *chunk) InLargeBatch() bool { return ch.large.extent != nil }

func (ch *chunk) Release() {
	ch.close()
	c := ch.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	c.charge(ch.part, -ch.cost)
	ch.cost = 0
}
