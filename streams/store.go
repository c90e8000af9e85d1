package streams

import (
	"maps"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/schema"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Store is the handle of a store: Open it in a processor to write, or Query it from anywhere to
// read. It holds no data, so it can be a package-level variable that several topologies use.
type Store[K, V any] struct {
	_     of[K, V]
	plain *handle
}

// handle is a Store with its types hidden. It is nil for the zero Store.
type handle struct {
	name   string
	types  store.Types
	spec   *layout.Spec
	table  port     // set for a table's store, whose spec belongs to that builder
	global *Builder // set for a global table's store
	errs   []error  // reported when a topology uses it
}

var emptyHandle handle

func (h *handle) orEmpty() *handle {
	if h == nil {
		return &emptyHandle
	}
	return h
}

//go:noinline
func storeTypes[K, V any](key serde.Serde[K], value serde.Serde[V]) store.Types {
	return store.Types{Key: codec.SerdeOf(key), Value: codec.SerdeOf(value), Entries: store.EntriesOf[V]()}
}

// NewStore describes a key-value store for processors; [UseStore] attaches it to one. It takes
// [InMemory], [WithoutChangelog], [WithoutCache], [ChangelogConfig], [TimeToLive] and [Migrate].
//
// A handle with the name and serdes of a table's store can also query that store.
func NewStore[K, V any](name string, key serde.Serde[K], value serde.Serde[V], opts ...Option) Store[K, V] {
	c := newCall("NewStore", opts)
	return Store[K, V]{plain: newStore(c, expiringSpec(c, layout.KeyValue(name)), storeTypes(key, value))}
}

func newStore(c *call, spec *layout.Spec, types store.Types) *handle {
	if types.Key.Serde == nil || types.Value.Serde == nil {
		c.fail("a serde is nil")
	}
	configureStore(c, spec, types.Key, types.Value)
	migrateStore(c, spec, types.Value, false)
	return &handle{name: spec.Name, types: types, spec: spec, errs: c.finish()}
}

// Name returns the store's name.
func (s Store[K, V]) Name() string { return s.plain.orEmpty().name }

// Serdes returns the serdes of the store's keys and values.
//
//go:noinline
func (s Store[K, V]) Serdes() (serde.Serde[K], serde.Serde[V]) {
	h := s.plain.orEmpty()
	key, _ := h.types.Key.Serde.(serde.Serde[K])
	value, _ := h.types.Value.Serde.(serde.Serde[V])
	return key, value
}

// InMemory keeps a store off the disk. It is rebuilt from its changelog at every start, and its
// size is not bounded by memory.max.bytes.
func InMemory() Option { return Option{"InMemory", true} }

// WithoutChangelog keeps a store's contents on this instance alone. They are lost when its task
// moves, and are outside the exactly-once guarantee.
func WithoutChangelog() Option { return Option{"WithoutChangelog", true} }

// WithoutCache makes a store write, log and pass on every update at once.
func WithoutCache() Option { return Option{"WithoutCache", true} }

// ChangelogConfig sets topic settings for a store's changelog, if the app creates it. Those of cleanup,
// retention and timestamps are also applied to an existing changelog, at each start.
//
// They override the topic.* settings and Freshet's own, but a join's changelog is never compacted.
func ChangelogConfig(settings map[string]string) Option {
	return Option{"ChangelogConfig", maps.Clone(settings)}
}

// configureStore applies the options that every kind of store takes.
func configureStore(c *call, spec *layout.Spec, key, value codec.Serde) {
	spec.KeyType, spec.ValueType, spec.Schemas = key.Type.String(), value.Type.String(), schemasOf(key, value)
	spec.KeyWindows = keyWindows(key)
	spec.InMemory, spec.NoChangelog = flag(c, "InMemory"), flag(c, "WithoutChangelog")
	spec.NoCache = flag(c, "WithoutCache") || spec.NoCache
	if !spec.NoChangelog {
		own, _ := option[map[string]string](c, "ChangelogConfig")
		if spec.TopicConfig == nil {
			spec.TopicConfig = map[string]string{}
		}
		maps.Copy(spec.TopicConfig, own)
	}
}

func schemasOf(key, value codec.Serde) layout.Schemas {
	return layout.Schemas{Key: schema.Of(key.Serde), Value: schema.Of(value.Serde)}
}

// UseStore lets a processor open the store. Processors that share a store run in one task.
func UseStore[K, V any](s Store[K, V]) Option { return Option{"UseStore", s.plain.orEmpty()} }

// attach ties the store to a processor's node.
func (h *handle) attach(c *call, p port) {
	c.errs = append(c.errs, h.errs...)
	switch {
	case h.spec == nil:
		c.fail("UseStore was given an empty Store")
	case h.table.b != nil:
		if c.owns(h.table) {
			uses(p, h.spec)
			c.b.graph.Copartition(p.node, h.table.node)
		}
	case h.global != nil:
		useGlobal(c, h.global, h.name, p)
	default:
		if c.b.stores[h.spec] == nil {
			own := *h.spec
			own.Node = p.node.ID
			c.b.stores[h.spec] = &own
		}
		uses(p, c.b.stores[h.spec])
		h.openWithTask(p, c.b.stores[h.spec])
	}
}
