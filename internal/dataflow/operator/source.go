package operator

import (
	"fmt"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// EventTime picks a record's time from its contents.
type EventTime func(k, v Ref) (time.Time, error)

// RecordTime picks it from the whole record, whose own timestamp is in m.
type RecordTime func(k, v Ref, m task.Meta, headers []serde.Header, at record.Position) (time.Time, error)

// SourceByRecord is [Source] for a RecordTime, which is shown nulls too.
func SourceByRecord(op *task.Op, topic string, key, value codec.Serde, recordTime RecordTime, next RefSink) task.Source {
	s := Source(op, topic, key, value, nil, next).(*source)
	s.eventTime = func(k, v Ref) (time.Time, error) {
		m := s.meta
		m.Time = s.whole.Time
		return recordTime(k, v, m, s.whole.Headers, op.SourcePosition())
	}
	s.whole = new(record.Record)
	return s
}

// Source decodes one partition of a topic. Without eventTime, the time is the record's own. A null
// that eventTime cannot be shown takes its partition's time: its own may be on another scale.
func Source(op *task.Op, topic string, key, value codec.Serde, eventTime EventTime, next RefSink) task.Source {
	return &source{
		op: op, eventTime: eventTime, next: next, key: key.Type.New(), value: value.Type.New(),
		keys: task.NewRecordCoder(op, key, topic, true).ForSource(), values: task.NewRecordCoder(op, value, topic, false).ForSource(),
	}
}

type source struct {
	op           *task.Op
	keys, values *task.RefCoder
	eventTime    EventTime
	next         RefSink

	key, value Ref
	meta       task.Meta
	// whole, if eventTime needs it, has the timestamp and headers of the record that is being loaded.
	whole *record.Record
}

func (s *source) Load(r *record.Record, latest int64) (int64, bool) {
	nullKey, ok := s.keys.Read(r.Key, s.key)
	if !ok {
		return 0, false
	}
	nullValue, ok := s.values.Read(r.Value, s.value)
	if !ok {
		return 0, false
	}
	s.meta = task.Meta{NullKey: nullKey, NullValue: nullValue}
	if s.eventTime == nil {
		if r.Time < 0 {
			s.op.Reject(task.Decoding, fmt.Errorf("the timestamp %d is negative: give the source an EventTime function", r.Time))
		}
		return r.Time, r.Time >= 0
	}
	if s.whole != nil {
		s.whole.Time, s.whole.Headers = r.Time, r.Headers
	} else if hidden(s.values.Type, s.meta) {
		return latest, true
	}
	var at time.Time
	if !s.op.Try(func() (err error) { at, err = s.eventTime(s.key, s.value); return err }) {
		return 0, false
	}
	if at.UnixMilli() < 0 {
		s.op.Drop(task.NegativeTime)
		return 0, false
	}
	return at.UnixMilli(), true
}

func (s *source) Emit(time int64) {
	s.meta.Time = time
	s.next(s.key, s.value, s.meta)
}

func (s *source) Forget() {
	if s.whole != nil {
		s.whole.Headers = nil
	}
	s.keys.Clear(s.key)
	s.values.Clear(s.value)
}
