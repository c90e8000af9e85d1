package operator

import (
	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// GlobalReader is one operator's lookup in a global store.
type GlobalReader struct {
	op           *task.Op
	name         string
	keys, values *task.RefCoder
	buffer       []byte
}

// NewGlobalReader binds the store of that name to an operator. Its serdes are told topic.
func NewGlobalReader(op *task.Op, name, topic string, key, value codec.Serde) *GlobalReader {
	return &GlobalReader{
		op: op, name: name, buffer: []byte{},
		keys: task.NewRefCoder(op, key, topic, true), values: task.NewRefCoder(op, value, topic, false),
	}
}

// Get reads a key's current value into a variable. The error is the key's, if it cannot be encoded;
// any other stops the task.
func (g *GlobalReader) Get(k, into Ref) (found bool, err error) {
	key, err := g.keys.TryBytes(k)
	if key == nil {
		return false, err
	}
	data, _, found, err := g.op.Globals.Get(g.name, key, g.buffer[:0])
	if !g.op.Check(err) || !found {
		return false, nil
	}
	g.buffer = data
	return g.values.Row(data, into), nil
}

// JoinGlobal joins each record to the row whose key pick assigns. A left join also passes on those
// with none.
func JoinGlobal(op *task.Op, table *GlobalReader, left bool, pick func(k, v, key Ref) bool, join RefJoiner, results *codec.Type, next RefSink) RefSink {
	key, row, result := table.keys.New(), table.values.New(), results.New()
	return func(k, v Ref, m task.Meta) {
		if m.NullValue {
			op.Drop(task.NullValue)
			return
		}
		var joined bool
		if op.Try(func() (err error) {
			var found bool
			if pick(k, v, key) && !table.keys.IsNull(key) {
				if found, err = table.Get(key, row); !found && !left && err == nil {
					op.Drop(task.Unmatched)
				}
			} else if !left {
				op.Drop(task.NullKey)
			}
			if joined = err == nil && op.Err() == nil && (found || left); joined {
				err = join(k, v, side(row, found), result)
			}
			return err
		}) && joined {
			m.NullValue = results.IsNull(result)
			next(k, result, m)
		}
	}
}
