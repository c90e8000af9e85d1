package streams

import (
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Table holds the latest value for each key. With the cache on, which it is by default, it passes
// on only a key's last change before each commit.
type Table[K, V any] struct {
	at    port // gives store.Change[V]
	key   serde.Serde[K]
	value serde.Serde[V]
	view  *view[K, V]
}

// view is how operators downstream can read a table.
type view[K, V any] struct {
	// getter makes a task's lookup. The node that calls it must first use the table's stores.
	getter func(*task.Op) operator.Getter[K, V]
	stores []*layout.Spec
	// own is the table's store, if it has one of its own.
	own *layout.Spec
	// sendsOld is set if changes carry the old value. It is final only once the topology is built.
	sendsOld bool
	// upstream, if set, asks the table's parents for old values.
	upstream func()
	traits
}

// traits are what a table hands down to those made from it without a store.
type traits struct {
	// versioned is set if it can be read as of any time in the last history milliseconds.
	versioned bool
	history   int64
	// forked is set below a join whose sides can change at once, so that its old values are unsure.
	forked bool
}

// wantOld makes the table's changes carry the old value.
func (v *view[K, V]) wantOld() {
	if v.sendsOld = true; v.upstream != nil {
		v.upstream()
	}
}

// uses ties a node to stores, so that it runs in the task that has them.
func uses(p port, specs ...*layout.Spec) {
	for _, spec := range specs {
		if !slices.Contains(p.node.Stores, spec) {
			p.node.Stores = append(p.node.Stores, spec)
		}
	}
}

// owns makes a node the first user of stores.
func owns(p port, specs ...*layout.Spec) {
	for _, spec := range specs {
		spec.Node = p.node.ID
	}
	uses(p, specs...)
}

// storedTable is a table in a store of its own, which one or more writers fill. Embedding a Table
// would compile all its methods again for each pair of types.
type storedTable[K, V any] struct {
	key   serde.Serde[K]
	value serde.Serde[V]
	view  *view[K, V]
	spec  *layout.Spec
}

// newStoredTable applies the call's store options to spec, and resolves the serdes.
func newStoredTable[K, V any](c *call, spec *layout.Spec, key serde.Serde[K], value serde.Serde[V]) *storedTable[K, V] {
	var traits traits
	if spec.Kind == layout.KeyValue("").Kind {
		if history, ok := option[time.Duration](c, "Versioned"); ok {
			traits.versioned, traits.history = true, history.Milliseconds()
			spec = versionedSpec(c, spec.Name, history)
		} else {
			spec = expiringSpec(c, spec)
		}
	}
	configureStore[K, V](c, spec)
	spec.Node = -1
	t := &storedTable[K, V]{key: keySerde(c, key), value: valueSerde(c, value), spec: spec}
	t.view = &view[K, V]{own: spec, traits: traits, stores: []*layout.Spec{spec}, getter: func(op *task.Op) operator.Getter[K, V] {
		return operator.StoreGetter(t.open(op))
	}}
	return t
}

func (t *storedTable[K, V]) open(op *task.Op) *store.Rows[K, V] {
	return store.Open(op, t.spec, t.key, t.value)
}

// fill adds the node that writes a table's store. The store's changes are that node's output.
func fill[K, V, KIn, VIn any](c *call, t *storedTable[K, V], create func(*task.Op, *store.Rows[K, V], graph.Outputs) task.Sink[KIn, VIn], parents ...port) Table[K, V] {
	at := add(c, t.spec.Name, func(op *task.Op, out graph.Outputs) task.Sink[KIn, VIn] {
		guardStore(c.b.placement, op, out.Node, t.spec, t.key)
		rows := t.open(op)
		rows.Forward(graph.Next[K, store.Change[V]](out), t.view.sendsOld)
		return create(op, rows, out)
	}, parents...)
	owns(at, t.spec)
	c.b.graph.Copartition(at.node)
	return Table[K, V]{at, t.key, t.value, t.view}
}

// FromTable reads a topic as a table: each record replaces its key's value, and a null deletes it.
// The store has the topic's name, unless [StoreName] gives another. It takes the options of [From]
// and of stores, and [Versioned].
func FromTable[K, V any](b *Builder, topic serde.Topic[K, V], opts ...Option) Table[K, V] {
	c := b.call("FromTable", opts)
	name, named := option[string](c, "StoreName")
	if !named {
		name = topic.Name
	}
	s := from(c, topic)
	t := s.materialize(c, name)
	if flag(c, "SourceAsChangelog") {
		if len(s.at.node.Source.Topics) != 1 || t.view.own.NoChangelog || t.view.own.Kind != layout.KeyValue("").Kind || len(all[any](c, "EventTime")) > 0 {
			c.fail("SourceAsChangelog needs a plain table of exactly one topic, without EventTime or WithoutChangelog")
		}
		if t.view.own.TTL > 0 {
			c.fail("SourceAsChangelog would bring back the rows that TimeToLive deletes: drop one of them")
		}
		t.view.own.SourceTopic = topic.Name
	}
	return t
}

// StoreName names the store of [FromTable] or [FromGlobal].
func StoreName(name string) Option { return Option{"StoreName", name} }

// SourceAsChangelog makes [FromTable] restore its store from the topic itself, which should be
// compacted, and write no changelog. Java does so under topology.optimization.
func SourceAsChangelog() Option { return Option{"SourceAsChangelog", true} }

// ToTable keeps each key's latest value in a store of that name. A null value deletes the row.
func (s Stream[K, V]) ToTable(name string, opts ...Option) Table[K, V] {
	c := s.at.b.call("ToTable", opts)
	s.key, s.value = keySerde(c, s.key), valueSerde(c, s.value)
	return s.keyed(c, name).materialize(c, name)
}

func (s Stream[K, V]) materialize(c *call, name string) Table[K, V] {
	t := newStoredTable(c, layout.KeyValue(name), s.key, s.value)
	return fill(c, t, func(op *task.Op, rows *store.Rows[K, V], _ graph.Outputs) task.Sink[K, V] {
		return operator.Materialize(op, rows)
	}, s.at)
}

// ToStream returns the table's changes: each new value, and a null for each delete.
func (t Table[K, V]) ToStream(opts ...Option) Stream[K, V] {
	return t.toStream(t.at.b.call("ToStream", opts))
}

func (t Table[K, V]) toStream(c *call) Stream[K, V] {
	at := step(c, t.at, func(_ *task.Op, next task.Sink[K, V]) task.Sink[K, store.Change[V]] { return operator.NewValues(next) })
	return Stream[K, V]{at: at, key: t.key, value: t.value}
}

// To writes the table's changes to a topic, as ToStream followed by [Stream.To] does.
func (t Table[K, V]) To(topic serde.Topic[K, V], opts ...Option) { t.ToStream().To(topic, opts...) }

// Store returns the handle of the table's store, for processors, queries and tests. A table that
// has no store of its own is a mistake that Build reports.
func (t Table[K, V]) Store() Store[K, V] {
	if t.view.own == nil {
		t.at.b.call("Store", nil).fail("this table has no store: call Materialize first")
		return Store[K, V]{}
	}
	return Store[K, V]{name: t.view.own.Name, key: t.key, value: t.value, table: t.at, spec: t.view.own}
}
