package streams

import (
	"context"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// GlobalTable is a table that every instance holds whole, so that any record can look up any key.
// It is loaded before processing starts, and then follows its topic at its own pace.
type GlobalTable[K, V any] struct {
	_     of[K, V]
	plain *handle
}

// FromGlobal reads all of a topic into a global table: each record replaces its key's value, a null
// deletes it, and a record with a null key is left out. The store has the topic's name, unless
// [StoreName] gives another. It also takes [InMemory].
//
// A record that cannot be decoded stops the app, unless errors.decode.policy is skip or dead_letter.
// Both of those skip and count it.
func FromGlobal[K, V any](b *Builder, topic serde.Topic[K, V], opts ...Option) GlobalTable[K, V] {
	return GlobalTable[K, V]{plain: fromGlobal(b.call("FromGlobal", opts), topic.Name, codec.SerdeOf(topic.Key), codec.SerdeOf(topic.Value))}
}

func fromGlobal(c *call, topic string, key, value codec.Serde) *handle {
	name, named := option[string](c, "StoreName")
	if !named {
		name = topic
	}
	key, value = keySerde(c, key), valueSerde(c, value)
	h := addGlobal(c, name, topic, key, value, func(ctx context.Context) state.Layout {
		return topicRows{topicReader: newTopicReader(ctx, "FromGlobal "+name, topic, key, value)}
	})
	h.spec.Table.Topic, h.spec.Schemas = topic, schemasOf(key, value)
	return h
}

// addGlobal declares a store that is filled from a topic, with the serdes of its own entries.
func addGlobal(c *call, name, topic string, key, value codec.Serde, newLayout func(context.Context) state.Layout) *handle {
	spec := layout.KeyValue(name)
	spec.KeyType, spec.ValueType = key.Type.String(), value.Type.String()
	spec.SourceTopic, spec.InMemory = topic, flag(c, "InMemory")
	c.b.graph.Globals = append(c.b.graph.Globals, &graph.Global{Spec: spec, Topic: topic, Site: c.site, NewLayout: newLayout})
	return &handle{name: name, types: store.Types{Key: key, Value: value}, spec: spec, global: c.b}
}

// Store returns the handle of the table's store, for queries, tests and [UseStore].
func (g GlobalTable[K, V]) Store() Store[K, V] { return Store[K, V]{plain: g.plain} }

func (h *handle) globalReader(op *task.Op) *operator.GlobalReader {
	return operator.NewGlobalReader(op, h.name, h.spec.SourceTopic, h.types.Key, h.types.Value)
}

// useGlobal lets a node read the global store that a builder has under that name.
func useGlobal(c *call, b *Builder, name string, p port) {
	if c.owns(port{b: b}) && !slices.Contains(p.node.Globals, name) {
		p.node.Globals = append(p.node.Globals, name)
	}
}

// GlobalState reads a global table from a processor. Use it only within that processor and its timers.
type GlobalState[K, V any] struct {
	op     *task.Op
	reader *operator.GlobalReader
	// Variables for the call in hand.
	key   K
	value V
}

// Open returns a reader for a processor, which must have been given [UseStore] of the table's Store.
func (g GlobalTable[K, V]) Open(t *Task) (*GlobalState[K, V], error) {
	reader, err := g.plain.orEmpty().openGlobal(t)
	if err != nil {
		return nil, err
	}
	return &GlobalState[K, V]{op: t.op, reader: reader}, nil
}

func (h *handle) openGlobal(t *Task) (*operator.GlobalReader, error) {
	if !slices.Contains(t.node.Globals, h.name) {
		return nil, fmt.Errorf("global table %q is not attached to %s: pass streams.UseStore of its Store to Process", h.name, t.op.Name)
	}
	return h.globalReader(t.op), nil
}

// Get returns a key's current value, and whether it has one.
func (s *GlobalState[K, V]) Get(key K) (value V, found bool, err error) {
	s.key = key
	if found, err = s.reader.Get(&s.key, &s.value); found {
		value = s.value
	}
	if err == nil {
		err = s.op.Err()
	}
	return value, found, err
}

// JoinGlobal looks up the key that pick gives for each record, and passes on what f makes of the
// record and the row. A record is left out if pick returns false or there is no row. It never
// repartitions, and takes the row as it is now, whatever the record's time.
func JoinGlobal[K, V, GK, T, R any](s Stream[K, V], g GlobalTable[GK, T], pick func(K, V) (GK, bool), f func(K, V, T) (R, error), opts ...Option) Stream[K, R] {
	c := s.plain.call("JoinGlobal", opts, pick != nil && f != nil)
	return Stream[K, R]{plain: s.plain.joinGlobal(c, g.plain.orEmpty(), false, operator.TypesOf[K, R](), picker(pick), innerJoiner(f))}
}

// LeftJoinGlobal is [JoinGlobal] that also passes on the records with no row.
func LeftJoinGlobal[K, V, GK, T, R any](s Stream[K, V], g GlobalTable[GK, T], pick func(K, V) (GK, bool), f func(K, V, serde.Optional[T]) (R, error), opts ...Option) Stream[K, R] {
	c := s.plain.call("LeftJoinGlobal", opts, pick != nil && f != nil)
	return Stream[K, R]{plain: s.plain.joinGlobal(c, g.plain.orEmpty(), true, operator.TypesOf[K, R](), picker(pick), leftJoiner(f))}
}

func (s *stream) joinGlobal(c *call, g *handle, left bool, types *operator.Types, pick func(k, v, key ref) bool, f operator.RefJoiner) *stream {
	at := add(c, "", s.types.Records, func(op *task.Op, out graph.Outputs) operator.RefSink {
		return operator.JoinGlobal(op, g.globalReader(op), left, pick, f, types.Value, types.Records.Next(out))
	}, s.at)
	at.node.WantsNullKeys = left
	useGlobal(c, g.global, g.name, at)
	return s.withValues(at, types).sifting()
}
