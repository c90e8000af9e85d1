package operator

import (
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// Lookup joins each record to its key's row in a table, as of the record's time. A left join also
// passes on records with no row or no key.
func Lookup[K, V, T, R any](op *task.Op, table Getter[K, T], left bool, join func(K, V, serde.Optional[T]) (R, error), next task.Sink[K, R]) task.Sink[K, V] {
	nulls := NullsOf[R]()
	return func(k K, v V, m task.Meta) {
		if DropsNull(op, task.Meta{NullKey: m.NullKey && !left, NullValue: m.NullValue}) {
			return
		}
		var row store.Row[T]
		if !m.NullKey {
			row = table(k, m.Time)
		}
		var result R
		if (row.Found || left) && op.Try(func() (err error) {
			result, err = join(k, v, serde.Optional[T]{Value: row.Value, Valid: row.Found})
			return err
		}) {
			m.NullValue = nulls.Is(result)
			next(k, result, m)
		}
	}
}
