package streams

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// GlobalTable is a table that every instance holds whole, so that any record can look up any key.
// It is loaded before processing starts, and then follows its topic at its own pace.
type GlobalTable[K, V any] struct{ store Store[K, V] }

// FromGlobal reads all of a topic into a global table: each record replaces its key's value, a null
// deletes it, and a record with a null key is left out. The store has the topic's name, unless
// [StoreName] gives another. It also takes [InMemory].
//
// A record that cannot be decoded stops the app, unless errors.decode.policy is skip or dead_letter.
// Both of those skip it with a warning.
func FromGlobal[K, V any](b *Builder, topic serde.Topic[K, V], opts ...Option) GlobalTable[K, V] {
	c := b.call("FromGlobal", opts)
	name, named := option[string](c, "StoreName")
	if !named {
		name = topic.Name
	}
	topic = topicSerdes(c, topic)
	return addGlobal(c, name, topic, func(ctx context.Context) state.Layout {
		decode := globalDecoder(ctx, "FromGlobal "+name, topic)
		return globalLayout(func(p *state.Partition, r *record.Record) error {
			if r.Key == nil {
				return nil
			}
			if _, err := decode(r); err != nil {
				return err
			}
			return state.KeyValue{}.Apply(p, r)
		})
	})
}

// addGlobal declares a store that is filled from a topic, with the serdes of its own entries.
func addGlobal[K, V any](c *call, name string, from serde.Topic[K, V], newLayout func(context.Context) state.Layout) GlobalTable[K, V] {
	spec := layout.KeyValue(name)
	spec.KeyType, spec.ValueType = reflect.TypeFor[K]().String(), reflect.TypeFor[V]().String()
	spec.SourceTopic, spec.InMemory = from.Name, flag(c, "InMemory")
	c.b.graph.Globals = append(c.b.graph.Globals, &graph.Global{Spec: spec, Topic: from.Name, Site: c.site, NewLayout: newLayout})
	return GlobalTable[K, V]{Store[K, V]{name: name, key: from.Key, value: from.Value, spec: spec, global: c.b}}
}

// Store returns the handle of the table's store, for queries, tests and [UseStore].
func (g GlobalTable[K, V]) Store() Store[K, V] { return g.store }

func (g GlobalTable[K, V]) reader(op *task.Op) *operator.GlobalReader[K, V] {
	s := g.store
	return operator.NewGlobalReader(op, s.name, serde.NewTopic(s.spec.SourceTopic, s.key, s.value))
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
	reader *operator.GlobalReader[K, V]
}

// Open returns a reader for a processor, which must have been given [UseStore] of the table's Store.
func (g GlobalTable[K, V]) Open(t *Task) (*GlobalState[K, V], error) {
	if !slices.Contains(t.node.Globals, g.store.name) {
		return nil, fmt.Errorf("global table %q is not attached to %s: pass streams.UseStore of its Store to Process", g.store.name, t.op.Name)
	}
	return &GlobalState[K, V]{t.op, g.reader(t.op)}, nil
}

// Get returns a key's current value, and whether it has one.
func (s *GlobalState[K, V]) Get(key K) (value V, found bool, err error) {
	row, err := s.reader.Get(key)
	if err == nil {
		err = s.op.Err()
	}
	return row.Value, row.Found, err
}

// JoinGlobal looks up the key that pick gives for each record, and passes on what f makes of the
// record and the row. A record is left out if pick returns false or there is no row. It never
// repartitions, and takes the row as it is now, whatever the record's time.
func JoinGlobal[K, V, GK, T, R any](s Stream[K, V], g GlobalTable[GK, T], pick func(K, V) (GK, bool), f func(K, V, T) (R, error), opts ...Option) Stream[K, R] {
	c := s.at.b.call("JoinGlobal", opts)
	c.need(pick != nil && f != nil)
	return joinGlobal(c, s, g, false, pick, func(k K, v V, row serde.Optional[T]) (R, error) { return f(k, v, row.Value) })
}

// LeftJoinGlobal is [JoinGlobal] that also passes on the records with no row.
func LeftJoinGlobal[K, V, GK, T, R any](s Stream[K, V], g GlobalTable[GK, T], pick func(K, V) (GK, bool), f func(K, V, serde.Optional[T]) (R, error), opts ...Option) Stream[K, R] {
	c := s.at.b.call("LeftJoinGlobal", opts)
	c.need(pick != nil && f != nil)
	return joinGlobal(c, s, g, true, pick, f)
}

func joinGlobal[K, V, GK, T, R any](c *call, s Stream[K, V], g GlobalTable[GK, T], left bool, pick func(K, V) (GK, bool), f func(K, V, serde.Optional[T]) (R, error)) Stream[K, R] {
	at := step(c, s.at, func(op *task.Op, next task.Sink[K, R]) task.Sink[K, V] {
		return operator.JoinGlobal(op, g.reader(op), left, pick, f, next)
	})
	at.node.WantsNullKeys = left
	useGlobal(c, g.store.global, g.store.name, at)
	return Stream[K, R]{at: sifting(at), key: s.key, value: inherit[R](s.value), rekeyed: s.rekeyed}
}
