package streams

import (
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Join looks each record's key up in a table, and passes on what f makes of the two. A record with
// no row is left out. Changes to the table produce nothing. The name is that of the repartition
// topic, if the stream needs one. A record waits until the table has reached its time, and a
// [Versioned] table is read as of that time. It takes
// [JoinGrace] and the options of [Stream.Repartition].
func Join[K, V, T, R any](s Stream[K, V], t Table[K, T], name string, f func(K, V, T) (R, error), opts ...Option) Stream[K, R] {
	c := s.at.b.call("Join", opts)
	c.need(f != nil)
	return lookup(c, s, t, name, false, func(k K, v V, row serde.Optional[T]) (R, error) { return f(k, v, row.Value) })
}

// LeftJoin is [Join] that also passes on records with no row, or with a null key.
func LeftJoin[K, V, T, R any](s Stream[K, V], t Table[K, T], name string, f func(K, V, serde.Optional[T]) (R, error), opts ...Option) Stream[K, R] {
	c := s.at.b.call("LeftJoin", opts)
	c.need(f != nil)
	return lookup(c, s, t, name, true, f)
}

func lookup[K, V, T, R any](c *call, s Stream[K, V], t Table[K, T], name string, left bool, f func(K, V, serde.Optional[T]) (R, error)) Stream[K, R] {
	if !c.owns(t.at) {
		return Stream[K, R]{at: s.at}
	}
	if s.rekeyed {
		// The table's key serde puts the records in the partitions where its rows are.
		s.key, s.value = keySerde(c, t.key), valueSerde(c, s.value)
		s = s.repartition(c, name)
	}
	if grace, ok := option[time.Duration](c, "JoinGrace"); ok {
		s = s.delay(c, renamed(c, name+"-Buffer"), grace, t.key, t.view.traits)
	}
	at := add(c, name, func(op *task.Op, out graph.Outputs) task.Sink[K, V] {
		return operator.Lookup(op, t.view.getter(op), left, f, graph.Next[K, R](out))
	}, s.at)
	at.node.WantsNullKeys, at.node.Table, t.at.node.LookedUp = left, t.at.node, true
	uses(at, t.view.stores...)
	c.b.graph.Copartition(at.node, t.at.node)
	return Stream[K, R]{at: at, key: s.key, value: inherit[R](s.value)}
}

// JoinGrace makes [Join] or [LeftJoin] hold each record until the stream's event time is that far
// past it, so that the table's late updates are in place by then. The table must be [Versioned],
// with at least that much history. The records wait in the store <name>-Buffer, which takes
// [ValueSerde], [Rename] and the options of stores.
func JoinGrace(grace time.Duration) Option { return Option{"JoinGrace", grace} }

func (s Stream[K, V]) delay(c *call, name string, grace time.Duration, key serde.Serde[K], table traits) Stream[K, V] {
	switch err := checkWindowSpan("the grace period", grace, 0); {
	case err != nil:
		c.fail("%w", err)
	case !table.versioned:
		c.fail("JoinGrace needs a table with the option Versioned")
	case grace.Milliseconds() > table.history:
		c.fail("the grace period of %s is longer than the table's history of %s", grace, time.Duration(table.history)*time.Millisecond)
	}
	buffer := newStoredTable(c, layout.GraceBuffer(name), key, s.value)
	s.at = add(c, name, func(op *task.Op, out graph.Outputs) task.Sink[K, V] {
		return operator.Delay(op, buffer.open(op), name, grace.Milliseconds(), graph.Next[K, V](out))
	}, s.at)
	s.at.node.Hold(grace.Milliseconds(), grace.Milliseconds())
	owns(s.at, buffer.spec)
	return s
}
