package streams

import (
	"maps"
	"reflect"

	"github.com/freshet-go/freshet/serde"
)

// DefaultSerde (for [NewBuilder]) sets the serde for a type, and for an Optional of it.
func DefaultSerde[T any](s serde.Serde[T]) Option { return Option{"DefaultSerde", byType(s)} }

// KeySerde sets the serde for the keys that a call stores or repartitions.
func KeySerde[K any](s serde.Serde[K]) Option { return Option{"KeySerde", s} }

// ValueSerde sets the serde for the values that a call stores or repartitions. For an aggregate
// these are the results; give it to GroupBy for the values that go in.
func ValueSerde[V any](s serde.Serde[V]) Option { return Option{"ValueSerde", s} }

func byType[T any](s serde.Serde[T]) map[reflect.Type]any {
	return map[reflect.Type]any{reflect.TypeFor[T](): s, reflect.TypeFor[serde.Optional[T]](): serde.Nullable(s)}
}

func builtinSerdes() map[reflect.Type]any {
	serdes := map[reflect.Type]any{}
	for _, one := range []map[reflect.Type]any{
		byType(serde.String()), byType(serde.Bytes()), byType(serde.Bool()), byType(serde.UUID()),
		byType(serde.Int()), byType(serde.Int16()), byType(serde.Int32()), byType(serde.Int64()),
		byType(serde.Float32()), byType(serde.Float64()),
	} {
		maps.Copy(serdes, one)
	}
	return serdes
}

// keySerde and valueSerde resolve a serde that the call needs. Inherited may be nil.
func keySerde[K any](c *call, inherited serde.Serde[K]) serde.Serde[K] {
	return resolve(c, "KeySerde", given(c, "KeySerde", inherited))
}

func valueSerde[V any](c *call, inherited serde.Serde[V]) serde.Serde[V] {
	return resolve(c, "ValueSerde", given(c, "ValueSerde", inherited))
}

// given returns the option's serde, else the inherited one.
func given[T any](c *call, optionName string, inherited serde.Serde[T]) serde.Serde[T] {
	if s, ok := option[serde.Serde[T]](c, optionName); ok {
		return s
	}
	return inherited
}

// resolve falls back on the default for T. Without one it records the mistake, and returns a serde
// that is never run, so that the mistake is reported once.
func resolve[T any](c *call, optionName string, s serde.Serde[T]) serde.Serde[T] {
	if s != nil {
		return s
	}
	t := reflect.TypeFor[T]()
	if s, ok := c.b.serdes[t].(serde.Serde[T]); ok {
		return s
	}
	c.fail("no serde for %s: pass streams.DefaultSerde(serde.JSON[%[1]s]()) to NewBuilder, or set one with streams.%s", t, optionName)
	return serde.Funcs[T](nil, nil)
}

// inherit keeps a serde across an operator whose result has the same type.
func inherit[To, From any](s serde.Serde[From]) serde.Serde[To] {
	same, _ := any(s).(serde.Serde[To])
	return same
}

// topicSerdes fills in the serdes that a topic value leaves out.
func topicSerdes[K, V any](c *call, t serde.Topic[K, V]) serde.Topic[K, V] {
	t.Key, t.Value = keySerde(c, t.Key), valueSerde(c, t.Value)
	return t
}
