package streams

import (
	"context"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// Table holds the latest value for each key. With the cache on, which it is by default, it passes
// on only a key's last change before each commit.
type Table[K, V any] struct {
	_     of[K, V]
	plain *table
}

// table is a Table with its types hidden. It is nil for the zero Table.
type table struct {
	at         port // gives changes
	types      *operator.Types
	key, value codec.Serde
	view       *view
}

func (t *table) port() port {
	if t == nil {
		return port{}
	}
	return t.at
}

// call starts a call on the table. complete says that none of its functions is nil.
func (t *table) call(kind string, opts []Option, complete bool) *call {
	c := t.port().b.call(kind, opts)
	c.need(complete)
	return c
}

// view is how operators downstream can read a table.
type view struct {
	// getter makes a task's lookup. The node that calls it must first use the table's stores.
	getter func(*task.Op) operator.RefGetter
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
func (v *view) wantOld() {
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

// storedTable is a table in a store of its own, which one or more writers fill. It has no port yet.
type storedTable struct {
	table
	spec *layout.Spec
}

// newStoredTable applies the call's store options to spec, and resolves the serdes.
func newStoredTable(c *call, spec *layout.Spec, types *operator.Types, key, value codec.Serde) *storedTable {
	var traits traits
	if spec.Kind == layout.KeyValue("").Kind {
		if history, ok := option[time.Duration](c, "Versioned"); ok {
			traits.versioned, traits.history = true, history.Milliseconds()
			spec = versionedSpec(c, spec.Name, history)
		} else {
			spec = expiringSpec(c, spec)
		}
	}
	t := &storedTable{table{types: types, key: keySerde(c, key), value: valueSerde(c, value)}, spec}
	configureStore(c, spec, t.key, t.value)
	migrateStore(c, spec, t.value, false)
	spec.Node = -1
	t.view = &view{own: spec, traits: traits, stores: []*layout.Spec{spec}, getter: func(op *task.Op) operator.RefGetter {
		return operator.StoreGetter(t.open(op))
	}}
	return t
}

func (t *table) storeTypes() store.Types {
	return store.Types{Key: t.key, Value: t.value, Entries: t.types.Entries}
}

func (t *storedTable) open(op *task.Op) *store.Store {
	return store.Open(op, t.spec, t.storeTypes())
}

// fill adds the node that writes a table's store. The store's changes are that node's output.
func fill[V any](c *call, t *storedTable, in *operator.Link[V], create func(*task.Op, *store.Store, graph.Outputs) task.Sink[ref, V], parents ...port) *table {
	t.at = add(c, t.spec.Name, in, func(op *task.Op, out graph.Outputs) task.Sink[ref, V] {
		c.b.placement.guardStore(op, out.Node, t.spec, t.key)
		rows := t.open(op)
		rows.Forward(t.types.Changes.Next(out), t.view.sendsOld)
		return create(op, rows, out)
	}, parents...)
	owns(t.at, t.spec)
	c.b.graph.Copartition(t.at.node)
	return &t.table
}

// FromTable reads a topic as a table: each record replaces its key's value, and a null deletes it.
// The store has the topic's name, unless [StoreName] gives another. It takes the options of [From]
// and of stores, and [Versioned].
func FromTable[K, V any](b *Builder, topic serde.Topic[K, V], opts ...Option) Table[K, V] {
	return Table[K, V]{plain: fromTable(b.call("FromTable", opts), operator.TypesOf[K, V](), topic.Name, topic.Key, topic.Value)}
}

func fromTable(c *call, types *operator.Types, topic string, key, value any) *table {
	name, named := option[string](c, "StoreName")
	if !named {
		name = topic
	}
	s := from(c, types, topic, key, value)
	t := s.materialize(c, name)
	if len(s.at.node.Source.Topics) == 1 {
		t.view.own.Table = layout.Table{Topic: topic, NewKeys: func(ctx context.Context, changelog string) layout.KeySpelling {
			return spellKeys(newTopicPart(ctx, topic, s.key, true), newTopicPart(ctx, changelog, s.key, true))
		}}
	}
	if flag(c, "SourceAsChangelog") {
		if len(s.at.node.Source.Topics) != 1 || t.view.own.NoChangelog || t.view.own.Kind != layout.KeyValue("").Kind || len(all[any](c, "EventTime"))+len(all[any](c, "EventTimeOfRecord")) > 0 {
			c.fail("SourceAsChangelog needs a plain table of exactly one topic, without EventTime or WithoutChangelog")
		}
		if t.view.own.TTL > 0 {
			c.fail("SourceAsChangelog would bring back the rows that TimeToLive deletes: drop one of them")
		}
		if t.view.own.Migration != nil {
			c.fail("Migrate cannot rewrite an input topic, which SourceAsChangelog restores from: have the topic's serde read both forms")
		}
		t.view.own.SourceTopic = topic
		t.view.own.NewSourceLayout = func(ctx context.Context) state.Layout {
			return topicRows{topicReader: newTopicReader(ctx, "FromTable "+name, topic, s.key, s.value), timed: true}
		}
	}
	return t
}

// StoreName names the store of [FromTable] or [FromGlobal].
func StoreName(name string) Option { return Option{"StoreName", name} }

// SourceAsChangelog makes [FromTable] restore its store from the topic itself, which should be
// compacted, and write no changelog. Java does so under topology.optimization. A restore reads each
// record as the running table does, under errors.decode.policy.
func SourceAsChangelog() Option { return Option{"SourceAsChangelog", true} }

// ToTable keeps each key's latest value in a store of that name. A null value deletes the row.
func (s Stream[K, V]) ToTable(name string, opts ...Option) Table[K, V] {
	return Table[K, V]{plain: s.plain.toTable(name, opts)}
}

func (s *stream) toTable(name string, opts []Option) *table {
	c := s.call("ToTable", opts, true)
	return s.with(keySerde(c, s.key), valueSerde(c, s.value)).keyed(c, name).materialize(c, name)
}

func (s *stream) materialize(c *call, name string) *table {
	t := newStoredTable(c, layout.KeyValue(name), s.types, s.key, s.value)
	return fill(c, t, s.types.Records, func(op *task.Op, rows *store.Store, _ graph.Outputs) operator.RefSink {
		return operator.Materialize(op, rows)
	}, s.at)
}

// ToStream returns the table's changes: each new value, and a null for each delete.
func (t Table[K, V]) ToStream(opts ...Option) Stream[K, V] {
	return Stream[K, V]{plain: t.plain.toStream(opts)}
}

func (t *table) toStream(opts []Option) *stream {
	c := t.call("ToStream", opts, true)
	at := add(c, "", t.types.Changes, func(_ *task.Op, out graph.Outputs) operator.ChangeSink {
		return operator.NewValues(t.types.Records.Next(out))
	}, t.at)
	return &stream{at: at, types: t.types, key: t.key, value: t.value}
}

// To writes the table's changes to a topic, as ToStream followed by [Stream.To] does.
func (t Table[K, V]) To(topic serde.Topic[K, V], opts ...Option) {
	t.plain.toStream(nil).to(topic.Name, topic.Key, topic.Value, opts)
}

// Store returns the handle of the table's store, for processors, queries and tests. A table that
// has no store of its own is a mistake that Build reports.
func (t Table[K, V]) Store() Store[K, V] { return Store[K, V]{plain: t.plain.store()} }

func (t *table) store() *handle {
	if t == nil || t.view.own == nil {
		t.call("Store", nil, true).fail("this table has no store: call Materialize first")
		return nil
	}
	return &handle{name: t.view.own.Name, types: t.storeTypes(), table: t.at, spec: t.view.own}
}
