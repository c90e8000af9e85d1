package streams

import (
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// CountDistinctOfTable counts the different values among each group's rows, exactly, in a store of that
// name. The store <name>-members has an entry for each. A group that empties stays, with 0. It takes the
// options of [GroupedTable.Count]. For streams and windows, see package streams/sketch.
func CountDistinctOfTable[K any](g GroupedTable[K, string], name string, opts ...Option) Table[K, int64] {
	return Table[K, int64]{plain: g.plain.countDistinct(name, operator.TypesOf[K, int64](), opts)}
}

func (g *groupedTable) countDistinct(name string, types *operator.Types, opts []Option) *table {
	return g.withMembers(g.call("CountDistinctOfTable", opts, true), name, types, serde.Int64(), func(m *operator.Members) (add, subtract operator.Fold) {
		// A value comes with its first row, and goes with its last.
		by := func(step, edge int64) operator.Fold {
			return func(_, v, n ref, _ bool) error {
				if m.Add([]byte(*v.(*string)), step) == edge {
					*n.(*int64) += step
				}
				return nil
			}
		}
		return by(1, 0), by(-1, 1)
	})
}

// withMembers is aggregate for folds that keep each group's values in a second store.
func (g *groupedTable) withMembers(c *call, name string, types *operator.Types, result any, folds func(*operator.Members) (add, subtract operator.Fold)) *table {
	spec, counts := layout.KeyValue(name+"-members"), storeTypes(serde.Bytes(), serde.Int64())
	spec.Kind, spec.NoCache = layout.MembersKind, true
	configureStore(c, spec, counts.Key, counts.Value)
	t := g.aggregateWith(c, name, types, result, func(op *task.Op, rows *store.Store) operator.ChangeSink {
		return operator.AggregateMembers(op, rows, store.Open(op, spec, counts), folds)
	})
	owns(t.at, spec)
	return t
}
