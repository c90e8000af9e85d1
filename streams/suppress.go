package streams

import (
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Suppress passes on at most one change of a key for each wait of event time: its latest value,
// that long after the first change that was held back. The buffer is a store of that name, so it
// survives a restart. It takes [BufferRecords], [BufferBytes], [EmitEarly] and the options of stores.
func (t Table[K, V]) Suppress(name string, wait time.Duration, opts ...Option) Table[K, V] {
	c := t.at.b.call("Suppress", opts)
	if err := checkWindowSpan("the wait", wait, 0); err != nil {
		c.fail("%w", err)
	}
	t.key = keySerde(c, t.key)
	return t.suppress(c, operator.SuppressConfig{Store: name, Wait: wait.Milliseconds(), EmitEarly: flag(c, "EmitEarly")}, 0)
}

// SuppressUntilClosed holds back each window's changes until it has closed, and then passes on its
// last value, unless that is a delete. Unlike [Final] it needs a buffer, but gives a table, and also
// works after a filter, map or join. It takes the options of [Table.Suppress], but for EmitEarly.
func (t Table[K, V]) SuppressUntilClosed(name string, opts ...Option) Table[K, V] {
	c := t.at.b.call("SuppressUntilClosed", opts)
	t.key = keySerde(c, t.key)
	keys, windowed := t.key.(layout.WindowedKeys)
	shapes := upstreamWindows(t.at.node, map[*graph.Node]bool{})
	if !windowed || len(shapes) == 0 {
		c.fail("it needs a table with the keys of a windowed aggregate upstream: use Suppress for others")
	}
	config, grace := operator.SuppressConfig{Store: name, Windows: keys}, int64(0)
	for _, shape := range shapes {
		config.Wait, grace = max(config.Wait, shape.Wait()), max(grace, shape.Grace)
		config.WindowSize = max(config.WindowSize, -shape.Closed(0)-shape.Wait())
	}
	return t.suppress(c, config, grace)
}

// BufferRecords bounds the keys in each task's suppress buffer. One more stops the app, unless
// [EmitEarly] is given. A buffer is on disk, and has no bound by default.
func BufferRecords(n int) Option { return Option{"BufferRecords", int64(n)} }

// BufferBytes is [BufferRecords] for the size of the keys, values and headers, counted as Java does.
func BufferBytes(n int64) Option { return Option{"BufferBytes", n} }

// EmitEarly makes a full suppress buffer pass on its oldest keys before their time.
func EmitEarly() Option { return Option{"EmitEarly", true} }

// upstreamWindows returns the windows of the nearest aggregates whose results reach n.
func upstreamWindows(n *graph.Node, seen map[*graph.Node]bool) (shapes []window.Shape) {
	if shape, ok := aggregatedWindows(n); ok {
		return []window.Shape{shape}
	}
	for _, parent := range n.Parents {
		if !seen[parent] {
			seen[parent] = true
			shapes = append(shapes, upstreamWindows(parent, seen)...)
		}
	}
	return shapes
}

func (t Table[K, V]) suppress(c *call, config operator.SuppressConfig, grace int64) Table[K, V] {
	limit := func(name string) int64 {
		n, ok := option[int64](c, name)
		if ok && n < 1 {
			c.fail("%s is %d, but must be at least 1", name, n)
		}
		return n
	}
	config.MaxRecords, config.MaxBytes = limit("BufferRecords"), limit("BufferBytes")
	if config.EmitEarly && config.MaxRecords == 0 && config.MaxBytes == 0 {
		c.fail("EmitEarly needs BufferRecords or BufferBytes")
	}
	if t.view.versioned {
		c.fail("a versioned table cannot be suppressed, since that would drop versions")
	}
	t.view.wantOld()
	buffer := newStoredTable(c, layout.Suppress(config.Store), t.key, t.value)
	at := add(c, config.Store, func(op *task.Op, out graph.Outputs) task.Sink[K, store.Change[V]] {
		return operator.Suppress(op, buffer.open(op), config, graph.Next[K, store.Change[V]](out))
	}, t.at)
	at.node.Hold(config.Wait+config.WindowSize, grace)
	buffer.spec.Node = at.node.ID
	uses(at, buffer.spec)
	return Table[K, V]{at: at, key: buffer.key, value: buffer.value, view: &view[K, V]{
		stores: append(slices.Clip(t.view.stores), buffer.spec), sendsOld: true, traits: t.view.traits,
		getter: func(op *task.Op) operator.Getter[K, V] {
			return operator.SuppressGetter(op, buffer.open(op), t.view.getter(op))
		},
	}}
}
