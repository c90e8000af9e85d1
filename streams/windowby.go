package streams

import (
	"time"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// The outputs of a windowed aggregate, beside its changes.
const (
	windowLatePort  = 1
	windowFinalPort = 2
)

// windowKeys reaches the window of K, which is a Windowed key.
type windowKeys[K any] struct {
	Windows
	set func(*K, *window.Bounds)
	end func(K) int64
}

// windowing is what WindowBy adds to a grouped stream. K is a Windowed key, whose inner type only
// these functions know.
type windowing[K, V any] struct {
	windowKeys[K]
	// keyed repartitions the stream by its inner key if need be, and wraps that key.
	keyed func(c *call, name string, value serde.Serde[V]) Stream[K, V]
	// Go compiles all that a type's methods refer to, for each use of the type. Grouped's reach the
	// window operators through these, so that only a stream with windows pays for them.
	count  windowAggregator[K, V, int64]
	reduce windowAggregator[K, V, V]
	// late is the first aggregate's late records.
	late Stream[K, V]
}

type windowAggregator[K, V, A any] func(c *call, g Grouped[K, V], name string, result serde.Serde[A], input operator.WindowInput[K, V, A], merge operator.Fold[K, A, A]) Table[K, A]

// WindowBy makes Count, Reduce, [Aggregate] and [Cogroup] keep a result for each key and window.
// They give a table that is updated by each record; see [Final] for one result a window.
func WindowBy[K, V any](g Grouped[K, V], windows Windows, opts ...Option) Grouped[Windowed[K], V] {
	own := g.stream.at.b.call("WindowBy", opts)
	if err := windows.check(); err != nil {
		own.fail("%w", err)
	}
	if g.windows != nil {
		own.fail("the stream has windows already: aggregate it, and group the results again")
	}
	wrap := func(_ *task.Op, next task.Sink[Windowed[K], V]) task.Sink[K, V] {
		return func(k K, v V, m task.Meta) { next(Windowed[K]{Key: k}, v, m) }
	}
	return Grouped[Windowed[K], V]{
		stream: Stream[Windowed[K], V]{at: g.stream.at, value: g.stream.value},
		windows: &windowing[Windowed[K], V]{
			windowKeys: windowKeys[Windowed[K]]{
				Windows: windows,
				set:     func(k *Windowed[K], b *window.Bounds) { k.Start, k.End = b.Start, b.End },
				end:     func(k Windowed[K]) int64 { return k.End.UnixMilli() },
			},
			keyed: func(c *call, name string, value serde.Serde[V]) Stream[Windowed[K], V] {
				s := g.stream
				s.key, s.value = keySerde(c, s.key), value
				s = s.keyed(c, name)
				return Stream[Windowed[K], V]{at: step(own, s.at, wrap), key: WindowedSerde(s.key, windows), value: s.value}
			},
			count:  aggregateWindows[Windowed[K], V, int64],
			reduce: aggregateWindows[Windowed[K], V, V],
		},
	}
}

// Retention sets how long a windowed table's store keeps a window for queries and joins, from its
// start, or from a session's end. The default is the least allowed: the size and the grace period,
// with a sliding window's difference counted twice.
func Retention(d time.Duration) Option { return Option{"Retention", d} }

// MergeSessions tells [Aggregate] and [Cogrouped.Aggregate] how to join two sessions' aggregates.
// Each record starts from the initial value, merges every session within its reach into that, and is
// then added. f may change either aggregate in place.
func MergeSessions[K, A any](f func(key Windowed[K], earlier, later A) (A, error)) Option {
	return Option{"MergeSessions", f}
}

func sessionMerger[K, A any](c *call, w Windows) operator.Fold[K, A, A] {
	if w.shape.Kind != window.Session {
		return nil
	}
	merge, ok := option[func(K, A, A) (A, error)](c, "MergeSessions")
	if !ok {
		c.fail("sessions need the option MergeSessions")
		return nil
	}
	c.need(merge != nil)
	return foldOf(c, func(k K, later, earlier A) (A, error) { return merge(k, earlier, later) })
}

// Late returns the records that came too late for all their windows, which are otherwise dropped.
// Call it after the stream has been aggregated; if that was done more than once, the first counts.
func Late[K, V any](g Grouped[Windowed[K], V], opts ...Option) Stream[K, V] {
	c := g.stream.at.b.call("Late", opts)
	if g.windows == nil || g.windows.late.at.b == nil {
		c.fail("it needs the result of WindowBy, after that has been aggregated")
		return Stream[K, V]{at: g.stream.at}
	}
	late := g.windows.late
	at := step(c, late.at, func(_ *task.Op, next task.Sink[K, V]) task.Sink[Windowed[K], V] {
		return func(k Windowed[K], v V, m task.Meta) { next(k.Key, v, m) }
	})
	return Stream[K, V]{at: at, key: late.key.(*windowedSerde[K]).inner, value: late.value}
}

// Final returns each window's result once, when event time has passed its end and grace period.
// They come in order of start, or for sessions of end, and then of key. With the cache on they come
// at the next commit. They have no headers. t must be the table that the aggregate itself returned.
//
// Only records move event time, so the last windows stay open while no more arrive, unless
// [IdleTimeout] or [CloseWindowsAtEnd] is given.
func Final[K, V any](t Table[Windowed[K], V], opts ...Option) Stream[Windowed[K], V] {
	c := t.at.b.call("Final", opts)
	shape, ok := aggregatedWindows(t.at.node)
	if !ok {
		c.fail("it needs the table that a windowed aggregate returned: filter or map after Final, or use SuppressUntilClosed")
	}
	t.at.index = windowFinalPort
	at := step(c, t.at, func(_ *task.Op, next task.Sink[Windowed[K], V]) task.Sink[Windowed[K], V] { return next })
	at.node.Hold(-shape.Closed(0), shape.Grace)
	return Stream[Windowed[K], V]{at: at, key: t.key, value: t.value}
}

// aggregatedWindows returns the windows of the table that n keeps, if it is a windowed aggregate.
func aggregatedWindows(n *graph.Node) (window.Shape, bool) {
	for _, spec := range n.Stores {
		// A processor can have a window store too, but nothing closes its windows.
		if w, ok := spec.NewFormat().(*layout.Windows); ok && spec.Node == n.ID && spec.Name == n.Name && !n.Processor {
			return w.Shape, true
		}
	}
	return window.Shape{}, false
}

// windowedTable is a windowed aggregate's table while its inputs are added.
type windowedTable[K, A any] struct {
	*storedTable[K, A]
	config operator.WindowConfig[K, A]
}

func newWindowedTable[K, A any](c *call, name string, w *windowKeys[K], key serde.Serde[K], result serde.Serde[A], merge operator.Fold[K, A, A]) windowedTable[K, A] {
	retention := w.shape.Retention()
	if d, ok := option[time.Duration](c, "Retention"); ok {
		if err := checkWindowSpan("Retention", d, time.Duration(retention)*time.Millisecond); err != nil {
			c.fail("%w", err)
		}
		retention = d.Milliseconds()
	}
	t := newStoredTable(c, layout.Window(name, w.shape, retention), key, result)
	if t.key != key {
		c.fail("KeySerde must be for the key without its window")
	}
	t.view.getter = func(op *task.Op) operator.Getter[K, A] { return operator.WindowGetter(t.open(op)) }
	return windowedTable[K, A]{t, operator.WindowConfig[K, A]{Store: name, SetWindow: w.set, End: w.end, Merge: merge}}
}

// run returns the task's one table. The node that keeps it, which is made before any other input,
// passes its outputs.
func (t windowedTable[K, A]) run(op *task.Op, out graph.Outputs) *operator.WindowTable[K, A] {
	return task.Shared(op.Task, "windows "+t.spec.Name, func() *operator.WindowTable[K, A] {
		config := t.config
		config.Next, config.SendOld = graph.Next[K, store.Change[A]](out), t.view.sendsOld
		config.Final = windowPort[K, A](out, windowFinalPort)
		for _, e := range out.Node.Children {
			if e.Port == windowFinalPort {
				config.FinalNodes = append(config.FinalNodes, e.To.ID)
			}
		}
		return operator.NewWindowTable(op, t.open(op), config)
	})
}

// windowPort returns an output's sink, or nil if nothing follows it.
func windowPort[K, V any](out graph.Outputs, index int) task.Sink[K, V] {
	for _, e := range out.Node.Children {
		if e.Port == index {
			return graph.Port[K, V](out, index)
		}
	}
	return nil
}

// writeWindows makes the operator for one of the table's inputs.
func writeWindows[K, V, A any](op *task.Op, out graph.Outputs, t windowedTable[K, A], w *windowing[K, V], input operator.WindowInput[K, V, A]) task.Sink[K, V] {
	input.Fold = operator.Unshared(t.open(op), input.Fold, w.shape.Overlaps())
	input.Late = windowPort[K, V](out, windowLatePort)
	return operator.Windowed(op, t.run(op, out), input)
}

// noteLate remembers where the stream's late records come out.
func (w *windowing[K, V]) noteLate(s Stream[K, V], at port) {
	if w.late.at.b == nil {
		w.late, w.late.at = s, port{at.b, at.node, windowLatePort}
	}
}

func aggregateWindows[K, V, A any](c *call, g Grouped[K, V], name string, result serde.Serde[A], input operator.WindowInput[K, V, A], merge operator.Fold[K, A, A]) Table[K, A] {
	s := g.windows.keyed(c, name, g.stream.value)
	t := newWindowedTable(c, name, &g.windows.windowKeys, s.key, result, merge)
	table := fill(c, t.storedTable, func(op *task.Op, _ *store.Rows[K, A], out graph.Outputs) task.Sink[K, V] {
		return writeWindows(op, out, t, g.windows, input)
	}, s.at)
	g.windows.noteLate(s, table.at)
	return table
}
