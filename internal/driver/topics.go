package driver

import (
	"bytes"
	"fmt"

	"github.com/freshet-go/freshet/internal/record"
	"github.com/freshet-go/freshet/serde"
)

// Stored is a record in a topic.
type Stored struct {
	record.TopicPartition
	record.Record
}

type topic struct {
	records []Stored // of all partitions, in the order written
	ends    []int64
	unkeyed int32
}

// Records returns what was written to a topic, in that order. The caller must not change it.
func (d *Driver) Records(name string) []Stored {
	if t := d.topics[name]; t != nil {
		return t.records
	}
	return nil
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
		d.topics[name] = new(topic)
	}
	for t := d.topics[name]; len(t.ends) < int(partitions); {
		t.ends = append(t.ends, 0)
	}
}

// append copies a record into its topic as a producer would, and queues it for any reader.
func (d *Driver) append(r record.Outgoing) error {
	t := d.topic(r.Topic)
	n := int32(len(t.ends))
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
	stored := Stored{r.TopicPartition, record.Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Time: r.Time, Offset: t.ends[r.Partition]}}
	for _, h := range r.Headers {
		stored.Headers = append(stored.Headers, serde.Header{Key: h.Key, Value: bytes.Clone(h.Value)})
	}
	t.ends[r.Partition]++
	if t.records = append(t.records, stored); d.reads(r.Topic) {
		d.queue = append(d.queue, stored)
	}
	return nil
}

// single is a chunk of one record.
type single struct {
	record.Record
	read bool
}

func (s *single) Next(r *record.Record) (bool, error) {
	if s.read {
		return false, nil
	}
	*r, s.read = s.Record, true
	return true, nil
}
func (s *single) End() int64 { return s.Offset + 1 }
func (s *single) Release()   {}
