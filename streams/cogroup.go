package streams

import (
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Cogrouped is a set of grouped streams, of any value types, that fold into one aggregate.
type Cogrouped[K, A any] struct {
	b      *Builder
	inputs []cogroupInput[K, A]
}

// cogroupInput hides one stream's value type.
type cogroupInput[K, A any] struct {
	call    *call
	windows *windowKeys[K] // nil without them
	key     serde.Serde[K] // nil if not known
	// keyed repartitions the stream if need be, by that serde if it is not nil. The function that
	// it returns then adds the node that writes the table.
	keyed func(name string, key serde.Serde[K]) (serde.Serde[K], func(c *call, t windowedTable[K, A], clock string) port)
}

// Cogroup pairs a stream with the function that folds its records into a shared aggregate. Add
// other streams by With, and finish with Aggregate. For windows, give each stream the same ones.
//
// It takes the options of [Stream.Repartition]. If the stream needs that topic, it has the
// aggregate's name, a dash and the stream's place in the set, from 1; see [RepartitionName].
func Cogroup[K, V, A any](g Grouped[K, V], f func(key K, value V, aggregate A) (A, error), opts ...Option) Cogrouped[K, A] {
	own := g.stream.at.b.call("Cogroup", opts)
	own.need(f != nil)
	input := cogroupInput[K, A]{call: own, key: g.stream.key}
	if g.windows != nil {
		input.windows = &g.windows.windowKeys
	}
	input.keyed = func(name string, key serde.Serde[K]) (serde.Serde[K], func(*call, windowedTable[K, A], string) port) {
		s := g.stream
		if g.windows != nil {
			s = g.windows.keyed(own, name, s.value)
		} else {
			s.key = keySerde(own, key)
			s = s.keyed(own, name)
		}
		return s.key, func(c *call, t windowedTable[K, A], clock string) port {
			return addCogroupWriter(own, name, s, g.windows, t, operator.WindowInput[K, V, A]{Fold: foldOf(c, f), Clock: clock})
		}
	}
	return Cogrouped[K, A]{own.b, []cogroupInput[K, A]{input}}
}

func addCogroupWriter[K, V, A any](c *call, name string, s Stream[K, V], w *windowing[K, V], t windowedTable[K, A], input operator.WindowInput[K, V, A]) port {
	at := add(c, name, func(op *task.Op, out graph.Outputs) task.Sink[K, V] {
		if w != nil {
			return writeWindows(op, out, t, w, input)
		}
		return operator.Aggregate(op, t.open(op), operator.Unshared(t.open(op), input.Fold, false))
	}, s.at)
	if uses(at, t.spec); w != nil {
		w.noteLate(s, at)
	}
	return at
}

// With adds more streams.
func (g Cogrouped[K, A]) With(others ...Cogrouped[K, A]) Cogrouped[K, A] {
	for _, other := range others {
		g.inputs = slices.Concat(g.inputs, other.inputs)
	}
	return g
}

// Aggregate folds all the streams into one table, in a store of that name. It takes [Initial],
// [MergeSessions], [Retention] and the options of stores.
func (g Cogrouped[K, A]) Aggregate(name string, opts ...Option) Table[K, A] {
	c := g.b.call("Aggregate", opts)
	windows := g.inputs[0].windows
	var key serde.Serde[K]
	for _, in := range g.inputs {
		if key == nil {
			key = in.key
		}
	}
	if windows == nil {
		key = keySerde(c, key)
	}
	var writers []func(*call, windowedTable[K, A], string) port
	for i, in := range g.inputs {
		if !c.owns(port{b: in.call.b}) {
			continue
		}
		if (in.windows == nil) != (windows == nil) || (windows != nil && in.windows.shape != windows.shape) {
			c.fail("the stream at %s has other windows than the first: give all the same", in.call.site)
			continue
		}
		used, writer := in.keyed(fmt.Sprintf("%s-%d", name, i+1), key)
		if writers = append(writers, writer); i == 0 {
			key = used
		}
	}
	var t windowedTable[K, A]
	if windows == nil {
		t.storedTable = newStoredTable[K, A](c, layout.KeyValue(name), key, nil)
	} else {
		t = newWindowedTable(c, name, windows, key, nil, sessionMerger[K, A](c, windows.Windows))
	}
	var parents []port
	for i, writer := range writers {
		parents = append(parents, writer(c, t, fmt.Sprintf("%s@%d", name, i+1)))
	}
	// The writers pass nothing to this node: the store's changes are its output.
	return fill(c, t.storedTable, func(op *task.Op, _ *store.Rows[K, A], out graph.Outputs) task.Sink[K, struct{}] {
		if windows != nil {
			t.run(op, out)
		}
		return nil
	}, parents...)
}
