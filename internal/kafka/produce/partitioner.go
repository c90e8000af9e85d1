package produce

import (
	"fmt"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
)

// leastFraming is what a batch adds to a record, at least.
const leastFraming = 7

// Place gives each record that has no partition the one that Send would. It never waits: it leaves a
// record as it is if the topic's metadata has yet to come, or the choice fails.
func (p *Producer) Place(recs []record.Outgoing) {
	s := p.session.Load()
	var t *topic
	for i := range recs {
		r := &recs[i]
		if r.Partition != record.AnyPartition {
			continue
		}
		if t == nil || t.name != r.Topic {
			if t = s.known(r.Topic); t == nil {
				s.prefetch(r.Topic)
				continue
			}
		}
		if partition, err := p.choose(t, r); err == nil {
			r.Partition = partition
		}
	}
}

// prefetch makes one attempt to load a topic. If that fails, Send will meet the failure.
func (s *session) prefetch(name string) {
	if _, tried := s.prefetched.Load(name); !tried {
		s.prefetched.Store(name, true)
		s.startLoad(name)
	}
}

// choose returns the partition for a record that has none.
func (p *Producer) choose(t *topic, r *record.Outgoing) (int32, error) {
	n := t.partitions.Load()
	if p.partitioner != nil {
		if partition, err := p.askPartitioner(r, n); err != nil || partition != record.AnyPartition {
			return partition, err
		}
	}
	switch {
	case p.strategy == hashKeys && r.Key != nil:
		return record.PartitionFor(r.Key, n), nil
	case p.strategy == roundRobin, p.batchSize == 0:
		return int32((t.nextRoundRobin.Add(1) - 1) % uint32(n)), nil
	}
	return p.sticky(t, r), nil
}

// sticky counts round the partitions that have a leader, and moves on after each batch.size bytes.
func (p *Producer) sticky(t *topic, r *record.Outgoing) int32 {
	turn := t.stickyTurn.Load()
	if n := t.stickyBytes.Add(int64(payloadSize(r) + leastFraming)); n >= int64(p.batchSize) && t.stickyBytes.CompareAndSwap(n, 0) {
		t.stickyTurn.Add(1)
	}
	if led := *t.led.Load(); len(led) > 0 {
		return led[turn%uint32(len(led))]
	}
	return int32(turn % uint32(t.partitions.Load()))
}

func (p *Producer) askPartitioner(r *record.Outgoing, n int32) (partition int32, err error) {
	defer codec.Recover(&err)
	partition = p.partitioner(r.Topic, r.Key, r.Value, n)
	if partition < record.AnyPartition || partition >= n {
		return 0, fmt.Errorf("the partitioner chose partition %d, but the topic has %d", partition, n)
	}
	return partition, nil
}
