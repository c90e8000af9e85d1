package operator

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// changedKeyBytes is what a key costs in the list of those to log, apart from its own length.
const changedKeyBytes = 64

// SuppressConfig says how long changes are held, and how many.
type SuppressConfig struct {
	// Store is the name of the buffer.
	Store string
	// Wait is the event time for which a key is held, from its first change or its window's end.
	Wait int64
	// Windows, if set, makes it wait from the end of each key's window, and leave out deletes.
	Windows layout.WindowedKeys
	// WindowSize is the most by which a result's time is before its window's end.
	WindowSize int64
	// MaxRecords and MaxBytes bound the buffer, if positive.
	MaxRecords, MaxBytes int64
	// EmitEarly makes a full buffer release its oldest keys, rather than fail.
	EmitEarly bool
}

// Suppress holds back each key's changes, and passes on their sum. The format of rows must be
// layout.SuppressBuffer. The buffer lives in its partition, so its size costs no memory.
func Suppress(op *task.Op, rows *store.Store, config SuppressConfig, next ChangeSink) ChangeSink {
	k, latest, old := rows.Keys.New(), rows.Values.New(), rows.Values.New()
	s := newSuppressor(op, rows.Part, rows.Format, config, func(key []byte, h layout.Held) {
		// The old value is the last that was passed on, not one that nobody downstream has seen.
		if rows.Values.Stored(h.New, latest) && rows.Values.Stored(h.Prior, old) && rows.Keys.Stored(key, k) && op.Err() == nil {
			next(k, RefChange{New: latest, HasNew: h.New != nil, Old: old, HasOld: h.Prior != nil}, task.Meta{Time: h.Time})
		}
	})
	return func(k Ref, c RefChange, m task.Meta) {
		if m.NullKey {
			op.Drop(task.NullKey)
			return
		}
		h := layout.Held{Time: m.Time}
		key, ok := rows.Keys.Bytes(k)
		if ok && c.HasOld {
			h.Old, ok = rows.Values.Bytes(c.Old)
			h.Old = s.keepOld(h.Old)
		}
		if ok && c.HasNew {
			h.New, ok = rows.Values.Bytes(c.New)
		}
		s.add(key, h, ok)
	}
}

func newSuppressor(op *task.Op, part *state.Partition, format layout.Format, config SuppressConfig, next func(key []byte, h layout.Held)) *suppressor {
	s := &suppressor{
		SuppressConfig: config, op: op, part: part, buffer: format.(*layout.SuppressBuffer), next: next,
		oldest: task.NothingHeld, changed: map[string]struct{}{},
		key: []byte{}, // never nil, or an empty key would be logged as null
	}
	for key, since := range s.buffer.Oldest(part) {
		if s.oldest = min(s.oldest, since); s.MaxRecords <= 0 && s.MaxBytes <= 0 {
			break
		}
		s.count(key, s.buffer.Entry(part, key), 1)
	}
	op.Check(part.Err())
	op.AddCache(op.Node, s)
	s.release = op.NewRelease(s.run)
	if s.clock = op.EventClock(config.Store+"@", s.release.Run); s.oldest != task.NothingHeld && s.releases(s.oldest) {
		s.release.Pause()
	}
	op.Holds(op.Node, s.clock, func() int64 {
		if s.oldest == task.NothingHeld {
			return s.oldest
		}
		return s.oldest - s.WindowSize
	})
	op.Holding = func() string {
		if s.oldest == task.NothingHeld {
			return ""
		}
		return heldUntil("suppressed results", window.Add(s.oldest, s.Wait), s.clock.Now())
	}
	return s
}

type suppressor struct {
	SuppressConfig
	op      *task.Op
	part    *state.Partition
	buffer  *layout.SuppressBuffer
	next    func(key []byte, h layout.Held)
	clock   *task.EventClock
	release *task.Release

	// oldest is the first entry's buffer time.
	oldest int64
	// The buffer's totals, which are right only if it has a bound.
	records, bytes int64

	// The keys to log at the next flush.
	changed      map[string]struct{}
	order        []string
	changedBytes int64

	key, old, entry []byte
}

// keepOld copies an old value out of the way of the new one's encoding.
func (s *suppressor) keepOld(value []byte) []byte {
	if len(value) == 0 {
		return value
	}
	s.old = append(s.old[:0], value...)
	return s.old
}

// add takes a change, of which only the time counts if it could not be encoded.
func (s *suppressor) add(key []byte, h layout.Held, encoded bool) {
	closed := s.clock.Now() - s.Wait
	s.clock.Observe(h.Time)
	s.key = append(s.key[:0], key...)
	h.Since, h.Origin, h.Headers, h.Prior = h.Time, s.op.Position(), s.op.Headers, h.Old
	if encoded && s.Windows != nil {
		_, _, h.Since = s.Windows.SplitKey(s.key)
	}
	switch {
	case !encoded:
	case s.Windows == nil || h.Since > closed:
		s.hold(s.key, h, closed)
		s.release.Stored()
	case h.New != nil:
		// One input of a join or cogroup has taken a late record, after the window's result went out.
		s.op.Drop(task.Late)
	}
	if !s.release.Paused() || s.full() {
		s.run()
	}
}

