package streams

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// Processor handles one task's records, one at a time.
type Processor[K, V any] func(Record[K, V]) error

// Process runs your own code on a stream. start is called for each task, once its stores are
// restored, and again whenever the task goes back to its last commit. It returns that task's
// processor. It takes [UseStore], [UseTimers] and [KeyUnchanged].
//
// The processor and its timers call forward to pass a record on. A zero Time or nil Headers
// there stand for those of the record in hand.
//
// Process never repartitions. With a store or timers, after a change of key, it needs [Stream.Repartition]
// first, or [StateByPartition].
func Process[K, V, K2, V2 any](s Stream[K, V], name string, start func(t *Task, forward func(Record[K2, V2])) (Processor[K, V], error), opts ...Option) Stream[K2, V2] {
	c := s.plain.call("Process", opts, start != nil)
	return Stream[K2, V2]{plain: s.plain.process(c, name, operator.TypesOf[K2, V2](), func(t *Task, out graph.Outputs) any {
		var p Processor[K, V]
		t.start(func() (started bool, err error) {
			p, err = start(t, forwarder(t, graph.Next[K2, V2](out)))
			return p != nil, err
		})
		nulls := operator.NullsOf[V]()
		return task.Sink[K, V](func(k K, v V, m task.Meta) {
			if t.time = m.Time; !nulls.Drops(t.op, m) {
				r := Record[K, V]{k, v, time.UnixMilli(m.Time), slices.Clone(t.op.Headers), m.NullKey, m.NullValue}
				t.op.Try(func() error { return p(r) })
			}
		})
	})}
}

func (s *stream) process(c *call, name string, types *operator.Types, create func(*Task, graph.Outputs) any) *stream {
	timers := s.timersOf(c, name)
	at := addTyped(c, name, s.types.Records, func(op *task.Op, out graph.Outputs) any {
		t := &Task{op: op, node: out.Node, time: max(0, op.StreamTime())}
		return timers.start(t, s.types.Records, func() any { return create(t, out) })
	}, s.at)
	at.node.Processor = true
	for _, h := range all[*handle](c, "UseStore") {
		h.attach(c, at)
	}
	timers.attach(at)
	keepState(c, at, s.rekeyed)
	result := s.withKeys(at, types).sifting()
	if flag(c, "KeyUnchanged") {
		if !types.Key.Is(s.types.Key) {
			c.fail("KeyUnchanged needs the same key type in and out")
		}
		result.key, result.rekeyed = inherit(types.Key, s.key), s.rekeyed
	}
	return result
}

// KeyUnchanged promises that a processor forwards only keys that belong to its task, so that
// nothing after it needs to repartition.
func KeyUnchanged() Option { return Option{"KeyUnchanged", true} }

// start runs a user's start function, which f says has returned a processor or not.
func (t *Task) start(f func() (started bool, err error)) {
	err := func() (err error) {
		defer codec.Recover(&err)
		started, err := f()
		if !started && err == nil {
			err = errors.New("no processor was returned")
		}
		return err
	}()
	if err != nil {
		t.op.Fail(fmt.Errorf("starting %s for partition %d: %w", t.op.Name, t.op.Partition, err))
	}
}

//go:noinline
func forwarder[K, V any](t *Task, next task.Sink[K, V]) func(Record[K, V]) {
	keys, values := operator.NullsOf[K](), operator.NullsOf[V]()
	return func(r Record[K, V]) {
		m := task.Meta{
			Time:      t.time,
			NullKey:   keys.Is(r.Key) || (r.NullKey && codec.IsZero(r.Key)),
			NullValue: values.Is(r.Value) || (r.NullValue && codec.IsZero(r.Value)),
		}
		if before := t.op.Headers; t.admit(&m, r.Time, r.Headers) {
			next(r.Key, r.Value, m)
			t.op.Headers = before
		}
	}
}

// admit gives a forwarded record its own time and headers, if it has any. It reports false, and
// leaves the task's headers alone, if the record must not go on.
func (t *Task) admit(m *task.Meta, at time.Time, headers []serde.Header) bool {
	if t.op.Err() != nil {
		return false
	}
	if !at.IsZero() {
		m.Time = at.UnixMilli()
	}
	if m.Time < 0 {
		t.op.Drop(task.NegativeTime)
		return false
	}
	if m.Time != t.time && !t.op.AdmitTime(m.Time) {
		return false
	}
	if headers != nil {
		t.op.Headers = slices.Clone(headers)
	}
	return true
}

// Task is a processor's view of the task that runs it. Use it only within the start function, the
// processor and its timers.
type Task struct {
	op   *task.Op
	node *graph.Node
	time int64 // of the record or timer in hand
	// timers are those that UseTimers has attached.
	timers map[*timersHandle]*operator.TimerStore
}

// Context ends when the task's work is abandoned: on a failure, or if a stop takes too long.
func (t *Task) Context() context.Context { return t.op.Context }

// Logger returns the app's logger.
func (t *Task) Logger() *slog.Logger { return t.op.Logger }

// Partition is the number of the input partitions that the task reads.
func (t *Task) Partition() int32 { return t.op.Partition }

// Position tells where the input record in hand came from.
func (t *Task) Position() Position { return positionOf(t.op.SourcePosition()) }

// StreamTime is the latest event time that the task has seen, or the zero time before any.
func (t *Task) StreamTime() time.Time {
	if t.op.StreamTime() < 0 {
		return time.Time{}
	}
	return time.UnixMilli(t.op.StreamTime())
}

// WallTime is the wall clock as of the current batch of records. The test driver fakes it.
func (t *Task) WallTime() time.Time { return time.UnixMilli(t.op.Now()) }

// RequestCommit asks for a commit soon after the record in hand.
func (t *Task) RequestCommit() { t.op.RequestCommit() }

// OnClose has f called when the task is closed. By then it can neither forward nor use stores.
func (t *Task) OnClose(f func()) {
	t.op.OnClose(func() {
		if err := func() (err error) { defer codec.Recover(&err); f(); return nil }(); err != nil {
			t.op.Logger.Error("closing a processor failed", "operator", t.op.Name, "error", err)
		}
	})
}

// EveryStreamTime calls f as soon as stream time is known, and then whenever it passes a multiple
// of the interval, which is at least a millisecond. Only records move stream time, and behind a
// repartition the timer waits for the watermark too. Missed intervals become one call. The result
// stops the timer.
func (t *Task) EveryStreamTime(interval time.Duration, f func(time.Time) error) (stop func()) {
	return t.op.EveryStreamTime(t.timer(interval, f)).Stop
}

// EveryWallTime is EveryStreamTime by the wall clock. Its first call is one interval from now.
func (t *Task) EveryWallTime(interval time.Duration, f func(time.Time) error) (stop func()) {
	return t.op.EveryWallTime(t.timer(interval, f)).Stop
}

func (t *Task) timer(interval time.Duration, f func(time.Time) error) (int64, func(int64)) {
	if interval < time.Millisecond {
		t.op.Fail(fmt.Errorf("%s: a timer's interval is %s, but must be at least 1ms", t.op.Name, interval))
	}
	return max(1, interval.Milliseconds()), func(now int64) {
		t.time = now
		t.op.Try(func() error { return f(time.UnixMilli(now)) })
	}
}
