package streams

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Processor handles one task's records, one at a time.
type Processor[K, V any] func(Record[K, V]) error

// Process runs your own code on a stream. start is called for each task, once its stores are
// restored, and again whenever the task goes back to its last commit. It returns that task's
// processor. It takes [UseStore] and [KeyUnchanged].
//
// The processor and its timers call forward to pass a record on. A zero Time or nil Headers
// there stand for those of the record in hand.
//
// Process never repartitions. With a store, after a change of key, it needs [Stream.Repartition]
// first, or [StateByPartition].
func Process[K, V, K2, V2 any](s Stream[K, V], name string, start func(t *Task, forward func(Record[K2, V2])) (Processor[K, V], error), opts ...Option) Stream[K2, V2] {
	c := s.at.b.call("Process", opts)
	c.need(start != nil)
	at := add(c, name, func(op *task.Op, out graph.Outputs) task.Sink[K, V] {
		t := &Task{op: op, node: out.Node, time: max(0, op.StreamTime())}
		p, err := startProcessor(t, start, forwarder(t, graph.Next[K2, V2](out)))
		if err != nil {
			op.Fail(fmt.Errorf("starting %s for partition %d: %w", op.Name, op.Partition, err))
		}
		nulls := operator.NullsOf[V]()
		return func(k K, v V, m task.Meta) {
			if t.time = m.Time; !nulls.Drops(op, m) {
				r := Record[K, V]{k, v, time.UnixMilli(m.Time), slices.Clone(op.Headers), m.NullKey, m.NullValue}
				op.Try(func() error { return p(r) })
			}
		}
	}, s.at)
	at.node.Processor = true
	for _, attach := range all[func(*call, port)](c, "UseStore") {
		attach(c, at)
	}
	keepState(c, at, s.rekeyed)
	result := Stream[K2, V2]{at: sifting(at), value: inherit[V2](s.value), rekeyed: true}
	if flag(c, "KeyUnchanged") {
		if reflect.TypeFor[K]() != reflect.TypeFor[K2]() {
			c.fail("KeyUnchanged needs the same key type in and out")
		}
		result.key, result.rekeyed = inherit[K2](s.key), s.rekeyed
	}
	return result
}

// KeyUnchanged promises that a processor forwards only keys that belong to its task, so that
// nothing after it needs to repartition.
func KeyUnchanged() Option { return Option{"KeyUnchanged", true} }

func startProcessor[K, V, K2, V2 any](t *Task, start func(*Task, func(Record[K2, V2])) (Processor[K, V], error), forward func(Record[K2, V2])) (p Processor[K, V], err error) {
	defer codec.Recover(&err)
	if p, err = start(t, forward); p == nil && err == nil {
		err = errors.New("no processor was returned")
	}
	return p, err
}

func forwarder[K, V any](t *Task, next task.Sink[K, V]) func(Record[K, V]) {
	keys, values := operator.NullsOf[K](), operator.NullsOf[V]()
	return func(r Record[K, V]) {
		m := task.Meta{
			Time:      t.time,
			NullKey:   keys.Is(r.Key) || (r.NullKey && codec.IsZero(r.Key)),
			NullValue: values.Is(r.Value) || (r.NullValue && codec.IsZero(r.Value)),
		}
		if !r.Time.IsZero() {
			m.Time = r.Time.UnixMilli()
		}
		if m.Time < 0 {
			t.op.Drop(task.NegativeTime)
			return
		}
		if m.Time != t.time && !t.op.AdmitTime(m.Time) {
			return
		}
		before := t.op.Headers
		if r.Headers != nil {
			t.op.Headers = slices.Clone(r.Headers)
		}
		next(r.Key, r.Value, m)
		t.op.Headers = before
	}
}

// Task is a processor's view of the task that runs it. Use it only within the start function, the
// processor and its timers.
type Task struct {
	op   *task.Op
	node *graph.Node
	time int64 // of the record or timer in hand
}

// Context ends when the task's work is abandoned: on a failure, or if a stop takes too long.
func (t *Task) Context() context.Context { return t.op.Context }

// Logger returns the app's logger.
func (t *Task) Logger() *slog.Logger { return t.op.Logger }

// Partition is the number of the input partitions that the task reads.
func (t *Task) Partition() int32 { return t.op.Partition }

// Position tells where the input record in hand came from.
func (t *Task) Position() Position { return positionOf(t.op.Position()) }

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
