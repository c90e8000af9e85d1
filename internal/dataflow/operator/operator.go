package operator

import (
	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Nulls knows whether a type can stand for null.
type Nulls[T any] struct{ test func(T) bool }

// NullsOf looks at T once.
func NullsOf[T any]() Nulls[T] { return Nulls[T]{codec.NullTest[T]()} }

// Is reports whether v, which a callback made, is null.
func (n Nulls[T]) Is(v T) bool { return n.test != nil && n.test(v) }

// Hidden reports whether the record's value is a null that a callback cannot be shown.
func (n Nulls[T]) Hidden(m task.Meta) bool { return m.NullValue && n.test == nil }

// Drops drops a record whose value is Hidden, and reports whether it did.
func (n Nulls[T]) Drops(op *task.Op, m task.Meta) bool {
	if n.Hidden(m) {
		op.Drop(task.NullValue)
		return true
	}
	return false
}

// DropsNull drops a record with a null key or value, and reports whether it did.
func DropsNull(op *task.Op, m task.Meta) bool {
	if m.NullKey {
		op.Drop(task.NullKey)
	} else if m.NullValue {
		op.Drop(task.NullValue)
	}
	return m.NullKey || m.NullValue
}
