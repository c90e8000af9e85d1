package streams

import (
	"maps"
	"reflect"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/serde"
)

// DefaultSerde (for [NewBuilder]) sets the serde for a type, and for an Optional of it.
func DefaultSerde[T any](s serde.Serde[T]) Option { return Option{"DefaultSerde", byType(s)} }

// DefaultJSON (for [NewBuilder]) makes [serde.JSON] the serde of each struct that has no other, and of
// Optionals, pointers, slices and maps of structs. A struct with no exported field still has none.
func DefaultJSON() Option { return Option{"DefaultJSON", true} }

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
		byType(serde.Float32()), byType(serde.Float64()), byType[Ranked](rankedSerde{}),
	} {
		maps.Copy(serdes, one)
	}
	return serdes
}

// keySerde and valueSerde resolve a serde that the call needs. The inherited one may be unknown.
func keySerde(c *call, inherited codec.Serde) codec.Serde {
	return resolve(c, "KeySerde", given(c, "KeySerde", inherited))
}

func valueSerde(c *call, inherited codec.Serde) codec.Serde {
	return resolve(c, "ValueSerde", given(c, "ValueSerde", inherited))
}

// given returns the option's serde, else the inherited one.
func given(c *call, optionName string, inherited codec.Serde) codec.Serde {
	return prefer(c.value(optionName, inherited.Type.SerdeType()), inherited)
}

// prefer returns s, a serde for the fallback's type, unless it is nil.
func prefer(s any, fallback codec.Serde) codec.Serde {
	if s != nil {
		fallback.Serde = s
	}
	return fallback
}

// missingSerde stands in for one that could not be resolved, so that the mistake is reported once.
type missingSerde struct{}

// resolve falls back on the default for the type. Without one it records the mistake.
func resolve(c *call, optionName string, s codec.Serde) codec.Serde {
	if s.Serde == nil {
		s.Serde = c.b.serdes[s.Type.Reflect]
	}
	if s.Serde == nil && c.b.json {
		if s.Serde = s.Type.JSON(); s.Serde != nil {
			c.b.serdes[s.Type.Reflect] = s.Serde
		}
	}
	if s.Serde == nil {
		forAll := "DefaultJSON()"
		if s.Type.JSON() == nil {
			forAll = "DefaultSerde(serde.JSON[" + s.Type.String() + "]())"
		}
		c.fail("no serde for %s: pass streams.%s to NewBuilder, or set one with streams.%s", s.Type, forAll, optionName)
		s.Serde = missingSerde{}
	}
	return s
}

// inherit keeps a serde across an operator whose result has the same type.
func inherit(to *codec.Type, from codec.Serde) codec.Serde {
	if to.Is(from.Type) {
		return from
	}
	return to.With(nil)
}
