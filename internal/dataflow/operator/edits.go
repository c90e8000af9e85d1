package operator

import (
	"bytes"
	"cmp"

	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Edit is a record's value as [ApplyEdits] sees it.
type Edit struct {
	// Value is nil for a delete or a truncate.
	Value    Ref
	Truncate bool
	Sequence int64
}

// editStamp says when an edit was made.
type editStamp struct{ time, sequence int64 }

// sequenceSpan is the most time between edits whose sequences are compared. A source that has been
// replaced counts from the start again, and its edits must not all fall before an old truncate.
const sequenceSpan = 60 * 60 * 1000

func (a editStamp) compare(b editStamp) int {
	if a.sequence > 0 && b.sequence > 0 && max(a.time-b.time, b.time-a.time) <= sequenceSpan {
		return cmp.Compare(a.sequence, b.sequence)
	}
	return cmp.Compare(a.time, b.time)
}

// committedStamp is an editStamp in a task's commits. Its time is -1 for none.
type committedStamp struct{ time, sequence *int64 }

func (c committedStamp) get() (editStamp, bool) { return editStamp{*c.time, *c.sequence}, *c.time >= 0 }
func (c committedStamp) set(s editStamp)        { *c.time, *c.sequence = s.time, s.sequence }

// ApplyEdits keeps a table whose input can truncate it. A truncate races the edits from other
// partitions, so stamps has the time and sequence of each row, and those decide which came first.
func ApplyEdits(op *task.Op, name string, rows, stamps *store.Store, read func(Ref) Edit) RefSink {
	e := &edits{
		op: op, rows: rows, stamps: stamps, read: read, key: rows.Keys.New(), value: rows.Values.New(),
		latest:   committedStamp{op.Clock("~e:t:" + name), op.Clock("~e:s:" + name)},
		sweeping: committedStamp{op.Clock("~e:T:" + name), op.Clock("~e:S:" + name)},
	}
	_, e.versioned = rows.Format.(*layout.Versions)
	e.release = op.NewRelease(e.sweep)
	if _, unfinished := e.sweeping.get(); unfinished {
		e.release.Pause()
	}
	return e.apply
}

type edits struct {
	op           *task.Op
	rows, stamps *store.Store
	read         func(Ref) Edit
	versioned    bool
	// latest is the latest truncate, and sweeping the one whose rows are being deleted.
	latest, sweeping committedStamp
	release          *task.Release
	// taken has the keys that the sweep is to look at next, and cursor is the last of them. A task that
	// takes a sweep over starts it again.
	taken  [][]byte
	cursor []byte

	key, value Ref
	sequence   int64
}

// truncateBatch bounds the keys that are read at once.
const truncateBatch = 1024

func (e *edits) apply(k, v Ref, m task.Meta) {
	var edit Edit
	if !m.NullValue {
		edit = e.read(v)
	}
	at := editStamp{m.Time, max(edit.Sequence, 0)}
	truncated, wasTruncated := e.latest.get()
	if edit.Truncate {
		if !wasTruncated || at.compare(truncated) > 0 {
			e.latest.set(at)
		}
		e.sweeping.set(at)
		e.release.Run()
		return
	}
	if m.NullKey {
		e.op.Drop(task.NullKey)
		return
	}
	key, ok := e.stamps.Keys.Bytes(k)
	if !ok {
		return
	}
	switch {
	case m.NullValue:
		// It has no time of its own, and mostly follows the delete that has.
		if since, found := e.stamps.Get(key, layout.Latest, &e.sequence); found {
			e.stamps.Delete(k, key, m.Time)
			e.write(k, nil, max(since, m.Time))
		}
	case edit.Value == nil:
		e.stamps.Delete(k, key, m.Time)
		e.write(k, nil, m.Time)
	case wasTruncated && at.compare(truncated) < 0:
		if e.versioned && m.Time < truncated.time {
			e.write(k, edit.Value, m.Time)
			e.write(k, nil, truncated.time)
		}
	case e.write(k, edit.Value, m.Time):
		e.sequence = at.sequence
		e.stamps.Put(k, key, store.Row[Ref]{Value: &e.sequence, Time: m.Time, Found: true})
	}
}

// write sets a row, or for nil deletes it.
func (e *edits) write(k, v Ref, time int64) bool {
	key, ok := e.rows.Keys.Bytes(k)
	if ok && v == nil {
		e.rows.Delete(k, key, time)
		return true
	}
	return ok && e.rows.Put(k, key, store.Row[Ref]{Value: v, Time: time, Found: true})
}

func (e *edits) sweep() {
	truncate, _ := e.sweeping.get()
	for len(e.taken) > 0 || e.take() {
		if !e.release.Next() {
			return
		}
		key := e.taken[0]
		e.taken = e.taken[1:]
		time, found := e.stamps.Get(key, layout.Latest, &e.sequence)
		if !found || !e.stamps.Keys.Stored(key, e.key) {
			continue
		}
		if (editStamp{time, e.sequence}).compare(truncate) <= 0 {
			e.stamps.Delete(e.key, key, truncate.time)
			e.write(e.key, nil, max(time, truncate.time))
		} else if e.versioned && time > truncate.time {
			e.endVersion(truncate.time)
		}
	}
	e.sweeping.set(editStamp{-1, -1})
	e.taken, e.cursor = nil, nil
	e.op.Touch()
}

// endVersion mends the history of a key whose later edits have overtaken the truncate.
func (e *edits) endVersion(at int64) {
	if key, ok := e.rows.Keys.Bytes(e.key); ok {
		if since, found := e.rows.Get(key, at, e.value); found && since < at {
			e.rows.Delete(e.key, key, at)
		}
	}
}

// take reads the sweep's next keys, and reports whether there are any.
func (e *edits) take() bool {
	e.stamps.Flush()
	rest := layout.All()
	rest.After = e.cursor
	for entry := range e.stamps.Format.Scan(e.stamps.Part, rest) {
		e.taken, e.cursor = append(e.taken, bytes.Clone(entry.Key)), bytes.Clone(entry.Cursor)
		if len(e.taken) == truncateBatch {
			break
		}
	}
	return e.op.Check(e.stamps.Part.Err()) && len(e.taken) > 0
}
