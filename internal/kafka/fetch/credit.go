package fetch

import (
	"fmt"

	"github.com/freshet-go/freshet/internal/base/record"
)

const (
	// chunkOverhead is charged for each chunk besides its bytes, so that tiny ones are bounded too.
	chunkOverhead = 256
	// minFetchBytes keeps requests worth their round trip however small a partition's share is.
	minFetchBytes = 16 << 10
)

// chunk is a record.Chunk that holds some of its partition's credit.
type chunk struct {
	reader
	consumer *Consumer
	part     *partition
	end      int64
	cost     int64 // guarded by Consumer.mu; 0 once released
}

func (ch *chunk) Next(r *record.Record) (bool, error) {
	ok, err := ch.next(r)
	if err != nil {
		return false, fmt.Errorf("read %s: %w", ch.part.TopicPartition, err)
	}
	return ok, nil
}

func (ch *chunk) End() int64 { return ch.end }

func (ch *chunk) Release() {
	c := ch.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	c.charge(ch.part, -ch.cost)
	ch.cost = 0
}

// charge changes the bytes that p holds. The caller holds mu.
func (c *Consumer) charge(p *partition, bytes int64) {
	if p.dropped {
		return
	}
	p.held += bytes
	c.held += bytes
	if bytes < 0 && c.starved {
		c.starved = false
		c.wakeLeaders()
	}
}

// reserve takes the credit for one fetch of p, and returns the size to ask for. The caller holds mu.
//
// Partitions get equal shares, so that one whose reader is stalled cannot crowd out the others.
// A fetch is at most half a share, so that the next arrives while the last is being read.
func (c *Consumer) reserve(p *partition) (size int32, ok bool) {
	share := c.maxBytes / int64(len(c.parts))
	want := min(c.partitionBytes, max(share/2-chunkOverhead, minFetchBytes, p.batchBytes))
	if p.once {
		want = 1
	}
	cost := max(want, p.batchBytes) + chunkOverhead // a broker sends a first batch whole, whatever was asked
	if p.held > 0 && (p.held+cost > share || c.held+cost > c.maxBytes) {
		c.starved = true
		return 0, false
	}
	p.reserved = cost
	c.charge(p, cost)
	return int32(want), true
}
