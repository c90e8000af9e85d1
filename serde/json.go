package serde

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/freshet-go/freshet/internal/base/fastjson"
)

// JSON reads and writes values as encoding/json does through a pointer, and is several times
// faster for structs of numbers, strings, times, slices and pointers. Map keys are sorted, so
// equal values give equal bytes. As in Jackson, <, > and & are not escaped.
//
// A decoded value shares no memory with the bytes it came from. A struct whose fields are all
// unexported is an error, where encoding/json would silently keep none of them.
//
// The text null gives [ErrNull] rather than a zero value, unless T writes that value as null, as a
// pointer, slice or map does.
//
// Maps, arrays, interfaces and types with marshalers go at encoding/json's speed, field by field. So does a
// whole struct with a ",string" tag, an embedded pointer or clashing field names. A marshaler may be called
// twice for one record. Neighbouring strings of a decoded value share one allocation of at most 256 bytes.
// Nesting beyond 10,000 levels is an error.
func JSON[T any]() Serde[T] {
	if t := reflect.TypeFor[T](); fastjson.HidesAllFields(t) {
		err := fmt.Errorf("%v has no exported field, so its JSON would be empty: capitalise the fields to keep", t)
		return Funcs(func([]byte, T) ([]byte, error) { return nil, err }, func([]byte) (v T, _ error) { return v, err })
	}
	return jsonSerde[T]{fastjson.New[T]()}
}

type jsonSerde[T any] struct{ codec *fastjson.Codec[T] }

func (s jsonSerde[T]) Append(_ *Context, dst []byte, v T) ([]byte, error) {
	return s.codec.Append(dst, v)
}

func (s jsonSerde[T]) Decode(_ *Context, data []byte) (T, error) {
	v, err := s.codec.Decode(data)
	if err != nil {
		return v, fmt.Errorf("not the JSON of a %v: %w", reflect.TypeFor[T](), err)
	}
	if isJSONNull(data) {
		own := v // so that v stays on the stack
		err = checkNull(&own)
	}
	return v, err
}

// Pointers lets operators read and write their variables in place.
func (s jsonSerde[T]) Pointers() *fastjson.PointerCodec { return s.codec.Pointers }

// isJSONNull takes valid JSON.
func isJSONNull(data []byte) bool {
	for _, b := range data {
		if b > ' ' {
			return b == 'n'
		}
	}
	return false
}

// checkNull returns ErrNull if null has left the value at p as a zero that means something else.
func checkNull(p any) error {
	if !reflect.ValueOf(p).Elem().IsZero() {
		return nil
	}
	if text, err := json.Marshal(p); err == nil && isJSONNull(text) {
		return nil
	}
	return ErrNull
}
