package streams

import (
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/serde"
)

//go:noinline
func innerJoiner[K, L, R, O any](f func(K, L, R) (O, error)) operator.RefJoiner {
	return func(k, left, right, result ref) (err error) {
		*result.(*O), err = f(*k.(*K), *left.(*L), *right.(*R))
		return err
	}
}

//go:noinline
func leftJoiner[K, L, R, O any](f func(K, L, serde.Optional[R]) (O, error)) operator.RefJoiner {
	return func(k, left, right, result ref) (err error) {
		*result.(*O), err = f(*k.(*K), *left.(*L), optional[R](right))
		return err
	}
}

//go:noinline
func outerJoiner[K, L, R, O any](f func(K, serde.Optional[L], serde.Optional[R]) (O, error)) operator.RefJoiner {
	return func(k, left, right, result ref) (err error) {
		*result.(*O), err = f(*k.(*K), optional[L](left), optional[R](right))
		return err
	}
}

// optional reads a side of a join that may be absent.
func optional[T any](side ref) (o serde.Optional[T]) {
	if side != nil {
		o.Value, o.Valid = *side.(*T), true
	}
	return o
}

// picker wraps a function that finds the key which a record refers to.
//
//go:noinline
func picker[K, V, K2 any](f func(K, V) (K2, bool)) func(k, v, key ref) bool {
	return func(k, v, key ref) (has bool) {
		*key.(*K2), has = f(*k.(*K), *v.(*V))
		return has
	}
}
