package driver

import (
	"bytes"
	"fmt"

	"github.com/google/uuid"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

// Stored is a record in a topic.
type Stored struct {
	record.TopicPartition
	record.Record
}

type topic struct {
	id      [16]byte
	records []Stored          // of all partitions, in the order written
	logs    [][]record.Record // by partition
	unkeyed int32
}

// Records returns what was written to a topic, in that order. The caller must not change it.
func (d *Driver) Records(name string) []Stored {
	if t := d.topics[name]; t != nil {
		return t.records
	}
	return nil
}

func (d *Driver) log(tp record.TopicPartition) []record.Record {
	return d.topics[tp.Topic].logs[tp.Partition]
}

// topic returns a topic, creating it on first use.
func (d *Driver) topic(name string) *topic {
	if d.topics[name] == nil {
		n, ok := d.TopicPartitions[name]
		if !ok {
			n = d.Partitions
		}
		d.grow(name, n)
	}
	return d.topics[name]
}

func (d *Driver) grow(name string, partitions int32) {
	if d.topics[name] == nil {
		d.topics[name] = &topic{id: uuid.New()}
	}
	for t := d.topics[name]; len(t.logs) < int(partitions); {
		t.logs = append(t.logs, nil)
	}
}

// append adds a record, which it keeps, to its topic as a producer would, and queues it for any reader.
func (d *Driver) append(r record.Outgoing) error {
	t := d.topic(r.Topic)
	n := int32(len(t.logs))
	switch {
	case r.Partition >= n || r.Partition < record.AnyPartition:
		return fmt.Errorf("topic %s has partitions 0 to %d, not %d", r.Topic, n-1, r.Partition)
	case r.Partition != record.AnyPartition:
	case r.Key != nil:
		r.Partition = record.PartitionFor(r.Key, n)
	default:
		r.Partition, t.unkeyed = t.unkeyed, (t.unkeyed+1)%n
	}
	if r.Time < 0 {
		r.Time = d.Now
	}
	stored := Stored{r.TopicPartition, record.Record{Key: r.Key, Value: r.Value, Headers: r.Headers, Time: r.Time, Offset: int64(len(t.logs[r.Partition]))}}
	t.logs[r.Partition] = append(t.logs[r.Partition], stored.Record)
	if t.records = append(t.records, stored); !d.reads(r.Topic) {
		return nil
	}
	if d.Shuffle != nil {
		// A global store follows its topic whatever the tasks do.
		if err := d.applyGlobal(stored); err != nil || d.plan.Partitions[r.Topic] == 0 {
			return err
		}
	}
	d.queue = append(d.queue, stored)
	return nil
}

// owned returns a copy of r that shares no memory with it.
func owned(r record.Outgoing) record.Outgoing {
	headers := r.Headers
	r.Key, r.Value, r.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), nil
	for _, h := range headers {
		r.Headers = append(r.Headers, serde.Header{Key: h.Key, Value: bytes.Clone(h.Value)})
	}
	return r
}

// chunk is a run of a partition's log.
type chunk struct {
	rest []record.Record
	end  int64
}

// newChunk returns nil for no records.
func newChunk(records []record.Record) record.Chunk {
	if len(records) == 0 {
		return nil
	}
	return &chunk{records, records[len(records)-1].Offset + 1}
}

func (c *chunk) Next(r *record.Record) (bool, error) {
	if len(c.rest) == 0 {
		return false, nil
	}
	*r, c.rest = c.rest[0], c.rest[1:]
	return true, nil
}
func (c *chunk) End() int64 { return c.end }
func (*chunk) Release()     {}
