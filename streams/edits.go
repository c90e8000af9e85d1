package streams

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Edit is a change to a table, for [ApplyEdits]. Unless it is a delete or a truncate, it sets its key's value.
type Edit[V any] struct {
	Value V
	// Delete removes the key's row. Truncate removes every row that was set before it, whatever its key.
	Delete, Truncate bool
	// Sequence, if positive, is the edit's place in its source's log. It says whether an edit came before
	// a truncate, if both have one and are within an hour of each other. Otherwise event time does.
	Sequence int64
}

// ApplyEdits is [Stream.ToTable] for change data that can truncate the table. A null deletes its key's row.
// Package streams/debezium is built on it. It takes the options of ToTable, where [ValueSerde] is for V.
//
// Edits go through the topic <application.id>-<name>-repartition, so that a truncate reaches every task.
// A second store, <name>-edits, has each row's time and sequence.
func ApplyEdits[K, V any](s Stream[K, Edit[V]], name string, opts ...Option) Table[K, V] {
	return Table[K, V]{plain: s.plain.applyEdits(name, opts, operator.TypesOf[K, V](), func(c editCodec) any { return editSerde[V]{c} })}
}

func (s *stream) applyEdits(name string, opts []Option, types *operator.Types, newSerde func(editCodec) any) *table {
	c := s.call("ApplyEdits", opts, true)
	t := newStoredTable(c, layout.KeyValue(name), types, s.key, types.Value.With(nil))
	stamps, stampTypes := layout.KeyValue(name+"-edits"), storeTypes(serde.Int64(), serde.Int64())
	if stampTypes.Key = t.key; !t.view.versioned {
		expiringSpec(c, stamps)
	}
	configureStore(c, stamps, stampTypes.Key, stampTypes.Value)
	values := editCodec{t.value.Serde, t.value.Codec()}
	edits := through(c, name, repartitionTopic(c, name), s.types.Records, operator.Destination{
		Key: t.key, Value: s.types.Value.With(newSerde(values)), Partition: partitioner(c, t.key.Type), DropNullKeys: true,
		Broadcast: func(v ref) bool { return values.read(v).Truncate },
	}, s.at)
	c.b.placement.inputs[edits.node].role = graph.Edits
	filled := fill(c, t, s.types.Records, func(op *task.Op, rows *store.Store, _ graph.Outputs) operator.RefSink {
		return operator.ApplyEdits(op, name, rows, store.Open(op, stamps, stampTypes), values.read)
	}, edits)
	// It comes first so that it is logged last: under at-least-once, a row must not outlast its stamp.
	stamps.Node, t.at.node.Stores = t.at.node.ID, slices.Insert(t.at.node.Stores, 0, stamps)
	return filled
}

// edit is a ref to an Edit.
type edit interface {
	parts() (value ref, deletes, truncates *bool, sequence *int64)
}

func (e *Edit[V]) parts() (value ref, deletes, truncates *bool, sequence *int64) {
	return &e.Value, &e.Delete, &e.Truncate, &e.Sequence
}

// An edit's bytes are one of these, its sequence as a varint, and for the first its value.
const (
	setsRow byte = iota
	deletesRow
	truncatesTable
)

type editCodec struct {
	serde  any
	values codec.RefCodec
}

// Unwrap is for the upgrade check.
func (c editCodec) Unwrap() any { return c.serde }

func (c editCodec) read(v ref) operator.Edit {
	value, deletes, truncates, sequence := v.(edit).parts()
	if *deletes || *truncates || c.values.IsNull(value) {
		value = nil
	}
	return operator.Edit{Value: value, Truncate: *truncates, Sequence: *sequence}
}

func (c editCodec) append(sc *serde.Context, dst []byte, v ref) ([]byte, error) {
	switch e := c.read(v); {
	case e.Truncate:
		return binary.AppendVarint(append(dst, truncatesTable), e.Sequence), nil
	case e.Value == nil:
		return binary.AppendVarint(append(dst, deletesRow), e.Sequence), nil
	default:
		return c.values.Append(sc, binary.AppendVarint(append(dst, setsRow), e.Sequence), e.Value)
	}
}

func (c editCodec) decode(sc *serde.Context, data []byte, into edit) error {
	value, deletes, truncates, sequence := into.parts()
	var size int
	if len(data) > 0 && data[0] <= truncatesTable {
		*sequence, size = binary.Varint(data[1:])
	}
	if size <= 0 {
		return errors.New("not an edit: the topic was written by another operator, so give this one a new name")
	}
	if *deletes, *truncates = data[0] == deletesRow, data[0] == truncatesTable; data[0] != setsRow {
		return nil
	}
	if err := c.values.Decode(sc, data[1+size:], value); err != nil {
		return fmt.Errorf("the value of an edit: %w", err)
	}
	return nil
}

type editSerde[V any] struct{ editCodec }

func (s editSerde[V]) Append(c *serde.Context, dst []byte, e Edit[V]) ([]byte, error) {
	return s.append(c, dst, &e)
}

func (s editSerde[V]) Decode(c *serde.Context, data []byte) (e Edit[V], _ error) {
	err := s.decode(c, data, &e)
	return e, err
}
