package streams

import (
	"maps"
	"reflect"

	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Store is the handle of a store: Open it in a processor to write, or Query it from anywhere to
// read. It holds no data, so it can be a package-level variable that several topologies use.
type Store[K, V any] struct {
	name   string
	key    serde.Serde[K]
	value  serde.Serde[V]
	spec   *layout.Spec
	table  port     // set for a table's store, whose spec belongs to that builder
	global *Builder // set for a global table's store
	errs   []error  // reported when a topology uses it
}

// NewStore describes a key-value store for processors; [UseStore] attaches it to one. It takes
// [InMemory], [WithoutChangelog], [WithoutCache], [ChangelogConfig] and [TimeToLive].
//
// A handle with the name and serdes of a table's store can also query that store.
func NewStore[K, V any](name string, key serde.Serde[K], value serde.Serde[V], opts ...Option) Store[K, V] {
	c := newCall("NewStore", opts)
	return newStore(c, expiringSpec(c, layout.KeyValue(name)), key, value)
}

func newStore[K, V any](c *call, spec *layout.Spec, key serde.Serde[K], value serde.Serde[V]) Store[K, V] {
	if key == nil || value == nil {
		c.fail("a serde is nil")
	}
	configureStore[K, V](c, spec)
	return Store[K, V]{name: spec.Name, key: key, value: value, spec: spec, errs: c.finish()}
}

// Name returns the store's name.
func (s Store[K, V]) Name() string { return s.name }

// Serdes returns the serdes of the store's keys and values.
func (s Store[K, V]) Serdes() (serde.Serde[K], serde.Serde[V]) { return s.key, s.value }

// InMemory keeps a store off the disk. It is rebuilt from its changelog at every start, and its
// size is not bounded by memory.max.bytes.
func InMemory() Option { return Option{"InMemory", true} }

// WithoutChangelog keeps a store's contents on this instance alone. They are lost when its task
// moves, and are outside the exactly-once guarantee.
func WithoutChangelog() Option { return Option{"WithoutChangelog", true} }

// WithoutCache makes a store write, log and pass on every update at once.
func WithoutCache() Option { return Option{"WithoutCache", true} }

// ChangelogConfig sets topic settings for a store's changelog, if the app creates it.
func ChangelogConfig(settings map[string]string) Option {
	return Option{"ChangelogConfig", maps.Clone(settings)}
}

// configureStore applies the options that every kind of store takes.
func configureStore[K, V any](c *call, spec *layout.Spec) {
	spec.KeyType, spec.ValueType = reflect.TypeFor[K]().String(), reflect.TypeFor[V]().String()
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

// UseStore lets a processor open the store. Processors that share a store run in one task.
func UseStore[K, V any](s Store[K, V]) Option { return Option{"UseStore", s.attach} }

// attach ties the store to a processor's node.
func (s Store[K, V]) attach(c *call, p port) {
	c.errs = append(c.errs, s.errs...)
	switch {
	case s.spec == nil:
		c.fail("UseStore was given an empty Store")
	case s.table.b != nil:
		if c.owns(s.table) {
			uses(p, s.spec)
			c.b.graph.Copartition(p.node, s.table.node)
		}
	case s.global != nil:
		useGlobal(c, s.global, s.name, p)
	default:
		if c.b.stores[s.spec] == nil {
			own := *s.spec
			own.Node = p.node.ID
			c.b.stores[s.spec] = &own
		}
		uses(p, c.b.stores[s.spec])
		s.openWithTask(p, c.b.stores[s.spec])
	}
}
