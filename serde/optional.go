package serde

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/fastjson"
)

// Optional is a value that may be null. Its zero value is null. As a record's key or value, a
// null Optional is Kafka's null, whatever the serde.
type Optional[T any] struct {
	Value T
	Valid bool
}

// Some returns a present value.
func Some[T any](v T) Optional[T] { return Optional[T]{Value: v, Valid: true} }

// None returns null.
func None[T any]() Optional[T] { return Optional[T]{} }

// Get returns the value and whether it is present.
func (o Optional[T]) Get() (T, bool) { return o.Value, o.Valid }

// Or returns the value, or fallback if it is null.
func (o Optional[T]) Or(fallback T) T {
	if o.Valid {
		return o.Value
	}
	return fallback
}

// IsNull reports whether the value is absent.
func (o Optional[T]) IsNull() bool { return !o.Valid }

// String formats the value, or gives "null".
func (o Optional[T]) String() string {
	if !o.Valid {
		return "null"
	}
	return fmt.Sprint(o.Value)
}

// MarshalJSON writes the value itself, or JSON's null.
func (o Optional[T]) MarshalJSON() ([]byte, error) {
	if !o.Valid {
		return []byte("null"), nil
	}
	return fastjson.AppendStandard(nil, &o.Value)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (o *Optional[T]) UnmarshalJSON(data []byte) error {
	*o = Optional[T]{Valid: string(data) != "null"}
	if !o.Valid {
		return nil
	}
	return json.Unmarshal(data, &o.Value)
}

// Nullable lets callbacks see and make nulls, as an [Optional] of inner's type.
func Nullable[T any](inner Serde[T]) Serde[Optional[T]] { return nullable[T]{inner} }

type nullable[T any] struct{ inner Serde[T] }

func (n nullable[T]) Append(c *Context, dst []byte, v Optional[T]) ([]byte, error) {
	if !v.Valid {
		return dst, nil
	}
	return n.inner.Append(c, dst, v.Value)
}

func (n nullable[T]) Decode(c *Context, data []byte) (Optional[T], error) {
	if data == nil {
		return Optional[T]{}, nil
	}
	v, err := n.inner.Decode(c, data)
	if err != nil && errors.Is(err, ErrNull) {
		return Optional[T]{}, nil
	}
	return Optional[T]{Value: v, Valid: err == nil}, err
}
