package serde

import (
	"fmt"
	"reflect"

	"github.com/freshet-go/freshet/serde/internal/fastjson"
)

// JSON reads and writes values as encoding/json does through a pointer, and is several times
// faster for structs of numbers, strings, times, slices and pointers. Map keys are sorted, so
// equal values give equal bytes. As in Jackson, <, > and & are not escaped.
//
// A decoded value shares no memory with the bytes it came from.
func JSON[T any]() Serde[T] { return jsonSerde[T]{fastjson.New[T]()} }

type jsonSerde[T any] struct{ codec *fastjson.Codec[T] }

func (s jsonSerde[T]) Append(_ *Context, dst []byte, v T) ([]byte, error) {
	return s.codec.Append(dst, v)
}

func (s jsonSerde[T]) Decode(_ *Context, data []byte) (T, error) {
	v, err := s.codec.Decode(data)
	if err != nil {
		err = fmt.Errorf("not the JSON of a %v: %w", reflect.TypeFor[T](), err)
	}
	return v, err
}
