package produce

import "time"

// batching gives a topic batch.size. The client has only a hard limit, which would refuse a larger
// record, so we count each partition's bytes and flush the client when one has enough.
type batching struct {
	open   []openBatch // by partition
	sticky openBatch   // for records that may go anywhere
	turn   int32       // which partition those go to now
	// Counts of records: given to the client, of those flushed, and acknowledged.
	added, flushed, acknowledged int64
}

// openBatch estimates the batch that lingers for one partition.
type openBatch struct {
	bytes        int
	since        time.Time
	flushes      uint64 // Producer.unsettled's count when the batch began
	acknowledged bool   // the partition has had a batch acknowledged
}

func newBatching() batching { return batching{turn: randomTurn()} }

func (b *batching) openBatch(partition int32) *openBatch {
	if missing := int(partition) + 1 - len(b.open); missing > 0 {
		b.open = append(b.open, make([]openBatch, missing)...)
	}
	return &b.open[partition]
}

// acknowledge counts a batch, and reports whether a flush must be repeated. Until a partition's
// first answer the client sends it nothing more, and what it passed over lingers afresh.
func (b *batching) acknowledge(partition int32, records int) bool {
	b.acknowledged += int64(records)
	l := b.openBatch(partition)
	first := !l.acknowledged
	l.acknowledged = true
	return first && b.acknowledged < b.flushed
}

// fill counts a send into its partitions' batches, places its sticky records, and reports
// whether a batch is now full. The caller holds p.mu.
func (p *Producer) fill(ps *pendingSend) (full bool) {
	for _, run := range ps.runs {
		t := run.topic
		t.added += int64(run.to - run.from)
		switch {
		case run.partition == firstSticky:
			for i := run.from; i < run.to; i++ {
				ps.records[i].Partition = firstSticky - t.turn
			}
			if t.sticky.bytes += run.bytes; t.sticky.bytes >= p.batchSize {
				t.sticky.bytes, t.turn, full = 0, (t.turn+1)%stickyTurns, true
			}
		case p.linger > 0:
			l := t.openBatch(run.partition)
			// A flush sends every partition, and so does linger.ms in time.
			if l.flushes != p.unsettled.flushes || ps.sent.Sub(l.since) >= p.linger {
				l.bytes, l.since, l.flushes = batchHeader, ps.sent, p.unsettled.flushes
			}
			l.bytes += run.bytes
			full = full || l.bytes >= p.batchSize
		}
	}
	if !full || p.linger == 0 {
		return false
	}
	p.unsettled.flushes++
	for _, t := range ps.topics {
		t.flushed = t.added
	}
	return true
}
