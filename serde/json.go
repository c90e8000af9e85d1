package serde

import (
	"errors"
	"fmt"
	"sync"

	"github.com/segmentio/encoding/json"
)

// JSON writes values by the rules of encoding/json, with a faster codec. Map keys are sorted, so
// equal values give equal bytes. As in Jackson, <, > and & are not escaped.
func JSON[T any]() Serde[T] {
	return &jsonSerde[T]{boxes: sync.Pool{New: func() any { return new(T) }}}
}

// The codec takes pointers; pooling them saves an allocation for each call.
type jsonSerde[T any] struct{ boxes sync.Pool }

func (s *jsonSerde[T]) Append(_ *Context, dst []byte, v T) ([]byte, error) {
	box := s.boxes.Get().(*T)
	*box = v
	dst, err := json.Append(dst, box, json.SortMapKeys)
	s.release(box)
	return dst, err
}

func (s *jsonSerde[T]) Decode(_ *Context, data []byte) (T, error) {
	box := s.boxes.Get().(*T)
	rest, err := json.Parse(data, box, 0)
	v := *box
	s.release(box)
	if err == nil && len(rest) > 0 {
		err = errors.New("text follows the value")
	}
	if err != nil {
		var zero T
		return zero, fmt.Errorf("not the JSON of a %T: %w", zero, err)
	}
	return v, nil
}

func (s *jsonSerde[T]) release(box *T) {
	var zero T
	*box = zero
	s.boxes.Put(box)
}
