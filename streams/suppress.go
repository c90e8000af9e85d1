package streams

import (
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Suppress passes on at most one change of a key for each wait of event time: its latest value,
// that long after the first change that was held back. The buffer is a store of that name, so it
// survives a restart. It takes [BufferRecords], [BufferBytes], [EmitEarly] and the options of stores.
//
// A released value has its own time and headers. A join sees a held key's value from before it was held.
func (t Table[K, V]) Suppress(name string, wait time.Duration, opts ...Option) Table[K, V] {
	return Table[K, V]{plain: t.plain.suppressFor(name, wait, opts)}
}

func (t *table) suppressFor(name string, wait time.Duration, opts []Option) *table {
	c := t.call("Suppress", opts, true)
	if err := checkWindowSpan("the wait", wait, 0); err != nil {
		c.fail("%w", err)
	}
	return t.suppress(c, keySerde(c, t.key), operator.SuppressConfig{Store: name, Wait: wait.Milliseconds(), EmitEarly: flag(c, "EmitEarly")}, 0)
}

// SuppressUntilClosed holds back each window's changes until it has closed, and then passes on its
// last value, unless that is a delete. Unlike [Final] it needs a buffer, but gives a table, and also
// works after a filter, map or join. It takes the options of [Table.Suppress], but for EmitEarly.
func (t Table[K, V]) SuppressUntilClosed(name string, opts ...Option) Table[K, V] {
	return Table[K, V]{plain: t.plain.suppressUntilClosed(name, opts)}
}

func (t *table) suppressUntilClosed(name string, opts []Option) *table {
	c := t.call("SuppressUntilClosed", opts, true)
	key := keySerde(c, t.key)
	keys, windowed := key.Serde.(layout.WindowedKeys)
	shapes := upstreamWindows(t.at.node, map[*graph.Node]bool{})
	if !windowed || len(shapes) == 0 {
		c.fail("it needs a table with the keys of a windowed aggregate upstream: use Suppress for others")
	}
	config, grace := operator.SuppressConfig{Store: name, Windows: keys}, int64(0)
	for _, shape := range shapes {
		config.Wait, grace = max(config.Wait, shape.Wait()), max(grace, shape.Grace)
		config.WindowSize = max(config.WindowSize, shape.Lead()-shape.Closed(0)-shape.Wait())
	}
	return t.suppress(c, key, config, grace)
}

// BufferRecords bounds the keys in each task's suppress buffer. One more stops the app, unless
// [EmitEarly] is given. A buffer is on disk, and has no bound by default.
func BufferRecords(n int) Option { return Option{"BufferRecords", int64(n)} }

// BufferBytes is [BufferRecords] for the buffer's size, counted as Java does.
//
// The size is 28 bytes for each key, plus the key, its old and new values, its headers and its input topic's
// name.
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

func (t *table) suppress(c *call, key codec.Serde, config operator.SuppressConfig, grace int64) *table {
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
	buffer := newStoredTable(c, layout.Suppress(config.Store), t.types, key, t.value)
	at := add(c, config.Store, t.types.Changes, func(op *task.Op, out graph.Outputs) operator.ChangeSink {
		return operator.Suppress(op, buffer.open(op), config, t.types.Changes.Next(out))
	}, t.at)
	at.node.Hold(config.Wait+config.WindowSize, grace)
	buffer.spec.Node = at.node.ID
	uses(at, buffer.spec)
	return &table{at: at, types: t.types, key: buffer.key, value: buffer.value, view: &view{
		stores: append(slices.Clip(t.view.stores), buffer.spec), sendsOld: true, traits: t.view.traits,
		getter: func(op *task.Op) operator.RefGetter {
			return operator.SuppressGetter(op, buffer.open(op), t.view.getter(op))
		},
	}}
}
