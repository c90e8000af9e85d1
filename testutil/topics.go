package testutil

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// InputTopic sends records to a topic that the topology reads.
type InputTopic[K, V any] struct {
	d         *Driver
	topic     serde.Topic[K, V]
	partition int32
}

// Input returns a writer for the topic. Keys go to the partitions that a producer would pick, and
// records with a null key to each in turn.
func Input[K, V any](d *Driver, topic serde.Topic[K, V]) InputTopic[K, V] {
	return InputTopic[K, V]{d, topic, record.AnyPartition}
}

// Partition returns a writer that sends every record to that partition.
func (in InputTopic[K, V]) Partition(p int32) InputTopic[K, V] {
	in.partition = p
	return in
}

// Send processes a record with the wall clock's time.
func (in InputTopic[K, V]) Send(key K, value V) error { return in.SendAt(key, value, in.d.Now()) }

// SendAt processes a record with that time.
func (in InputTopic[K, V]) SendAt(key K, value V, at time.Time) error {
	return in.SendRecord(streams.Record[K, V]{Key: key, Value: value, Time: at})
}

// SendRecord processes a record, which may have headers and nulls. A zero Time is the wall clock's.
func (in InputTopic[K, V]) SendRecord(r streams.Record[K, V]) (err error) {
	out := record.Outgoing{TopicPartition: record.TopicPartition{Topic: in.topic.Name, Partition: in.partition}, Time: r.Time.UnixMilli()}
	c := &serde.Context{Context: context.Background(), Topic: in.topic.Name, IsKey: true, Headers: slices.Clip(r.Headers)}
	if !r.NullKey || !codec.IsZero(r.Key) {
		if out.Key, err = codec.New(in.topic.Key).Encode(c, r.Key); err != nil {
			return fmt.Errorf("encoding a key for %s: %w", in.topic.Name, err)
		}
	}
	if c.IsKey = false; !r.NullValue || !codec.IsZero(r.Value) {
		if out.Value, err = codec.New(in.topic.Value).Encode(c, r.Value); err != nil {
			return fmt.Errorf("encoding a value for %s: %w", in.topic.Name, err)
		}
	}
	out.Headers = c.Headers
	return bridge.PublicError(in.d.topology, in.d.core.Send(out))
}

// OutputTopic reads what the topology wrote to a topic.
type OutputTopic[K, V any] struct {
	d     *Driver
	topic serde.Topic[K, V]
	read  int
}

// Result is an output record and where it was written.
type Result[K, V any] struct {
	streams.Record[K, V]
	Partition int32
}

// Output returns a reader at the start of the topic. Internal topics, changelogs and the dead
// letter topic can be read too, by their full names.
func Output[K, V any](d *Driver, topic serde.Topic[K, V]) *OutputTopic[K, V] {
	return &OutputTopic[K, V]{d: d, topic: topic}
}

// checkWrites refuses a topic that can never get a record, which a test would take for no output.
func (d *Driver) checkWrites(topic string) error {
	app := d.core.ApplicationID
	var written []string
	if d.core.DeadLetterTopic != "" {
		written = append(written, d.core.DeadLetterTopic)
	}
	for _, n := range bridge.Graph(d.topology).Nodes {
		for _, spec := range n.Stores {
			if !spec.NoChangelog {
				written = append(written, spec.Changelog(app))
			}
		}
		switch {
		case n.Sink == nil:
		case n.Sink.Internal != nil:
			written = append(written, n.Sink.Internal.Name(app))
		case n.Sink.Topic == "": // RouteBy can name any.
			return nil
		default:
			written = append(written, n.Sink.Topic)
		}
	}
	if slices.Contains(written, topic) {
		return nil
	}
	slices.Sort(written)
	return fmt.Errorf("the topology does not write topic %s; it writes %v", topic, slices.Compact(written))
}

// Read returns the records written since the last call, in the order written. A topic that the
// topology never writes is an error.
func (out *OutputTopic[K, V]) Read() ([]Result[K, V], error) {
	records := out.d.core.Records(out.topic.Name)
	if len(records) == 0 {
		return nil, out.d.checkWrites(out.topic.Name)
	}
	var results []Result[K, V]
	for _, r := range records[out.read:] {
		out.read++
		got := streams.Record[K, V]{Time: time.UnixMilli(r.Time), Headers: r.Headers}
		err := decode(out.topic, r.Key, r.Value, &got)
		if err != nil {
			return results, fmt.Errorf("topic %s, partition %d, offset %d: %w", r.Topic, r.Partition, r.Offset, err)
		}
		results = append(results, Result[K, V]{got, r.Partition})
	}
	return results, nil
}

// Latest reads a whole topic as a table: each key's last value, unless that is null.
func Latest[K comparable, V any](d *Driver, topic serde.Topic[K, V]) (map[K]V, error) {
	results, err := Output(d, topic).Read()
	table := map[K]V{}
	for _, r := range results {
		if r.NullValue {
			delete(table, r.Key)
		} else {
			table[r.Key] = r.Value
		}
	}
	return table, err
}

// Entries commits, and returns a store's entries from all its partitions, in the order of a scan.
// A key that is in two partitions, which is a mistake in keying, comes twice.
func Entries[K, V any](d *Driver, store streams.Store[K, V]) ([]streams.Entry[K, V], error) {
	raw, changelog, err := d.core.Entries(store.Name())
	if err != nil {
		return nil, bridge.PublicError(d.topology, err)
	}
	key, value := store.Serdes()
	entries := make([]streams.Entry[K, V], len(raw))
	for i, e := range raw {
		var got streams.Record[K, V]
		if err := decode(serde.NewTopic(changelog, key, value), e.Key, e.Value, &got); err != nil {
			return nil, fmt.Errorf("store %s: %w", store.Name(), err)
		}
		entries[i] = streams.Entry[K, V]{Key: got.Key, Value: got.Value, Time: time.UnixMilli(e.Time)}
	}
	return entries, nil
}

// decode fills in the key and value of a record that has its headers.
func decode[K, V any](topic serde.Topic[K, V], key, value []byte, r *streams.Record[K, V]) (err error) {
	keys, values := codec.SerdeOf(topic.Key).Codec(), codec.SerdeOf(topic.Value).Codec()
	c := &serde.Context{Context: context.Background(), Topic: topic.Name, IsKey: true, Headers: r.Headers}
	if r.NullKey, err = keys.DecodeOrNull(c, key, &r.Key); err != nil {
		return err
	}
	c.IsKey = false
	r.NullValue, err = values.DecodeOrNull(c, value, &r.Value)
	return err
}
