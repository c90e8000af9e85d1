package operator

import (
	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Lookup joins each record to its key's row in a table, as of the record's time. A left join also
// passes on records with no row or no key.
func Lookup(op *task.Op, table RefGetter, rows *codec.Type, left bool, join RefJoiner, results *codec.Type, next RefSink) RefSink {
	row, result := rows.New(), results.New()
	return func(k, v Ref, m task.Meta) {
		if DropsNull(op, task.Meta{NullKey: m.NullKey && !left, NullValue: m.NullValue}) {
			return
		}
		var found bool
		if !m.NullKey {
			_, found = table(k, m.Time, row)
		}
		if !found && !left {
			op.Drop(task.Unmatched)
		} else if op.Try(func() error { return join(k, v, side(row, found), result) }) {
			m.NullValue = results.IsNull(result)
			next(k, result, m)
		}
	}
}
