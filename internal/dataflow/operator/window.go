package operator

import (
	"math"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// minSweep is the least event time between two sweeps of the caches for closed windows.
const minSweep = 1000

// WindowConfig describes a windowed table whose keys K hold a window.
type WindowConfig[K, A any] struct {
	// Store is the name of the table's store.
	Store string
	// SetWindow changes k's window.
	SetWindow func(k *K, bounds *window.Bounds)
	// End returns the end of k's window.
	End func(k K) int64
	// Merge folds one session's aggregate into another's.
	Merge Fold[K, A, A]
	// Next takes the table's changes, with old values if SendOld is set.
	Next    task.Sink[K, store.Change[A]]
	SendOld bool
	// Final, if set, takes each window's result once it has closed.
	Final task.Sink[K, A]
	// FinalNodes are the nodes behind Final.
	FinalNodes []int
}

// WindowTable is one task's windowed table, which one or more inputs update.
type WindowTable[K, A any] struct {
	WindowConfig[K, A]
	op     *task.Op
	rows   *store.Rows[K, A]
	format *layout.Windows
	shape  window.Shape
	nulls  Nulls[A]

	clock *task.EventClock // of all inputs
	swept int64
	spans windowSpans
	final windowFinal

	// The encoded key of the record in hand is key[:inner], which a window follows.
	key, other []byte
	inner      int
	// Room for SetWindow's arguments, which would otherwise be allocated.
	typed  K
	bounds window.Bounds
}

// NewWindowTable takes over rows, whose format must be layout.Windows.
func NewWindowTable[K, A any](op *task.Op, rows *store.Rows[K, A], config WindowConfig[K, A]) *WindowTable[K, A] {
	format := rows.Format.(*layout.Windows)
	w := &WindowTable[K, A]{
		WindowConfig: config, op: op, rows: rows, format: format, shape: format.Shape, nulls: NullsOf[A](),
		swept: math.MinInt64,
	}
	w.clock = op.EventClock(config.Store+"@", w.advanced)
	highest := format.Attach(rows.Part, w.clock)
	w.recoverClock(highest)
	w.spans = newWindowSpans(op, rows.Part, format, highest)
	if w.shape.Kind == window.Session {
		rows.Forward(w.forwardSession, w.SendOld)
	} else {
		rows.Forward(w.Next, w.SendOld)
	}
	if w.Final != nil {
		w.startFinal()
	}
	op.AddCache(op.Node, w) // after the cache of rows, which has the same node
	return w
}

// advanced follows a move of the clock. With a cache, results wait for its flush.
func (w *WindowTable[K, A]) advanced() {
	if w.Final != nil && !w.rows.Cached() {
		w.emitFinal()
	}
}

// WindowInput is a stream that goes into a windowed table. The windows of its keys are ignored.
type WindowInput[K, V, A any] struct {
	Fold Fold[K, V, A]
	// Blind says that Fold looks at neither key nor value, so that it can count nulls of any type.
	Blind bool
	// Clock, if set, names an event-time clock for this input alone. Final results need one clock
	// for the whole table, so with them it is ignored.
	Clock string
	// Late, if set, takes the records that come too late for any window.
	Late task.Sink[K, V]
}

// Windowed folds each record into the windows that it belongs to.
func Windowed[K, V, A any](op *task.Op, w *WindowTable[K, A], input WindowInput[K, V, A]) task.Sink[K, V] {
	in := &windowWriter[K, V, A]{WindowTable: w, op: op, fold: input.Fold, blind: input.Blind}
	add := in.addHopping
	switch w.shape.Kind {
	case window.Sliding:
		add = in.addSliding
	case window.Session:
		add = in.addSession
	}
	clock, nulls := w.clock, NullsOf[V]()
	if input.Clock != "" && w.Final == nil {
		clock = w.op.EventClock(input.Clock, nil)
	}
	return func(k K, v V, m task.Meta) {
		if DropsNull(op, task.Meta{NullKey: m.NullKey, NullValue: m.NullValue && w.shape.Kind == window.Sliding}) {
			return
		}
		key, ok := w.rows.Keys.Bytes(k)
		if !ok {
			return
		}
		w.key, w.inner = append(w.key[:0], key...), len(key)-w.shape.KeyBytes()
		clock.Observe(m.Time)
		w.clock.Observe(m.Time)
		// An input that lags behind the others may find a window that is open to it already gone.
		in.closed = max(w.shape.Closed(clock.Now()), window.Add(w.format.Visible(), -2))
		switch {
		case (!input.Blind && nulls.Drops(op, m)) || add(k, v, m.Time):
		case input.Late == nil:
			op.Drop(task.Late)
		default:
			op.Dropped[task.Late]++
			input.Late(k, v, m)
		}
		if w.Final != nil {
			w.checkFinal()
		}
	}
}

// windowWriter is one input's hold on a table. Its add methods report false for a late record.
type windowWriter[K, V, A any] struct {
	*WindowTable[K, A]
	op     *task.Op
	fold   Fold[K, V, A]
	blind  bool
	closed int64 // the highest position that the record in hand may not update
	hops   hopWindows
}

// add folds a value into a row, which takes the later of the two times.
func (w *windowWriter[K, V, A]) add(k K, v V, t int64, row *store.Row[A]) bool {
	if !w.op.Try(func() (err error) { row.Value, err = w.fold(k, v, row.Value, row.Found); return err }) {
		return false
	}
	if row.Found {
		t = max(t, row.Time)
	}
	row.Time, row.Found = t, true
	return true
}

// in returns k with another window.
func (w *WindowTable[K, A]) in(k K, start, end int64) K {
	w.typed, w.bounds = k, window.BoundsOf(start, end)
	w.SetWindow(&w.typed, &w.bounds)
	return w.typed
}

// keyOf returns the key in hand with a window. It is valid until the next call.
func (w *WindowTable[K, A]) keyOf(start, end int64) []byte {
	w.key = w.shape.Append(w.key[:w.inner], start, end)
	return w.key
}

func (w *WindowTable[K, A]) wrote(position int64) {
	w.format.Observe(position)
	w.final.due = min(w.final.due, position)
}

// horizon is the lowest position that a record which is not late can need.
func (w *WindowTable[K, A]) horizon() int64 {
	if w.shape.Kind == window.Hopping {
		return w.shape.Closed(w.clock.Now()) + 1
	}
	return w.shape.Closed(w.clock.Now()) - w.shape.Size
}

// Flush implements task.Cache. Only now, with every change written, can windows be let go.
func (w *WindowTable[K, A]) Flush() bool {
	w.rows.Flush()
	emitted := w.Final != nil && w.flushFinal()
	if horizon := w.horizon(); horizon >= w.swept+max(w.shape.Size/2, minSweep) {
		w.swept = horizon
		w.rows.Evict(func(key []byte) bool { return w.shape.Position(key) < horizon })
		w.spans.trim(horizon)
	}
	if w.Final == nil || !w.final.release.Paused() {
		w.format.Expire(w.rows.Part)
	}
	return emitted
}

// Shrink implements task.Cache.
func (w *WindowTable[K, A]) Shrink() { w.spans.forget(w.clock.Seen()) }

// WindowGetter reads a windowed table. Expired windows are hidden, even while they are cached.
func WindowGetter[K, A any](rows *store.Rows[K, A]) Getter[K, A] {
	format := rows.Format.(*layout.Windows)
	return func(k K, asOf int64) store.Row[A] {
		key, ok := rows.Keys.Bytes(k)
		from := format.Visible()
		if format.Shape.Kind == window.Session && asOf == layout.Forwarded {
			from = window.Add(from, -1) // The other side of a join can still change a session that ends here.
		}
		if !ok || key == nil || format.Shape.Position(key) < from {
			return store.Row[A]{}
		}
		position, row := format.Shape.Position(key), rows.Get(key, asOf)
		if format.Shape.Kind == window.Session {
			row.Time = position
		}
		return row
	}
}

// Unshared guards a fold whose values have the type of its aggregates, and so can become one and be
// changed in place later. It is given a copy of a first value, or with always, of every value.
func Unshared[K, V, A any](rows *store.Rows[K, A], fold Fold[K, V, A], always bool) Fold[K, V, A] {
	same, ok := any(fold).(Fold[K, A, A])
	if !ok || codec.Immutable[A]() || (!always && !rows.Cached()) {
		return fold
	}
	return any(Fold[K, A, A](func(k K, v, current A, found bool) (A, error) {
		if always || !found {
			data, err := rows.Values.TryBytes(v)
			if err != nil {
				return current, err
			}
			v, _ = rows.Values.Stored(data) // A failure has stopped the task.
		}
		return same(k, v, current, found)
	})).(Fold[K, V, A])
}
