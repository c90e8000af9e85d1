package streams

import (
	"reflect"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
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

// windowing is what WindowBy adds to a grouped stream.
type windowing struct {
	Windows
	call *call
	// inner is the stream before WindowBy, and types are those after it.
	inner *stream
	types *operator.Types
	// wrap gives keys an empty window, and serde returns their serde for that of the inner keys.
	wrap  maker
	serde func(inner any) any
	// late is the first aggregate's late records, and lateKey the serde of their inner keys.
	late    *stream
	lateKey codec.Serde
	// latePartials says that those records are partial results.
	latePartials bool
}

// WindowBy makes Count, Reduce, [Aggregate] and [Cogroup] keep a result for each key and window.
// They give a table that is updated by each record; see [Final] for one result a window.
//
// A null value is counted by Count, and reaches Reduce and Aggregate only as an Optional. Sliding windows
// always drop it. With overlapping windows, one value goes to several aggregates. If it has the aggregate's
// type, each window gets a copy; otherwise copy any slice or map of it that you keep and later change.
//
// A processor may read a windowed table's store. It may not write to one with [Final], sessions or sliding
// windows.
func WindowBy[K, V any](g Grouped[K, V], windows Windows, opts ...Option) Grouped[Windowed[K], V] {
	return Grouped[Windowed[K], V]{plain: g.plain.windowBy(opts, &windowing{
		Windows: windows, types: operator.TypesOf[Windowed[K], V](),
		wrap: func(_ *task.Op, out graph.Outputs) any {
			next := graph.Next[Windowed[K], V](out)
			return task.Sink[K, V](func(k K, v V, m task.Meta) { next(Windowed[K]{Key: k}, v, m) })
		},
		serde: func(inner any) any {
			typed, _ := inner.(serde.Serde[K])
			return WindowedSerde(typed, windows)
		},
	})}
}

func (g *grouped) windowBy(opts []Option, w *windowing) *grouped {
	w.call = g.call("WindowBy", opts, true)
	if err := w.check(); err != nil {
		w.call.fail("%w", err)
	}
	if g.windows != nil {
		w.call.fail("the stream has windows already: aggregate it, and group the results again")
	}
	w.inner = g.stream
	return &grouped{&stream{at: g.stream.at, types: w.types, key: w.types.Key.With(nil), value: g.stream.value}, w}
}

// keyed repartitions the stream by its inner key if need be, and wraps that key.
func (w *windowing) keyed(c *call, name string, value codec.Serde) *stream {
	s := w.inner.with(keySerde(c, w.inner.key), value).keyed(c, name)
	if w.lateKey.Type == nil {
		w.lateKey = s.key
	}
	return w.wrapped(s)
}

// wrapped gives the keys of s an empty window.
func (w *windowing) wrapped(s *stream) *stream {
	return &stream{at: s.then(w.call, w.wrap).at, types: w.types, key: w.keySerde(s.key), value: s.value}
}

func (w *windowing) keySerde(inner codec.Serde) codec.Serde {
	return w.types.Key.With(w.serde(inner.Serde))
}

// Retention sets how long a windowed table's store keeps a window for queries and joins, from its
// start, or from the end of a session, calendar or custom window. The default is the least allowed: the size and the grace period,
// with a sliding window's difference counted twice.
//
// A window also stays until the watermark of each operator that reads it has passed. Joined windowed tables
// take the longer of their least retentions. An expired window's disk space is freed within about half a
// retention. With more than the least retention, a record that is past its grace period can merge a closed
// session into an open one.
func Retention(d time.Duration) Option { return Option{"Retention", d} }

// MergeSessions tells [Aggregate] and [Cogrouped.Aggregate] how to join two sessions' aggregates.
// Each record starts from the initial value, merges every session within its reach into that, and is
// then added. f may change either aggregate in place.
func MergeSessions[K, A any](f func(key Windowed[K], earlier, later A) (A, error)) Option {
	return Option{"MergeSessions", callback{f, func(c *call) operator.Fold {
		return foldOf(c, func(k Windowed[K], later, earlier A) (A, error) { return f(k, earlier, later) })
	}}}
}

// sessionMerger returns the call's MergeSessions for a table of those types, if its windows need one.
func sessionMerger(c *call, w Windows, types *operator.Types) operator.Fold {
	if w.shape.Kind != window.Session {
		return nil
	}
	aggregate := types.Value.Reflect
	merger, ok := callbackOf[func(*call) operator.Fold](c, "MergeSessions", []reflect.Type{types.Key.Reflect, aggregate, aggregate}, aggregate, reflect.TypeFor[error]())
	if !ok {
		c.fail("sessions need the option MergeSessions")
		return nil
	}
	if c.need(merger != nil); merger == nil {
		return nil
	}
	return merger(c)
}

// Late returns the records that came too late for all their windows, which are otherwise dropped.
// Call it after the stream has been aggregated; if that was done more than once, the first counts.
func Late[K, V any](g Grouped[Windowed[K], V], opts ...Option) Stream[K, V] {
	return Stream[K, V]{plain: g.plain.late(operator.TypesOf[K, V](), opts)}
}

func (g *grouped) late(types *operator.Types, opts []Option) *stream {
	c := g.call("Late", opts, true)
	if g.windows == nil || g.windows.late == nil {
		c.fail("it needs the result of WindowBy, after that has been aggregated")
		return newStream(g.stream.at, types)
	}
	if g.windows.latePartials {
		c.fail("Combine has merged the records by the time that they prove late: leave one of the two out")
		return newStream(g.stream.at, types)
	}
	late := g.windows.late
	at := add(c, "", late.types.Records, func(_ *task.Op, out graph.Outputs) operator.RefSink {
		next := types.Records.Next(out)
		return func(k, v ref, m task.Meta) { next(innerKey(k), v, m) }
	}, late.at)
	return &stream{at: at, types: types, key: g.windows.lateKey, value: late.value}
}

// Final returns each window's result once, when event time has passed its end and grace period.
// They come in order of start, or for sessions, calendar and custom windows of end, and then of key. With the cache on they come
// at the next commit. They have no headers. t must be the table that the aggregate itself returned.
//
// Only records move event time, so the last windows stay open while no more arrive, unless
// [IdleTimeout] or [CloseWindowsAtEnd] is given.
func Final[K, V any](t Table[Windowed[K], V], opts ...Option) Stream[Windowed[K], V] {
	return Stream[Windowed[K], V]{plain: t.plain.final(opts)}
}

func (t *table) final(opts []Option) *stream {
	c := t.call("Final", opts, true)
	shape, ok := aggregatedWindows(t.at.node)
	if !ok {
		c.fail("it needs the table that a windowed aggregate returned: filter or map after Final, or use SuppressUntilClosed")
	}
	at := relay(c, t.types.Records, port{c.b, t.at.node, windowFinalPort})
	at.node.Hold(shape.Lead()-shape.Closed(0), shape.Grace)
	return &stream{at: at, types: t.types, key: t.key, value: t.value}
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
type windowedTable struct {
	*storedTable
	merge operator.Fold
}

func newWindowedTable(c *call, w Windows, key codec.Serde, a aggregation) windowedTable {
	retention := w.shape.Retention()
	if d, ok := option[time.Duration](c, "Retention"); ok {
		if err := checkWindowSpan("Retention", d, time.Duration(retention)*time.Millisecond); err != nil {
			c.fail("%w", err)
		}
		retention = d.Milliseconds()
	}
	spec := layout.Window(a.name, w.shape, retention)
	spec.Kind = w.kind()
	t := newStoredTable(c, spec, a.types, key, a.result)
	if t.key.Serde != key.Serde {
		c.fail("KeySerde must be for the key without its window")
	}
	t.view.getter = func(op *task.Op) operator.RefGetter { return operator.WindowGetter(t.open(op)) }
	return windowedTable{t, a.merge}
}

// run returns the task's one table. The node that keeps it, which is made before any other input,
// passes its outputs.
func (t windowedTable) run(op *task.Op, out graph.Outputs) *operator.WindowTable {
	return task.Shared(op.Task, "windows "+t.spec.Name, func() *operator.WindowTable {
		config := operator.WindowConfig{
			Store: t.spec.Name, Window: windowOf, Merge: t.merge,
			Next: t.types.Changes.Next(out), SendOld: t.view.sendsOld, Final: windowPort(t.types, out, windowFinalPort),
		}
		for _, e := range out.Node.Children {
			if e.Port == windowFinalPort {
				config.FinalNodes = append(config.FinalNodes, e.To.ID)
			}
		}
		return operator.NewWindowTable(op, t.open(op), config)
	})
}

// windowPort returns an output's sink, or nil if nothing follows it.
func windowPort(types *operator.Types, out graph.Outputs, index int) operator.RefSink {
	if sinks := out.Sinks(index); len(sinks) > 0 {
		return types.Records.Feed(sinks, out.Forwarded())
	}
	return nil
}

// input completes a task's description of a stream that goes into these windows.
func (w *windowing) input(input operator.WindowInput) operator.WindowInput {
	if w.custom != nil {
		input.Assign = w.custom.assigner()
	}
	return input
}

// write makes the operator for one of the table's inputs, whose records have those types.
func (w *windowing) write(op *task.Op, out graph.Outputs, t windowedTable, types *operator.Types, input operator.WindowInput) operator.RefSink {
	input.Values, input.Late = types.Value, windowPort(types, out, windowLatePort)
	input.Fold = operator.Unshared(t.open(op), input.Values, input.Fold, w.shape.Overlaps())
	return operator.Windowed(op, t.run(op, out), w.input(input))
}

// noteLate remembers where the stream's late records come out.
func (w *windowing) noteLate(s *stream, at port) {
	if w.late == nil {
		w.late = s.from(port{at.b, at.node, windowLatePort})
	}
}

// aggregate adds the table of s, which has windowed keys and is partitioned by their inner ones.
func (w *windowing) aggregate(c *call, s *stream, a aggregation) *table {
	t := newWindowedTable(c, w.Windows, s.key, a)
	filled := fill(c, t.storedTable, s.types.Records, func(op *task.Op, _ *store.Store, out graph.Outputs) operator.RefSink {
		input := operator.WindowInput{Fold: a.foldIn(op), Blind: a.blind}
		if !a.ordered && !a.partial {
			input.Merge = a.merge
		}
		return w.write(op, out, t, s.types, input)
	}, s.at)
	if w.late == nil {
		w.latePartials = a.partial
	}
	w.noteLate(s, filled.at)
	return filled
}
