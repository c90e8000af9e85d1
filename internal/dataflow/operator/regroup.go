package operator

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// Regroup turns a table's change into what its old group must subtract and its new group add:
// one record if they are the same group, and otherwise the subtraction first.
//
// f assigns a row's group and value.
func Regroup(op *task.Op, f func(k, v, group, value Ref) error, keys *task.RefCoder, values *codec.Type, next ChangeSink) ChangeSink {
	to, added, from, removed := keys.New(), values.New(), keys.New(), values.New()
	pick := func(k, v Ref, has bool, group, value Ref) bool {
		return has && op.Try(func() error { return f(k, v, group, value) }) && !keys.IsNull(group) && !values.IsNull(value)
	}
	var first []byte
	same := func(a, b Ref) bool {
		key, errA := keys.TryBytes(a)
		first = append(first[:0], key...)
		key, errB := keys.TryBytes(b)
		return errA == nil && errB == nil && bytes.Equal(first, key) // The sink reports a failure.
	}
	return func(k Ref, c RefChange, m task.Meta) {
		if c.Stale {
			op.Drop(task.Late)
			return
		}
		// A row that f fails on is in no group, so the other half of the change still counts.
		add, subtract := pick(k, c.New, c.HasNew, to, added), pick(k, c.Old, c.HasOld, from, removed)
		if m = (task.Meta{Time: m.Time}); add && subtract && same(from, to) {
			next(from, RefChange{New: added, HasNew: true, Old: removed, HasOld: true}, m)
			return
		}
		if subtract {
			next(from, RefChange{New: values.Zero, Old: removed, HasOld: true}, m)
		}
		if add {
			next(to, RefChange{New: added, HasNew: true, Old: values.Zero}, m)
		}
	}
}

// AggregateChanges subtracts each change's old value from its key's row, if there is one, and then
// adds the new value.
func AggregateChanges(op *task.Op, rows *store.Store, add, subtract Fold) ChangeSink {
	slot := rows.NewSlot()
	return func(k Ref, c RefChange, m task.Meta) {
		if DropsNull(op, m) {
			return
		}
		key, ok := rows.Keys.Bytes(k)
		if !ok {
			return
		}
		rows.Load(slot, key)
		rows.Detach(slot) // The second fold may fail.
		if slot.Found {
			m.Time = max(m.Time, slot.Time)
		}
		if op.Try(func() (err error) {
			if c.HasOld && slot.Found {
				err = subtract(k, c.Old, slot.Value, true)
				slot.Found = !rows.Values.IsNull(slot.Value)
			}
			if c.HasNew && err == nil {
				err = add(k, c.New, slot.Value, slot.Found)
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

// Unwrap is for the upgrade check.
func (s ChangeSerde[V]) Unwrap() any { return s.Inner }

// Append implements serde.Serde.
func (s ChangeSerde[V]) Append(sc *serde.Context, dst []byte, c store.Change[V]) (out []byte, err error) {
	if !c.HasNew {
		out, err = s.appendAlone(sc, dst, c.Old)
		return append(out, tagOld), err
	}
	if out, err = s.appendAlone(sc, dst, c.New); err != nil || !c.HasOld {
		return append(out, tagNew), err
	}
	out, err = s.appendAlone(sc, insertLength(out, len(dst)), c.Old)
	return append(out, tagBoth), err
}

// appendAlone hides the record's headers, which do not belong to its old value.
func (s ChangeSerde[V]) appendAlone(sc *serde.Context, dst []byte, v V) ([]byte, error) {
	headers := sc.Headers
	sc.Headers = nil
	out, err := s.Inner.Append(sc, dst, v)
	if err == nil && len(sc.Headers) > 0 {
		inner := codec.SerdeOf(s.Inner).Codec()
		err = inner.CheckHeaders(*sc, out[len(dst):], nil)
	}
	sc.Headers = headers
	return out, err
}

// Decode implements serde.Serde. It takes the headers out of sc.
func (s ChangeSerde[V]) Decode(sc *serde.Context, data []byte) (c store.Change[V], err error) {
	sc.Headers = nil
	tag, added, removed, err := splitChange(data)
	if err != nil {
		return c, err
	}
	if c.HasNew = tag != tagOld; c.HasNew {
		c.New, err = s.Inner.Decode(sc, added)
	}
	if c.HasOld = tag != tagNew; c.HasOld && err == nil {
		c.Old, err = s.Inner.Decode(sc, removed)
	}
	return c, err
}

func splitChange(data []byte) (tag byte, added, removed []byte, err error) {
	if len(data) == 0 {
		return 0, nil, nil, errors.New("a regrouped change is empty")
	}
	tag, end := data[len(data)-1], len(data)-1
	if tag >= tagFlagged {
		tag, end = tag-tagFlagged, end-1
	}
	if tag > tagBoth || end < 0 {
		return 0, nil, nil, fmt.Errorf("a regrouped change of %d bytes has the unknown tag %d", len(data), data[len(data)-1])
	}
	values := data[:end:end]
	if tag != tagBoth {
		return tag, values, values, nil
	}
	length, n := binary.Varint(values)
	if n <= 0 || length < 0 || length > int64(end-n) {
		return 0, nil, nil, errors.New("a regrouped change has a length that does not fit it")
	}
	split := n + int(length)
	return tag, values[n:split:split], values[split:], nil
}

// insertLength puts the length of what follows start before it.
func insertLength(data []byte, start int) []byte {
	var length [binary.MaxVarintLen64]byte
	return slices.Insert(data, start, length[:binary.PutVarint(length[:], int64(len(data)-start))]...)
}
