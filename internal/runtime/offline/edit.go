package offline

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// NoTime leaves the time of a row to [Edit.Put].
const NoTime = -1

// Outcome is what a put does to a store.
type Outcome int

// The outcomes. Only the last three write anything.
const (
	Unchanged Outcome = iota
	// Expired is for a window or version that the store no longer keeps.
	Expired
	Added
	Changed
	Deleted
)

// Change is the outcome of one put.
type Change struct {
	Outcome
	Partition int32
	// Old is the value that the row had, or nil.
	Old []byte
}

// Edit changes a copy of a store, and keeps the changelog records for [Edit.Commit].
type Edit struct {
	*Rows
	kafka   *Kafka
	rule    evidence
	warned  bool // that the rule is a guess
	writers []*writer
	// outbox has the records to send, by partition and then in order. scratch is for trying raw ones out.
	outbox, scratch *state.Partition
	// records and bytes count what it has.
	records, bytes int64
	// unflushed is about the memory of the writes that have not reached the disk.
	unflushed int
	// before, if set, makes the topics that Commit needs.
	before func(context.Context) error
}

// writer is one partition's part of an edit.
type writer struct {
	*part
	// writing expires nothing, so that rows may come in any order.
	writing layout.Format
	// visible is the lowest window position that had not expired when the edit began.
	visible        int64
	written, added bool
}

// Edit begins to change a whole copy of a store on this cluster.
func (k *Kafka) Edit(ctx context.Context, rows *Rows) (e *Edit, err error) {
	if err := rows.Writable(); err != nil {
		return nil, err
	}
	e = &Edit{Rows: rows, kafka: k}
	if e.outbox, err = rows.db.Partition(state.ID{Store: "outbox"}, false); err != nil {
		return nil, err
	}
	if e.scratch, err = rows.db.Partition(state.ID{Store: "scratch"}, true); err != nil {
		return nil, err
	}
	for _, p := range rows.parts {
		w := &writer{part: p, writing: rows.spec.NewFormat(), visible: math.MinInt64}
		layout.ExpireBy(w.writing, func() *int64 { return new(int64(-forever)) })
		if windows, ok := p.format.(*layout.Windows); ok {
			windows.Get(p, make([]byte, rows.Windows.KeyBytes()), layout.Latest) // which has it read its clock
			w.visible = windows.Visible()
		}
		if p.SetLogged(true); !rows.Raw {
			rows.version.Label(p.Partition)
		}
		e.writers = append(e.writers, w)
	}
	return e, e.findRule(ctx)
}

// Put sets a row, or deletes it if its value is nil. Its Partition is ignored in favour of chosen. With
// [NoTime] it keeps its time. A new one then takes its window's start, the end of an aggregation's
// session, or else the store's latest time, so that it makes nothing expire.
func (e *Edit) Put(row Row, chosen Place) (c Change, err error) {
	if err := e.check(row); err != nil {
		return c, err
	}
	if c.Partition, err = e.place(row.Key, chosen); errors.Is(err, ErrUnplaced) && row.Value == nil && e.holders(e.Inner(row.Key), nil) == nil {
		return c, nil
	} else if err != nil {
		return c, err
	}
	w := e.writers[c.Partition]
	old, found := e.current(w, row)
	if row.Time == NoTime {
		row.Time = e.defaultTime(row.Key, old, found)
	}
	switch c.Old = old.Value; {
	case row.Value == nil && !found, found && row.Value != nil && old.Time == row.Time && bytes.Equal(old.Value, row.Value) && reflect.DeepEqual(old.Headers, row.Headers):
		return c, w.Err()
	case found && e.raw.repeat:
		return c, errors.New("a join's changelog can only be added to, so that record cannot be changed or deleted")
	case row.Value == nil:
		c.Outcome = Deleted
	case found:
		c.Outcome = Changed
	default:
		c.Outcome = Added
	}
	if stored, err := e.write(w, row); !stored {
		return Change{Expired, c.Partition, nil}, err
	}
	w.written, w.added = true, w.added || c.Outcome == Added
	const overhead = 200
	if e.unflushed += 2*(len(row.Key)+len(row.Value)) + overhead; e.unflushed >= flushBytes {
		return c, e.flush()
	}
	return c, w.Err()
}

