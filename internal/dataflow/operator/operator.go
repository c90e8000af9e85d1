// Package operator holds the per-record logic of the DSL, a file for each operator.
//
// An operator is made once for each task, from its handle on the task and the sink that follows
// it, and is itself a sink. It runs users' callbacks through Op.Try, and simply returns if one fails.
//
// Records pass between operators by typed calls. The stateless operators are generic. The others
// deal in Refs behind a [Link], and so are compiled once, not in each package that names a Stream.
//
// A callback sees a null value only if its type is a serde.Optional. Otherwise an operator that
// needs the value drops the record, and one that can do without passes the null on.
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
