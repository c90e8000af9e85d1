package operator

import (
	"encoding/binary"

	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Members counts the rows of each group that have each value, with one entry for a group and value. Its
// store has []byte keys, int64 values and no cache.
type Members struct {
	// Coming is the value that the change in hand adds, or nil.
	Coming Ref

	op     *task.Op
	counts *store.Store
	groups keyGroups
	// The group in hand is key[:group].
	key   []byte
	group int
	time  int64
	count int64
}

// AggregateMembers is [AggregateChanges] for folds that keep a group's values in Members. They must not fail.
func AggregateMembers(op *task.Op, rows, counts *store.Store, folds func(*Members) (add, subtract Fold)) ChangeSink {
	m := &Members{op: op, counts: counts, groups: keyGroups{part: counts.Part}}
	add, subtract := folds(m)
	aggregate := AggregateChanges(op, rows, add, subtract)
	return func(k Ref, c RefChange, meta task.Meta) {
		if !meta.NullKey {
			group, ok := rows.Keys.Bytes(k)
			if !ok {
				return
			}
			m.key = append(binary.AppendUvarint(m.key[:0], uint64(len(group))), group...)
			m.group, m.time = len(m.key), meta.Time
		}
		m.Coming = side(c.New, c.HasNew)
		aggregate(k, c, meta)
	}
}

// Add changes the number of rows with a value in the group in hand, and returns the number before.
func (m *Members) Add(value []byte, step int64) (before int64) {
	m.key = append(m.key[:m.group], value...)
	if _, found := m.counts.Get(m.key, layout.Latest, &m.count); found {
		before = m.count
	}
	if m.count = before + step; m.count > 0 || before > 0 {
		m.counts.Put(&m.key, m.key, store.Row[Ref]{Value: &m.count, Time: m.time, Found: m.count > 0})
		m.groups.changed(m.key[:m.group], m.key, m.count > 0)
	}
	return before
}

// From yields the values of the group in hand, in the order of their bytes, from first on. The loop must not write.
func (m *Members) From(first []byte, yield func(value []byte, rows int64) bool) {
	m.key = append(m.key[:m.group], first...)
	for key, stored := range m.groups.from(m.key[:m.group], m.key) {
		if value, _ := state.SplitValue(stored); !m.counts.Values.Stored(value, &m.count) || !yield(key[m.group:], m.count) {
			break
		}
	}
	m.op.Check(m.counts.Part.Err())
}
