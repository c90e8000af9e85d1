package operator

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// Regroup turns a table's change into what its old group must subtract and its new group add:
// one record if they are the same group, and otherwise the subtraction first.
func Regroup[K, V, K2, V2 any](op *task.Op, f func(K, V) (K2, V2, error), keys *task.Coder[K2], next task.Sink[K2, store.Change[V2]]) task.Sink[K, store.Change[V]] {
	nulls := NullsOf[V2]()
	pick := func(k K, v V, has bool) (k2 K2, v2 V2, ok bool) {
		ok = has && op.Try(func() (err error) { k2, v2, err = f(k, v); return err })
		return k2, v2, ok && !keys.IsNull(k2) && !nulls.Is(v2)
	}
	var first []byte
	same := func(a, b K2) bool {
		key, errA := keys.TryBytes(a)
		first = append(first[:0], key...)
		key, errB := keys.TryBytes(b)
		return errA == nil && errB == nil && bytes.Equal(first, key) // The sink reports a failure.
	}
	return func(k K, c store.Change[V], m task.Meta) {
		if c.Stale {
			op.Drop(task.Late)
			return
		}
		// A row that f fails on is in no group, so the other half of the change still counts.
		to, added, add := pick(k, c.New, c.HasNew)
		from, removed, subtract := pick(k, c.Old, c.HasOld)
		if m = (task.Meta{Time: m.Time}); add && subtract && same(from, to) {
			next(from, store.Change[V2]{New: added, HasNew: true, Old: removed, HasOld: true}, m)
			return
		}
		if subtract {
			next(from, store.Change[V2]{Old: removed, HasOld: true}, m)
		}
		if add {
			next(to, store.Change[V2]{New: added, HasNew: true}, m)
		}
	}
}

// AggregateChanges subtracts each change's old value from its key's row, if there is one, and then
// adds the new value.
func AggregateChanges[K, V, A any](op *task.Op, rows *store.Rows[K, A], add, subtract Fold[K, V, A]) task.Sink[K, store.Change[V]] {
	return func(k K, c store.Change[V], m task.Meta) {
		if DropsNull(op, m) {
			return
		}
		key, ok := rows.Keys.Bytes(k)
		if !ok {
			return
		}
		slot := rows.Load(key)
		if slot.Found {
			m.Time = max(m.Time, slot.Time)
		}
		if op.Try(func() (err error) {
			if c.HasOld && slot.Found {
				slot.Value, err = subtract(k, c.Old, slot.Value, true)
				slot.Found = !rows.Values.IsNull(slot.Value)
			}
			if c.HasNew && err == nil {
				slot.Value, err = add(k, c.New, slot.Value, slot.Found)
				slot.Found = true
			}
			return err
		}) {
			slot.Time = m.Time
			rows.Save(k, key, slot)
		}
	}
}

// The last byte of a regrouped change says what comes before it. Java also reads each tag plus
// tagFlagged, which has one more byte before it.
const (
	tagOld = iota
	tagNew
	tagBoth
	tagFlagged
)

// ChangeSerde gives a regrouped change the bytes that it has in Java's repartition topic.
type ChangeSerde[V any] struct{ Inner serde.Serde[V] }

// Append implements serde.Serde.
func (s ChangeSerde[V]) Append(sc *serde.Context, dst []byte, c store.Change[V]) (out []byte, err error) {
	if !c.HasNew {
		out, err = s.Inner.Append(sc, dst, c.Old)
		return append(out, tagOld), err
	}
	if out, err = s.Inner.Append(sc, dst, c.New); err != nil || !c.HasOld {
		return append(out, tagNew), err
	}
	var length [binary.MaxVarintLen64]byte
	out = slices.Insert(out, len(dst), length[:binary.PutVarint(length[:], int64(len(out)-len(dst)))]...)
	out, err = s.Inner.Append(sc, out, c.Old)
	return append(out, tagBoth), err
}

// Decode implements serde.Serde.
func (s ChangeSerde[V]) Decode(sc *serde.Context, data []byte) (c store.Change[V], err error) {
	if len(data) == 0 {
		return c, errors.New("a regrouped change is empty")
	}
	tag, end := data[len(data)-1], len(data)-1
	if tag >= tagFlagged {
		tag, end = tag-tagFlagged, end-1
	}
	if tag > tagBoth || end < 0 {
		return c, fmt.Errorf("a regrouped change of %d bytes has the unknown tag %d", len(data), data[len(data)-1])
	}
	added, removed := data[:end:end], data[:end:end]
	if tag == tagBoth {
		length, n := binary.Varint(added)
		if n <= 0 || length < 0 || length > int64(end-n) {
			return c, errors.New("a regrouped change has a length that does not fit it")
		}
		split := n + int(length)
		added, removed = added[n:split:split], added[split:]
	}
	if c.HasNew = tag != tagOld; c.HasNew {
		c.New, err = s.Inner.Decode(sc, added)
	}
	if c.HasOld = tag != tagNew; c.HasOld && err == nil {
		c.Old, err = s.Inner.Decode(sc, removed)
	}
	return c, err
}
