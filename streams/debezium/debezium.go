// Package debezium reads the topics that Debezium writes for a database's tables, as a stream of changes
// or as a table. [JSON] describes such a topic; package streams/debezium/avro does so for Avro.
//
// A row is a struct with a field for each column that is wanted. Columns come as Debezium maps them, so a
// TIMESTAMP is a number, and a DECIMAL is bytes unless the connector's decimal.handling.mode says otherwise.
package debezium

import (
	"reflect"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// From reads a topic's changes, each at the time that the database made it. It takes the options of
// [streams.From].
//
// The tombstone that follows a delete is a null, at its partition's latest time. A truncate has a null
// key. A record that is not a change event is a bad one, under errors.decode.policy.
//
// Debezium places keys by bytes that no serde here would write. So an aggregate or a join repartitions the
// stream first, with the builder's serde for K.
func From[K, R any](b *streams.Builder, topic serde.Topic[K, Change[R]], opts ...streams.Option) streams.Stream[K, Change[R]] {
	if topic.Value != nil {
		topic.Value = checked[R]{topic.Value, textFields(reflect.TypeFor[R]())}
	}
	eventTime := streams.EventTime(func(_ K, c Change[R]) (time.Time, error) { return c.Time(), nil })
	return streams.From(b, topic, append([]streams.Option{eventTime, streams.Unpartitioned()}, opts...)...)
}

// Inserts returns the rows as they were first inserted. It leaves out a snapshot's rows, which may be of
// any age, and updates, deletes and tombstones.
func Inserts[K, R any](changes streams.Stream[K, Change[R]]) streams.Stream[K, R] {
	// Filter would count a tombstone as dropped, unless it is an Optional.
	rows := streams.MapValues(changes, func(_ K, c Change[R]) (row serde.Optional[R], _ error) {
		if c.Op == Create && c.After != nil {
			row = serde.Optional[R]{Value: *c.After, Valid: true}
		}
		return row, nil
	}).Filter(func(_ K, row serde.Optional[R]) bool { return row.Valid })
	return streams.MapValues(rows, func(_ K, row serde.Optional[R]) (R, error) { return row.Value, nil })
}

// Table keeps each key's row, as the database has it, in a store of that name. It follows snapshots, deletes,
// tombstones and truncates. A truncate removes just the rows that the database had then, however many
// partitions the topic has. It takes the options of [streams.ApplyEdits]. Unless they say otherwise, it stores
// rows as JSON, and so keys that are structs.
func Table[K, R any](changes streams.Stream[K, Change[R]], name string, opts ...streams.Option) streams.Table[K, R] {
	defaults := []streams.Option{streams.ValueSerde(serde.JSON[R]())}
	if reflect.TypeFor[K]().Kind() == reflect.Struct {
		defaults = append(defaults, streams.KeySerde(serde.JSON[K]()))
	}
	return streams.ApplyEdits(streams.MapValues(changes, editOf[K, R]), name, append(defaults, opts...)...)
}

func editOf[K, R any](_ K, c Change[R]) (streams.Edit[R], error) {
	e := streams.Edit[R]{Delete: c.Op == Delete, Truncate: c.Op == Truncate, Sequence: c.Source.sequence()}
	if c.After != nil {
		e.Value = *c.After
	}
	return e, c.Op.check(c.After != nil)
}
