package streams

import (
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Join looks each record's key up in a table, and passes on what f makes of the two. A record with no
// row is left out, and counted as "unmatched". Changes to the table produce nothing. The name is that
// of the repartition topic, if the stream needs one. A record waits until the table has reached its
// time, and a [Versioned] table is read as of that time. If the stream has an [EventTime] and a plain
// table has none, a record sees the rows that were written before it. It takes [JoinGrace] and the
// options of [Stream.Repartition].
func Join[K, V, T, R any](s Stream[K, V], t Table[K, T], name string, f func(K, V, T) (R, error), opts ...Option) Stream[K, R] {
	c := s.plain.call("Join", opts, f != nil)
	return Stream[K, R]{plain: s.plain.lookup(c, t.plain, name, false, operator.TypesOf[K, R](), innerJoiner(f))}
}

// LeftJoin is [Join] that also passes on records with no row, or with a null key.
func LeftJoin[K, V, T, R any](s Stream[K, V], t Table[K, T], name string, f func(K, V, serde.Optional[T]) (R, error), opts ...Option) Stream[K, R] {
	c := s.plain.call("LeftJoin", opts, f != nil)
	return Stream[K, R]{plain: s.plain.lookup(c, t.plain, name, true, operator.TypesOf[K, R](), leftJoiner(f))}
}

func (s *stream) lookup(c *call, t *table, name string, left bool, types *operator.Types, f operator.RefJoiner) *stream {
	if !c.owns(t.port()) {
		return newStream(s.at, types)
	}
	if s.rekeyed {
		// The table's key serde puts the records in the partitions where its rows are.
		s = s.with(keySerde(c, t.key), valueSerde(c, s.value)).repartition(c, name)
	}
	if grace, ok := option[time.Duration](c, "JoinGrace"); ok {
		s = s.delay(c, renamed(c, name+"-Buffer"), grace, t.key, t.view.traits)
	}
	at := add(c, name, s.types.Records, func(op *task.Op, out graph.Outputs) operator.RefSink {
		return operator.Lookup(op, t.view.getter(op), t.types.Value, left, f, types.Value, types.Records.Next(out))
	}, s.at)
	at.node.WantsNullKeys, at.node.Table, t.at.node.LookedUp = left, t.at.node, true
	uses(at, t.view.stores...)
	c.b.graph.Copartition(at.node, t.at.node)
	return s.withValues(at, types)
}

// JoinGrace makes [Join] or [LeftJoin] hold each record until the stream's event time is that far
// past it, so that the table's late updates are in place by then. The table must be [Versioned],
// with at least that much history. The records wait in the store <name>-Buffer, which takes
// [ValueSerde], [Rename] and the options of stores.
func JoinGrace(grace time.Duration) Option { return Option{"JoinGrace", grace} }

func (s *stream) delay(c *call, name string, grace time.Duration, key codec.Serde, table traits) *stream {
	switch err := checkWindowSpan("the grace period", grace, 0); {
	case err != nil:
		c.fail("%w", err)
	case !table.versioned:
		c.fail("JoinGrace needs a table with the option Versioned")
	case grace.Milliseconds() > table.history:
		c.fail("the grace period of %s is longer than the table's history of %s", grace, time.Duration(table.history)*time.Millisecond)
	}
	buffer := newStoredTable(c, layout.GraceBuffer(name), s.types, key, s.value)
	at := add(c, name, s.types.Records, func(op *task.Op, out graph.Outputs) operator.RefSink {
		return operator.Delay(op, buffer.open(op), name, grace.Milliseconds(), s.types.Records.Next(out))
	}, s.at)
	at.node.Hold(grace.Milliseconds(), grace.Milliseconds())
	owns(at, buffer.spec)
	return s.from(at)
}
