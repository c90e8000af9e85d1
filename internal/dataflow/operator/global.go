package operator

import (
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// GlobalReader is one operator's lookup in a global store.
type GlobalReader[K, V any] struct {
	op     *task.Op
	name   string
	keys   *task.Coder[K]
	values *task.Coder[V]
	buffer []byte
}

// NewGlobalReader binds the store of that name to an operator. Its serdes are told topic's name.
func NewGlobalReader[K, V any](op *task.Op, name string, topic serde.Topic[K, V]) *GlobalReader[K, V] {
	return &GlobalReader[K, V]{
		op: op, name: name, buffer: []byte{},
		keys: task.NewCoder(op, topic.Key, topic.Name, true), values: task.NewCoder(op, topic.Value, topic.Name, false),
	}
}

// Get reads a key's current row. The error is the key's, if it cannot be encoded; any other stops the task.
func (g *GlobalReader[K, V]) Get(k K) (store.Row[V], error) {
	key, err := g.keys.TryBytes(k)
	if key == nil {
		return store.Row[V]{}, err
	}
	data, time, found, err := g.op.Globals.Get(g.name, key, g.buffer[:0])
	if !g.op.Check(err) || !found {
		return store.Row[V]{}, nil
	}
	g.buffer = data
	v, ok := g.values.Stored(data)
	return store.Row[V]{Value: v, Time: time, Found: ok}, nil
}

// JoinGlobal joins each record to the row that pick names. A left join also passes on those with none.
func JoinGlobal[K, V, GK, T, R any](op *task.Op, table *GlobalReader[GK, T], left bool, pick func(K, V) (GK, bool), join func(K, V, serde.Optional[T]) (R, error), next task.Sink[K, R]) task.Sink[K, V] {
	nulls := NullsOf[R]()
	return func(k K, v V, m task.Meta) {
		if m.NullValue {
			op.Drop(task.NullValue)
			return
		}
		var result R
		var joined bool
		if op.Try(func() (err error) {
			var row store.Row[T]
			if key, has := pick(k, v); has && !table.keys.IsNull(key) {
				row, err = table.Get(key)
			} else if !left {
				op.Drop(task.NullKey)
			}
			if joined = err == nil && op.Err() == nil && (row.Found || left); joined {
				result, err = join(k, v, optionalRow(row))
			}
			return err
		}) && joined {
			m.NullValue = nulls.Is(result)
			next(k, result, m)
		}
	}
}
