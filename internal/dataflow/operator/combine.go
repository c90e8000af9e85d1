package operator

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Combine folds each key's records into one partial result, and forwards those when the task's
// caches are flushed, which is at every commit at the latest. So it needs no store.
func Combine(op *task.Op, keys, values *task.RefCoder, fold Fold, next RefSink) RefSink {
	c := newCombiner(op, keys, values, fold, next)
	return func(k, v Ref, m task.Meta) {
		if DropsNull(op, m) {
			return
		}
		if key, ok := keys.View(k); ok {
			c.add(key, k, v, m.Time)
		}
	}
}

// Panes says how to cut a windowed stream into panes, whose records all have the same windows.
type Panes struct {
	// Shape is of hopping or custom windows.
	Shape window.Shape
	// Split returns the parts of a windowed key.
	Split func(k Ref) (inner Ref, start, end *time.Time)
	WindowInput
}

// CombinePanes is Combine for each pane of a key. It takes windowed keys, and forwards their inner ones,
// which keys encodes. A partial has the time of one of its records, and so goes into their windows.
func CombinePanes(op *task.Op, keys, values *task.RefCoder, panes Panes, next RefSink) RefSink {
	c := newCombiner(op, keys, values, panes.Fold, next)
	c.prefixed = true
	var hops hopWindows
	var id []byte
	return func(k, v Ref, m task.Meta) {
		if DropsNull(op, task.Meta{NullKey: m.NullKey}) || (!panes.Blind && dropsHidden(op, panes.Values, m)) {
			return
		}
		inner, start, end := panes.Split(k)
		key, ok := keys.Bytes(inner)
		if !ok {
			return
		}
		var pane window.Bounds
		if id = append(binary.AppendUvarint(id[:0], uint64(len(key))), key...); panes.Assign == nil {
			hops.moveTo(panes.Shape, m.Time)
			id, pane = binary.BigEndian.AppendUint64(id, uint64(hops.from)), hops.pane
		} else if spans := assigned(op, panes.Shape, panes.Assign, m.Time); len(spans) > 0 {
			latest := int64(math.MinInt64)
			for _, s := range spans {
				id, latest = binary.AppendVarint(binary.AppendVarint(id, s.Start), s.End), max(latest, s.Start)
			}
			pane = window.BoundsOf(latest, spans[0].End)
		} else {
			return
		}
		*start, *end = pane.Start, pane.End
		c.add(id, k, v, m.Time)
	}
}

// MergePartials guards the fold that takes partial results, since no policy may skip one.
func MergePartials(op *task.Op, merge Fold) Fold {
	return func(k, part, aggregate Ref, found bool) error {
		op.TryCombined(func() error { return merge(k, part, aggregate, found) })
		return op.Err()
	}
}

type combiner struct {
	partialResults
	keys *task.RefCoder
	next RefSink
	key  Ref
	// prefixed says that each key is listed after its length, and before its pane.
	prefixed bool
}

func newCombiner(op *task.Op, keys, values *task.RefCoder, fold Fold, next RefSink) *combiner {
	c := &combiner{partialResults: newPartialResults(op, values, fold), keys: keys, next: next, key: keys.New()}
	op.AddCache(op.Node, c)
	op.Buffers(op.Node)
	return c
}

// Deferred implements task.Deferrer.
func (c *combiner) Deferred() (all, fresh int64) { return c.bytes, c.bytes }

// Flush implements task.Cache.
func (c *combiner) Flush() bool {
	for i, p := range c.held() {
		key := c.index.key(i)
		if c.prefixed {
			length, n := binary.Uvarint(key)
			key = key[n : n+int(length)]
		}
		if c.keys.Stored(key, c.key) {
			c.op.Combined(p.origin, func() { c.next(c.key, p.value, task.Meta{Time: p.time, NullValue: c.values.IsNull(p.value)}) })
		}
	}
	return c.reset()
}
