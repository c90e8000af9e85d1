package produce

import "time"

// batching gives a topic batch.size. The client has only a hard limit, which would refuse a larger
// record, so we count each partition's bytes and kick the client when one has enough.
type batching struct {
	lanes  []lane // by partition
	sticky lane   // for records that may go anywhere
	turn   int32  // which partition those go to now
	// Counts of records: given to the client, of those kicked, and acknowledged.
	added, kicked, acknowledged int64
}

// lane estimates the batch that lingers for one partition.
type lane struct {
	bytes int
	since time.Time
	kicks uint64 // the ledger's count when the batch began
	warm  bool   // the partition has had a batch acknowledged
}

func newBatching() batching { return batching{turn: randomTurn()} }

func (b *batching) lane(partition int32) *lane {
	if missing := int(partition) + 1 - len(b.lanes); missing > 0 {
		b.lanes = append(b.lanes, make([]lane, missing)...)
	}
	return &b.lanes[partition]
}

// acknowledge counts a batch, and reports whether a kick must be repeated. Until a partition's
// first answer the client sends it nothing more, and what it passed over lingers afresh.
func (b *batching) acknowledge(partition int32, records int) bool {
	b.acknowledged += int64(records)
	l := b.lane(partition)
	first := !l.warm
	l.warm = true
	return first && b.acknowledged < b.kicked
}

// fill counts a parcel into its partitions' batches, places its sticky records, and reports
// whether a batch is now full. The caller holds p.mu.
func (p *Producer) fill(pc *parcel) (full bool) {
	for _, run := range pc.runs {
		t := run.topic
		t.added += int64(run.to - run.from)
		switch {
		case run.partition == firstSticky:
			for i := run.from; i < run.to; i++ {
				pc.records[i].Partition = firstSticky - t.turn
			}
			if t.sticky.bytes += run.bytes; t.sticky.bytes >= p.batchSize {
				t.sticky.bytes, t.turn, full = 0, (t.turn+1)%stickyTurns, true
			}
		case p.linger > 0:
			l := t.lane(run.partition)
			// A kick sends every partition, and so does linger.ms in time.
			if l.kicks != p.ledger.kicks || pc.sent.Sub(l.since) >= p.linger {
				l.bytes, l.since, l.kicks = batchHeader, pc.sent, p.ledger.kicks
			}
			l.bytes += run.bytes
			full = full || l.bytes >= p.batchSize
		}
	}
	if !full || p.linger == 0 {
		return false
	}
	p.ledger.kicks++
	for _, t := range pc.topics {
		t.kicked = t.added
	}
	return true
}