// hold adds a change to its key's entry. If that was due by the buffer time closed, and only a paused
// release has kept it, it goes first.
func (s *suppressor) hold(key []byte, h layout.Held, closed int64) {
	old := s.buffer.Entry(s.part, key)
	if old != nil && s.release.Paused() {
		if before, _ := layout.ReadHeld(old); before.Since <= closed {
			s.emit(key)
			old = nil
		}
	}
	if !s.op.Check(s.part.Err()) {
		return
	}
	if old != nil {
		before, _ := layout.ReadHeld(old)
		h.Prior, h.Since = before.Prior, before.Since
		s.count(key, old, -1)
	} else {
		s.oldest = min(s.oldest, h.Since)
	}
	s.entry = h.Append(s.entry[:0])
	s.count(key, s.entry, 1)
	s.buffer.Replace(s.part, key, old, s.entry)
	s.noteChange(key)
}

func (s *suppressor) count(key, entry []byte, sign int64) {
	if s.records += sign; s.MaxBytes > 0 {
		h, _ := layout.ReadHeld(entry)
		s.bytes += sign * (int64(len(key)) + h.Size)
	}
}

func (s *suppressor) noteChange(key []byte) {
	s.op.Touch()
	if _, noted := s.changed[string(key)]; !noted && s.part.Logged() {
		s.order = append(s.order, string(key))
		s.changed[s.order[len(s.order)-1]] = struct{}{}
		s.changedBytes += changedKeyBytes + int64(len(key))
		s.op.Charge(changedKeyBytes + int64(len(key)))
	}
}

func (s *suppressor) full() bool {
	return (s.MaxRecords > 0 && s.records > s.MaxRecords) || (s.MaxBytes > 0 && s.bytes > s.MaxBytes)
}

func (s *suppressor) releases(since int64) bool {
	return s.op.Err() == nil && (since <= s.clock.Now()-s.Wait || (s.EmitEarly && s.full()))
}

// run passes on what is due, and then enforces the bound. The room that a record needs is made even
// while the release is paused.
func (s *suppressor) run() {
	if s.oldest != task.NothingHeld && s.releases(s.oldest) {
		s.oldest = task.NothingHeld
		forRoom := 0
		for key, since := range s.buffer.Oldest(s.part) {
			if forRoom++; !s.releases(since) || ((!s.full() || forRoom > task.ReleaseBatch) && !s.release.Next()) {
				s.oldest = since
				break
			}
			s.emit(key)
		}
	}
	if s.op.Check(s.part.Err()) && s.full() && !s.releases(s.oldest) {
		limit := fmt.Sprintf("%d bytes, over its BufferBytes of %d", s.bytes, s.MaxBytes)
		if s.MaxRecords > 0 && s.records > s.MaxRecords {
			limit = fmt.Sprintf("%d keys, over its BufferRecords of %d", s.records, s.MaxRecords)
		}
		s.stop(errors.New("the buffer is full: it holds " + limit + "; raise the limit, or hold results for less time"))
	}
}

func (s *suppressor) emit(key []byte) {
	// A copy, since the headers are in use until the output is sent.
	entry := bytes.Clone(s.buffer.Entry(s.part, key))
	if entry == nil {
		return // The read failed, which the caller reports.
	}
	h, _ := layout.ReadHeld(entry)
	s.count(key, entry, -1)
	s.buffer.Replace(s.part, key, entry, nil)
	s.noteChange(key)
	if h.New == nil && s.Windows != nil {
		return
	}
	headers := s.op.Headers
	s.op.Headers = h.Headers
	s.op.Released(key, h.New, h.Time, func() { s.next(key, h) })
	s.op.Headers = headers
}

// stop fails the task whatever the error policy: skipping a record would not mend the buffer.
func (s *suppressor) stop(err error) {
	s.op.Fail(&task.RecordError{Position: s.op.Position(), Operator: s.op.Name, Stage: task.Processing, Err: err})
}

// Flush implements task.Cache. It logs each changed key once.
func (s *suppressor) Flush() bool {
	for _, key := range s.order {
		s.key = append(s.key[:0], key...)
		entry := s.buffer.Entry(s.part, s.key)
		if size := len(key) + len(entry); size > s.op.MaxRecordBytes {
			s.stop(fmt.Errorf("an entry of %d bytes, which holds up to three values, is over the changelog's limit of %d: raise max.request.size and the topic's max.message.bytes",
				size, s.op.MaxRecordBytes))
		}
		s.buffer.Log(s.part, s.key, entry)
	}
	s.op.Check(s.part.Err())
	clear(s.changed)
	clear(s.order)
	s.op.Charge(-s.changedBytes)
	s.order, s.changedBytes = s.order[:0], 0
	return false
}

// Shrink implements task.Cache. Flush has left nothing charged.
func (s *suppressor) Shrink() {}

// SuppressGetter reads a suppressed table: a key that is held back shows its value from before,
// whose time is not known.
func SuppressGetter(op *task.Op, rows *store.Store, parent RefGetter) RefGetter {
	buffer := rows.Format.(*layout.SuppressBuffer)
	return func(k Ref, asOf int64, into Ref) (int64, bool) {
		key, ok := rows.Keys.Bytes(k)
		if !ok || key == nil {
			return 0, false
		}
		entry := buffer.Entry(rows.Part, key)
		if op.Check(rows.Part.Err()) && entry == nil {
			return parent(k, asOf, into)
		}
		h, _ := layout.ReadHeld(entry)
		return -1, h.Prior != nil && rows.Values.Stored(h.Prior, into)
	}
}
