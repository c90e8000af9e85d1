package produce

import (
	"fmt"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
)

// A kgo.Record's Partition tells the client's partitioner what to do: from 0 up, use it; probe,
// refuse the record; from firstSticky down, count that far round the partitions that have a leader.
const (
	probe       = -1
	firstSticky = -2
)

// choose returns the partition for a record that has none, or firstSticky if any will do.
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
	return firstSticky, nil
}

func (p *Producer) askPartitioner(r *record.Outgoing, n int32) (partition int32, err error) {
	defer codec.Recover(&err)
	partition = p.partitioner(r.Topic, r.Key, r.Value, n)
	if partition < record.AnyPartition || partition >= n {
		return 0, fmt.Errorf("the partitioner chose partition %d, but the topic has %d", partition, n)
	}
	return partition, nil
}

// ForTopic makes a session the client's partitioner. Only known topics reach the client.
func (s *session) ForTopic(name string) kgo.TopicPartitioner { return s.known(name) }

// RequiresConsistency reports whether Partition counts all partitions, or those with a leader.
func (t *topic) RequiresConsistency(r *kgo.Record) bool { return r.Partition > firstSticky }

// Partition carries out the choice that r holds, and notes the client's partition count.
func (t *topic) Partition(r *kgo.Record, n int) int {
	if r.Partition <= firstSticky {
		return int(firstSticky-r.Partition) % n
	}
	if t.partitions.Load() != int32(n) {
		t.partitions.Store(int32(n))
		await.Signal(t.changed)
	}
	return int(r.Partition)
}

// stickyTurns is where the count round the partitions wraps.
const stickyTurns = 1 << 30

func randomTurn() int32 { return rand.Int32N(stickyTurns) }
