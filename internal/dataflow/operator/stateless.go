package operator

import (
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// Branch sends the records that pass a test to matched, and the others to rest, which may be nil.
//
//go:noinline
func Branch[K, V any](op *task.Op, test func(K, V) bool, matched, rest task.Sink[K, V]) task.Sink[K, V] {
	nulls := NullsOf[V]()
	return func(k K, v V, m task.Meta) {
		var pass bool
		switch {
		case nulls.Drops(op, m) || !op.Try(func() error { pass = test(k, v); return nil }):
		case pass:
			matched(k, v, m)
		case rest != nil:
			rest(k, v, m)
		}
	}
}

// Peek shows each record to f and passes it on.
//
//go:noinline
func Peek[K, V any](op *task.Op, f func(K, V), next task.Sink[K, V]) task.Sink[K, V] {
	nulls := NullsOf[V]()
	return func(k K, v V, m task.Meta) {
		if nulls.Hidden(m) || op.Try(func() error { f(k, v); return nil }) {
			next(k, v, m)
		}
	}
}

// ForEach hands each record to f.
//
//go:noinline
func ForEach[K, V any](op *task.Op, f func(K, V) error) task.Sink[K, V] {
	nulls := NullsOf[V]()
	return func(k K, v V, m task.Meta) {
		if !nulls.Drops(op, m) && op.Try(func() error { return f(k, v) }) {
			op.Forwarded++
		}
	}
}

// Map replaces each key and value.
//
//go:noinline
func Map[K, V, K2, V2 any](op *task.Op, f func(K, V) (K2, V2, error), next task.Sink[K2, V2]) task.Sink[K, V] {
	in, keys, values := NullsOf[V](), NullsOf[K2](), NullsOf[V2]()
	return func(k K, v V, m task.Meta) {
		var k2 K2
		var v2 V2
		if !in.Drops(op, m) && op.Try(func() (err error) { k2, v2, err = f(k, v); return err }) {
			next(k2, v2, task.Meta{Time: m.Time, NullKey: keys.Is(k2), NullValue: values.Is(v2)})
		}
	}
}

// SelectKey replaces each key.
//
//go:noinline
func SelectKey[K, V, K2 any](op *task.Op, f func(K, V) K2, next task.Sink[K2, V]) task.Sink[K, V] {
	in, keys := NullsOf[V](), NullsOf[K2]()
	return func(k K, v V, m task.Meta) {
		var k2 K2
		if !in.Drops(op, m) && op.Try(func() error { k2 = f(k, v); return nil }) {
			m.NullKey = keys.Is(k2)
			next(k2, v, m)
		}
	}
}

// MapValues replaces each value.
//
//go:noinline
func MapValues[K, V, V2 any](op *task.Op, f func(K, V) (V2, error), next task.Sink[K, V2]) task.Sink[K, V] {
	in, out := NullsOf[V](), NullsOf[V2]()
	return func(k K, v V, m task.Meta) {
		var v2 V2
		if in.Hidden(m) {
			next(k, v2, m)
		} else if op.Try(func() (err error) { v2, err = f(k, v); return err }) {
			m.NullValue = out.Is(v2)
			next(k, v2, m)
		}
	}
}

// FlatMap replaces each record with any number of others.
//
//go:noinline
func FlatMap[K, V, K2, V2 any](op *task.Op, f func(K, V, func(K2, V2)) error, next task.Sink[K2, V2]) task.Sink[K, V] {
	in, keys, values := NullsOf[V](), NullsOf[K2](), NullsOf[V2]()
	var time int64
	emit := func(k K2, v V2) {
		if op.Err() == nil {
			next(k, v, task.Meta{Time: time, NullKey: keys.Is(k), NullValue: values.Is(v)})
		}
	}
	return func(k K, v V, m task.Meta) {
		if time = m.Time; !in.Drops(op, m) {
			op.Try(func() error { return f(k, v, emit) })
		}
	}
}

// FlatMapValues replaces each value with any number of others.
//
//go:noinline
func FlatMapValues[K, V, V2 any](op *task.Op, f func(K, V, func(V2)) error, next task.Sink[K, V2]) task.Sink[K, V] {
	in, out := NullsOf[V](), NullsOf[V2]()
	var key K
	var meta task.Meta
	emit := func(v V2) {
		if meta.NullValue = out.Is(v); op.Err() == nil {
			next(key, v, meta)
		}
	}
	return func(k K, v V, m task.Meta) {
		if key, meta = k, m; in.Hidden(m) {
			var none V2
			next(k, none, m)
		} else {
			op.Try(func() error { return f(k, v, emit) })
		}
	}
}

// MapHeaders replaces each record's headers. f is given a copy of the list.
//
//go:noinline
func MapHeaders[K, V any](op *task.Op, f func(K, V, []serde.Header) []serde.Header, next task.Sink[K, V]) task.Sink[K, V] {
	nulls := NullsOf[V]()
	return func(k K, v V, m task.Meta) {
		before, after := op.Headers, op.Headers
		if nulls.Hidden(m) || op.Try(func() error { after = f(k, v, slices.Clone(before)); return nil }) {
			op.Headers = after
			next(k, v, m)
			op.Headers = before
		}
	}
}
