package fetch

import "time"

const (
	// chunkOverhead is charged for each chunk besides its bytes, so that tiny ones are bounded too.
	chunkOverhead = 256
	// minFetchBytes keeps requests worth their round trip however small a partition's share is.
	minFetchBytes = 16 << 10
	// minAnswerBytes is the least that a whole request asks for.
	minAnswerBytes = 1 << 20
	// turnPatience is how long partitions wait for their turn while no other's ends.
	turnPatience = 50 * time.Millisecond
)

// turns lets only a few of the partitions whose batches are larger than their shares have one at a
// time, so that those fit in the spool's memory. Consumer.mu guards it.
type turns struct {
	held  int64     // by the partitions whose turn it is
	moved time.Time // when one last gave some back
	timed bool      // a timer will wake the leaders
}

// charge changes the bytes that p holds. The caller holds mu.
func (c *Consumer) charge(p *partition, bytes int64) {
	if p.dropped {
		return
	}
	p.held += bytes
	if c.held += bytes; p.hasTurn {
		if c.turns.held += bytes; bytes < 0 {
			c.turns.moved = time.Now()
		}
	}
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
	share := c.share(p)
	want := min(c.partitionBytes, max(share/2-chunkOverhead, minFetchBytes, p.batchBytes))
	if p.once {
		want = 1
	}
	cost := max(want, p.batchBytes) + chunkOverhead // a broker sends a first batch whole, whatever was asked
	if p.held > 0 && (p.held+cost > share || c.held+cost > c.maxBytes) || p.held == 0 && !c.admit(p, cost) {
		c.starved = true
		return 0, false
	}
	p.reserved = cost
	c.charge(p, cost)
	return int32(want), true
}

// share is how much p may hold as fetched. Compressed batches leave half of it for inflating them.
func (c *Consumer) share(p *partition) int64 {
	share := c.maxBytes / int64(len(c.parts))
	if p.compressed {
		return share / 2
	}
	return share
}

func (c *Consumer) oversize(p *partition, bytes int64) bool {
	return bytes > max(c.share(p), minFetchBytes)
}

// admit reports whether a partition that holds nothing may fetch now. The caller holds mu.
//
// The readers whose turn it is may be waiting for this very partition. So once they have stopped it
// goes ahead without a turn, and what does not fit waits in the spool's file.
func (c *Consumer) admit(p *partition, cost int64) bool {
	if p.hasTurn = false; !p.behind || !c.oversize(p, p.batchBytes) {
		return true
	}
	t := &c.turns
	if t.held == 0 {
		t.moved = time.Now()
	}
	if p.hasTurn = t.held == 0 || t.held+cost <= c.spool.limit; p.hasTurn {
		return true
	}
	wait := turnPatience - time.Since(t.moved)
	if wait > 0 && !t.timed {
		t.timed = true
		time.AfterFunc(wait, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			t.timed = false
			c.wakeLeaders()
		})
	}
	return wait <= 0
}

// answerBytes is the most to ask one broker for. Every partition may fetch when it holds nothing, so
// their sizes alone could add up to far more than the consumer's memory.
func (c *Consumer) answerBytes() int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return int32(min(int64(c.requestBytes), max(c.maxBytes/int64(max(len(c.leaders), 1)), minAnswerBytes)))
}