// check refuses a row that the store could not take, or that would make its other rows expire.
func (e *Edit) check(row Row) error {
	latest := row.Time
	switch {
	case row.Time < NoTime:
		return errors.New("its time is before 1970")
	case len(row.Headers) > 0 && !e.Raw:
		return fmt.Errorf("a %s store keeps no headers", e.Kind)
	case layout.IsOld(row.Value) || layout.IsHistoryRecord(row.Key):
		return errors.New("it starts with bytes that the store keeps for itself")
	case e.Windows != nil:
		_, start, end := e.Windows.Split(row.Key)
		if latest = max(latest, start); start < 0 || end < start {
			return errors.New("its window starts before 1970, or ends before it starts")
		} else if e.Windows.Kind == window.Session {
			latest = max(latest, end)
		}
	case e.TTL == "" && e.Kind != layout.VersionedKind:
		return nil
	}
	if latest > max(e.newest, time.Now().Add(time.Hour).UnixMilli()) {
		return fmt.Errorf("its time, %s, is in the future, and would make the store's other rows expire", task.FormatTime(latest))
	}
	return nil
}

// current returns the row that a put would replace: in a versioned store, the version as of its time.
func (e *Edit) current(w *writer, row Row) (old Row, found bool) {
	if e.Raw {
		for r := range e.scanPart(w.part, rangeOf(row.Key), false) {
			rec := readRecord(appendRecord(nil, &record.Record{Value: r.Value, Headers: r.Headers}))
			if old, found = (Row{Value: rec.Value, Time: r.Time, Headers: rec.Headers}), true; bytes.Equal(r.Value, row.Value) {
				break
			}
		}
		return old, found
	}
	asOf := row.Time
	if asOf == NoTime {
		asOf = layout.Latest
	}
	value, at, found := w.writing.Get(w, row.Key, asOf)
	if !found {
		return old, false
	}
	return Row{Value: append([]byte{}, value...), Time: at}, true
}

func (e *Edit) defaultTime(key []byte, old Row, found bool) int64 {
	switch {
	case found:
		return old.Time
	case e.TimedByEnd():
		_, _, end := e.Windows.Split(key)
		return end
	case e.Windows != nil:
		_, start, _ := e.Windows.Split(key)
		return start
	case e.newest >= 0:
		return e.newest
	case e.Kind == layout.VersionedKind:
		return 0 // Any update that the app then reads is later.
	}
	return time.Now().UnixMilli()
}

// write reports false for a row that has expired, or with an error.
func (e *Edit) write(w *writer, row Row) (bool, error) {
	if e.Raw {
		rec := &record.Record{Key: row.Key, Value: row.Value, Time: row.Time, Headers: row.Headers}
		err := e.spec.NewFormat().Apply(e.scratch, rec)
		if e.scratch.Rollback(); err != nil {
			return false, fmt.Errorf("the app could not restore it: %w", err)
		}
		w.Log(row.Key, row.Value, row.Time, row.Headers)
		return true, e.raw.Apply(w.Partition, rec)
	}
	if versions, ok := w.writing.(*layout.Versions); ok {
		return versions.Mend(w.Partition, row.Key, row.Value, row.Time), nil
	}
	return (e.Windows == nil || e.Windows.Position(row.Key) >= w.visible) && w.writing.Put(w.Partition, row.Key, row.Value, row.Time), nil
}

// flush moves the partitions' writes to the disk, and their changelog records to the outbox.
func (e *Edit) flush() error {
	var local, value []byte
	for partition, w := range e.writers {
		if w.PendingBytes() == 0 {
			continue
		}
		if versions, ok := w.writing.(*layout.Versions); ok {
			versions.LogHistory(w.Partition)
		}
		sealed := w.Seal()
		for rec := range sealed.Log.All() {
			local = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(local[:0], uint32(partition)), uint64(e.records))
			value = appendRecord(value[:0], &rec)
			e.outbox.Put(local, value)
			e.records, e.bytes = e.records+1, e.bytes+int64(len(value))
		}
		if err := cmp.Or(w.Err(), e.db.Commit(sealed)); err != nil {
			return err
		}
	}
	e.unflushed = 0
	return cmp.Or(e.outbox.Err(), e.db.Commit(e.outbox.Seal()))
}
