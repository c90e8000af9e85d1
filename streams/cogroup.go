package streams

import (
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Cogrouped is a set of grouped streams, of any value types, that fold into one aggregate.
type Cogrouped[K, A any] struct {
	_     of[K, A]
	plain cogroup
}

// cogroup is a Cogrouped with its types hidden.
type cogroup struct {
	b *Builder
	// types are the table's.
	types  *operator.Types
	inputs []cogroupInput
}

type cogroupInput struct {
	*grouped
	own *call
	// fold is given the call that ends the cogroup, which has the initial value.
	fold func(*call) operator.Fold
}

// Cogroup pairs a stream with the function that folds its records into a shared aggregate. Add
// other streams by With, and finish with Aggregate. For windows, give each stream the same ones.
//
// It takes the options of [Stream.Repartition]. If the stream needs that topic, it has the
// aggregate's name, a dash and the stream's place in the set, from 1; see [RepartitionName].
//
// Each stream has its own clock. With [Final] they share one, so that a result cannot change after it is out.
func Cogroup[K, V, A any](g Grouped[K, V], f func(key K, value V, aggregate A) (A, error), opts ...Option) Cogrouped[K, A] {
	input := cogroupInput{g.plain, g.plain.call("Cogroup", opts, f != nil), func(c *call) operator.Fold { return foldOf(c, f) }}
	return Cogrouped[K, A]{plain: cogroup{input.own.b, operator.TypesOf[K, A](), []cogroupInput{input}}}
}

// keyed repartitions the stream if need be: without windows, by that serde if it is known.
func (in cogroupInput) keyed(name string, key codec.Serde) *stream {
	if in.windows != nil {
		return in.windows.keyed(in.own, name, in.stream.value)
	}
	return in.stream.with(keySerde(in.own, key), in.stream.value).keyed(in.own, name)
}

// write adds the node that folds s, which keyed returned, into the table.
func (in cogroupInput) write(name string, s *stream, t windowedTable, input operator.WindowInput) port {
	at := add(in.own, name, s.types.Records, func(op *task.Op, out graph.Outputs) operator.RefSink {
		if in.windows != nil {
			return in.windows.write(op, out, t, s.types, input)
		}
		return operator.Aggregate(op, t.open(op), operator.Unshared(t.open(op), s.types.Value, input.Fold, false))
	}, s.at)
	if uses(at, t.spec); in.windows != nil {
		in.windows.noteLate(s, at)
	}
	return at
}

// With adds more streams.
func (g Cogrouped[K, A]) With(others ...Cogrouped[K, A]) Cogrouped[K, A] {
	for _, other := range others {
		g.plain.add(other.plain)
	}
	return g
}

//go:noinline
func (g *cogroup) add(other cogroup) { g.inputs = slices.Concat(g.inputs, other.inputs) }

// Aggregate folds all the streams into one table, in a store of that name. It takes [Initial],
// [MergeSessions], [Retention] and the options of stores.
func (g Cogrouped[K, A]) Aggregate(name string, opts ...Option) Table[K, A] {
	return Table[K, A]{plain: g.plain.aggregate(name, opts)}
}

func (g *cogroup) aggregate(name string, opts []Option) *table {
	c := g.b.call("Aggregate", opts)
	windows, key := g.inputs[0].windows, g.types.Key.With(nil)
	for _, in := range g.inputs {
		key = prefer(key.Serde, in.stream.key)
	}
	if windows == nil {
		key = keySerde(c, key)
	}
	var writers []func(t windowedTable, clock string) port
	for i, in := range g.inputs {
		if !c.owns(port{b: in.own.b}) {
			continue
		}
		if (in.windows == nil) != (windows == nil) || (windows != nil && (in.windows.shape != windows.shape || in.windows.kind() != windows.kind())) {
			c.fail("the stream at %s has other windows than the first: give all the same", in.own.site)
			continue
		}
		inputName := fmt.Sprintf("%s-%d", name, i+1)
		s := in.keyed(inputName, key)
		if i == 0 {
			key = s.key
		}
		writers = append(writers, func(t windowedTable, clock string) port {
			return in.write(inputName, s, t, operator.WindowInput{Fold: in.fold(c), Clock: clock})
		})
	}
	var t windowedTable
	if a := (aggregation{name: name, types: g.types, result: g.types.Value.With(nil)}); windows == nil {
		t.storedTable = newStoredTable(c, layout.KeyValue(name), a.types, key, a.result)
	} else {
		a.merge = sessionMerger(c, windows.Windows, a.types)
		t = newWindowedTable(c, windows.Windows, key, a)
	}
	var parents []port
	for i, writer := range writers {
		parents = append(parents, writer(t, fmt.Sprintf("%s@%d", name, i+1)))
	}
	// The writers pass nothing to this node: the store's changes are its output.
	return fill(c, t.storedTable, g.types.Records, func(op *task.Op, _ *store.Store, out graph.Outputs) operator.RefSink {
		if windows != nil {
			t.run(op, out)
		}
		return nil
	}, parents...)
}
