package operator

import (
	"math"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// minSweep is the least event time between two sweeps of the caches for closed windows.
const minSweep = 1000

// WindowConfig describes a windowed table whose keys hold a window.
type WindowConfig struct {
	// Store is the name of the table's store.
	Store string
	// Window returns the variables of a key's window.
	Window func(k Ref) (start, end *time.Time)
	// Merge folds one session's aggregate into another's.
	Merge Fold
	// Next takes the table's changes, with old values if SendOld is set.
	Next    ChangeSink
	SendOld bool
	// Final, if set, takes each window's result once it has closed.
	Final RefSink
	// FinalNodes are the nodes behind Final.
	FinalNodes []int
}

// WindowTable is one task's windowed table, which one or more inputs update.
type WindowTable struct {
	WindowConfig
	op     *task.Op
	rows   *store.Store
	format *layout.Windows
	shape  window.Shape

	clock *task.EventClock // of all inputs
	swept int64
	spans windowSpans
	final windowFinal
	// closedBy has the committed position up to which each input's clock has closed windows.
	closedBy map[*task.EventClock]*int64

	// The encoded key of the record in hand is key[:inner], which a window follows.
	key, other []byte
	inner      int
	// typed is that key itself, whose window is in keyStart and keyEnd.
	typed            Ref
	keyStart, keyEnd *time.Time
}

// NewWindowTable takes over rows, whose format must be layout.Windows.
func NewWindowTable(op *task.Op, rows *store.Store, config WindowConfig) *WindowTable {
	format := rows.Format.(*layout.Windows)
	w := &WindowTable{
		WindowConfig: config, op: op, rows: rows, format: format, shape: format.Shape,
		swept: math.MinInt64, typed: rows.Keys.New(), closedBy: map[*task.EventClock]*int64{},
	}
	w.keyStart, w.keyEnd = config.Window(w.typed)
	w.clock = op.EventClock(config.Store+"@", w.advanced)
	highest := format.Attach(rows.Part, w.clock)
	w.recoverClock(highest)
	rows.Indexed = w.Final != nil || w.shape.Kind == window.Session || w.shape.Kind == window.Sliding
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
func (w *WindowTable) advanced() {
	if w.Final != nil && !w.rows.Cached() {
		w.emitFinal()
	}
}

// WindowInput is a stream that goes into a windowed table. The windows of its keys are ignored.
type WindowInput struct {
	Values *codec.Type
	Fold   Fold
	// Merge, if set, folds one aggregate into another, and says that records may be folded in any order.
	Merge Fold
	// Blind says that Fold looks at neither key nor value, so that it can count nulls of any type.
	Blind bool
	// Clock, if set, names an event-time clock for this input alone. Final results need one clock
	// for the whole table, so with them it is ignored.
	Clock string
	// Late, if set, takes the records that come too late for any window.
	Late RefSink
	// Assign is set for custom windows.
	Assign window.Assigner
}

// Windowed folds each record into the windows that it belongs to.
func Windowed(op *task.Op, w *WindowTable, input WindowInput) RefSink {
	in := &windowWriter{WindowTable: w, op: op, fold: input.Fold, blind: input.Blind, slot: w.rows.NewSlot()}
	in.draft, in.exit = w.rows.Values.New(), w.rows.Values.New()
	add := in.addHopping
	switch w.shape.Kind {
	case window.Hopping:
		if usesPanes(in, input) {
			add = newPaneBuffer(in, input.Merge).addHopping
		}
	case window.Sliding:
		add = in.addSliding
	case window.Session:
		add = in.addSession
	case window.Custom:
		add, in.assign = in.addCustom, input.Assign
	}
	clock := w.clock
	if input.Clock != "" && w.Final == nil {
		clock = w.op.EventClock(input.Clock, nil)
	}
	// A window that has closed may be gone, so a longer grace period must not open it again.
	w.closedBy[clock] = w.op.ClosedBy(clock)
	closedBefore := *w.closedBy[clock]
	if closedBefore < 0 {
		closedBefore = math.MinInt64
	}
	return func(k, v Ref, m task.Meta) {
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
		in.closed = max(w.shape.Closed(clock.Now()), closedBefore, window.Add(w.format.Visible(), -2))
		switch w.rows.Keys.Copy(w.typed, k); {
		case (!input.Blind && dropsHidden(op, input.Values, m)) || add(v, m.Time):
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
type windowWriter struct {
	*WindowTable
	op     *task.Op
	fold   Fold
	blind  bool
	closed int64 // the highest position that the record in hand may not update
	hops   hopWindows
	assign window.Assigner
	slot   *store.Slot
	// Variables for aggregates that are not yet in any window.
	draft, exit Ref
}

// in returns the key in hand with a window. It is valid until the next call.
func (w *WindowTable) in(start, end int64) Ref {
	w.setWindow(window.BoundsOf(start, end))
	return w.typed
}

func (w *WindowTable) setWindow(b window.Bounds) { *w.keyStart, *w.keyEnd = b.Start, b.End }

// keyOf returns the bytes of the key in hand with a window. They are valid until the next call.
func (w *WindowTable) keyOf(start, end int64) []byte {
	w.key = w.shape.Append(w.key[:w.inner], start, end)
	return w.key
}

func (w *WindowTable) wrote(position int64) {
	w.format.Observe(position)
	w.final.due = min(w.final.due, position)
}

// horizon is the lowest position that a record which is not late can need.
func (w *WindowTable) horizon() int64 {
	if w.shape.Kind == window.Hopping || w.shape.Kind == window.Custom {
		return w.shape.Closed(w.clock.Now()) + 1
	}
	return w.shape.Closed(w.clock.Now()) - w.shape.Size
}

// Flush implements task.Cache. Only now, with every change written, can windows be let go.
func (w *WindowTable) Flush() bool {
	w.rows.Flush()
	emitted := w.Final != nil && w.flushFinal()
	for clock, closed := range w.closedBy {
		*closed = max(*closed, w.shape.Closed(clock.Now()))
	}
	// A sweep visits every open window, so it waits until a fair share of them has closed.
	if horizon := w.horizon(); horizon >= w.swept+max(w.shape.Size/2, w.shape.Grace/4, minSweep) {
		w.swept = horizon
		needed := horizon
		if w.Final != nil {
			needed = min(horizon, w.final.due) // A paused release has yet to read them.
		}
		w.rows.Evict(func(key []byte) bool { return w.shape.Position(key) < needed })
		w.spans.trim(horizon)
	}
	if w.Final == nil || !w.final.release.Paused() {
		w.format.Expire(w.rows.Part)
	}
	return emitted
}

// Shrink implements task.Cache.
func (w *WindowTable) Shrink() { w.spans.forget() }

// WindowGetter reads a windowed table. Expired windows are hidden, even while they are cached.
func WindowGetter(rows *store.Store) RefGetter {
	format := rows.Format.(*layout.Windows)
	return func(k Ref, asOf int64, into Ref) (time int64, found bool) {
		key, ok := rows.Keys.Bytes(k)
		from := format.Visible()
		if format.Shape.Kind == window.Session && asOf == layout.Forwarded {
			from = window.Add(from, -1) // The other side of a join can still change a session that ends here.
		}
		if !ok || key == nil || format.Shape.Position(key) < from {
			return 0, false
		}
		position := format.Shape.Position(key)
		if time, found = rows.Get(key, asOf, into); format.Shape.Kind == window.Session {
			time = position
		}
		return time, found
	}
}
