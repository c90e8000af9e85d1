package operator

import (
	"fmt"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// EventTime picks a record's time from its contents.
type EventTime[K, V any] func(K, V) (time.Time, error)

// Source decodes one partition of a topic. Without eventTime, the time is the record's own. A null
// that eventTime cannot be shown takes its partition's time: its own may be on another scale.
func Source[K, V any](op *task.Op, topic serde.Topic[K, V], eventTime EventTime[K, V], next task.Sink[K, V]) task.Source {
	return &source[K, V]{
		op: op, eventTime: eventTime, next: next, nulls: NullsOf[V](),
		keys: task.NewCoder(op, topic.Key, topic.Name, true), values: task.NewCoder(op, topic.Value, topic.Name, false),
	}
}

type source[K, V any] struct {
	op        *task.Op
	keys      *task.Coder[K]
	values    *task.Coder[V]
	nulls     Nulls[V]
	eventTime EventTime[K, V]
	next      task.Sink[K, V]

	key   K
	value V
	meta  task.Meta
}

func (s *source[K, V]) Load(r *record.Record, latest int64) (int64, bool) {
	var ok bool
	if s.key, ok = s.keys.Read(r.Key); !ok {
		return 0, false
	}
	if s.value, ok = s.values.Read(r.Value); !ok {
		return 0, false
	}
	s.meta = task.Meta{NullKey: r.Key == nil || s.keys.IsNull(s.key), NullValue: r.Value == nil || s.nulls.Is(s.value)}
	if s.eventTime == nil {
		if r.Time < 0 {
			s.op.Reject(task.Decoding, fmt.Errorf("the timestamp %d is negative: give the source an EventTime function", r.Time))
		}
		return r.Time, r.Time >= 0
	}
	if s.nulls.Hidden(s.meta) {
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

func (s *source[K, V]) Emit(time int64) {
	s.meta.Time = time
	s.next(s.key, s.value, s.meta)
}
