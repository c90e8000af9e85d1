package engine

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

// A step's length in records adapts, so that it takes about stepTime: long enough to make its
// overhead small, and short enough that tasks take turns and output leaves soon.
const (
	stepTime                       = 2 * time.Millisecond
	firstStepSize, largestStepSize = 16, 8192
)

// runner is an active task with the means to run it on the pool.
type runner struct {
	s  *session
	id assign.TaskID
	prepared
	inputs []record.TopicPartition
	alarm  *time.Timer

	inboxMu sync.Mutex
	inbox   []arrival

	// mu is held by whoever uses the task, and guards the fields below it.
	mu       sync.Mutex
	task     *task.Task // made by the first step, so that processors start on a worker
	taken    []arrival
	stepSize int
	wakeAt   int64

	// busySince is when the task's own code began to run, in Unix nanoseconds, or 0.
	busySince atomic.Int64
	snapshot  atomic.Pointer[task.Status]
	wanted    atomic.Bool // someone is waiting for a newer snapshot

	// slot belongs to the pool.
	slot slot
	// These belong to the committer: what the last commit stored, and had counted.
	committed map[record.TopicPartition]record.Commit
	counted   Totals
}

type arrival struct {
	input int
	fetch.Delivery
}

func newRunner(s *session, from *replica) *runner {
	r := &runner{
		s: s, id: from.id, prepared: from.prepared, inputs: from.plan.TaskPartitions(from.id.Sub, from.id.Partition),
		committed: from.start.commits, stepSize: firstStepSize,
	}
	r.snapshot.Store(&task.Status{StreamTime: -1})
	r.alarm = time.AfterFunc(math.MaxInt64, func() { s.pool.ring(r) })
	for _, spec := range s.Graph.Subs[r.id.Sub].Stores {
		r.stores[spec.Name].SetLogged(logged(spec))
	}
	return r
}

func (r *runner) subscribe() {
	for i, tp := range r.inputs {
		r.s.consumer.Add(fetch.Subscription{TopicPartition: tp, Offset: r.start.commits[tp].Offset, Deliver: func(d fetch.Delivery) {
			if d.Err != nil {
				r.s.fail(ifPassing(d.Err))
				return
			}
			r.inboxMu.Lock()
			r.inbox = append(r.inbox, arrival{i, d})
			r.inboxMu.Unlock()
			r.s.pool.wake(r)
		}})
	}
}

// use runs f with the task to itself, under the eye of the watchdog. A failure ends the session.
func (r *runner) use(f func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.busySince.Store(time.Now().UnixNano())
	defer r.busySince.Store(0)
	err := func() (err error) {
		defer codec.Recover(&err)
		return f()
	}()
	if p, ok := err.(*codec.Panic); ok { //nolint:errorlint // Only a bare one is Freshet's own.
		err = fmt.Errorf("task %s: %w\n%s", r.id, p, p.Stack)
	}
	if err != nil {
		r.s.fail(err)
	}
}

// outcome is what the pool needs to know after a step.
type outcome struct {
	// worked is set if it took a record, or got something to commit.
	more, worked, changed, caughtUp, wantsCommit bool
	pendingBytes                                 int64
}

// step processes a batch of records.
func (r *runner) step(cacheBytes int64) (o outcome) {
	r.use(func() error {
		began := time.Now()
		if r.task == nil {
			if err := r.open(began); err != nil {
				return err
			}
		}
		t, changed := r.task, r.task.Changed()
		t.SetCacheLimit(cacheBytes)
		r.takeArrivals()
		r.s.progress.beforeStep(r)
		n, err := t.Step(began.UnixMilli(), r.stepSize)
		if err != nil {
			return err
		}
		if r.s.progress.afterStep(r); r.s.bounds != nil {
			t.ShareBound(r.s.member.Identity().Generation)
		}
		o = outcome{n >= r.stepSize, n > 0 || (t.Changed() && !changed), t.Changed(), t.CaughtUp(), t.WantsCommit(), t.PendingBytes()}
		if took := time.Since(began); took > 4*stepTime {
			r.stepSize = max(1, r.stepSize/2)
		} else if took < stepTime && o.more {
			r.stepSize = min(2*r.stepSize, largestStepSize)
		}
		// An alarm that rang a moment early by the wall clock must be set again.
		if at := t.WakeAt(); at != r.wakeAt || (at != math.MaxInt64 && !o.more) {
			r.wakeAt = at
			r.alarm.Reset(time.Duration(min(at-time.Now().UnixMilli(), math.MaxInt32)) * time.Millisecond)
		}
		if r.wanted.Swap(false) {
			r.snapshot.Store(new(t.Status()))
		}
		return nil
	})
	return o
}

func (r *runner) open(now time.Time) (err error) {
	s := r.s
	env := task.Env{
		Settings: s.settings.Settings, Context: s.ctx, Logger: s.log.With("task", r.id.String()), Partition: r.id.Partition,
		Stores: r.stores, Globals: s.globals, Interrupt: &s.pool.interrupt, Rejected: s.rejected,
		OnSkip: s.skipped,
		Wake:   func() { s.pool.wake(r) },
		Send: func(records []record.Outgoing) error {
			defer r.waitOnCluster()()
			return s.outlet.send(records)
		},
		Partitions: func(topic string) (int32, error) {
			if n := r.plan.Partitions[topic]; n > 0 && s.IsInternal(topic) {
				return n, nil
			}
			defer r.waitOnCluster()()
			n, err := s.producer.Partitions(s.ctx, topic)
			return n, unlessLasting(err)
		},
	}
	if r.task, err = r.plan.NewTask(s.Graph.Subs[r.id.Sub], env, r.start.commits, now.UnixMilli()); err != nil {
		return err
	}
	if r.start.reset {
		r.task.Touch()
	}
	if r.era > 0 {
		*r.task.Clock(eraClock) = r.era
	}
	return errors.Join(r.checkTaskCount(), r.limitInput())
}

// waitOnCluster stops the watchdog's clock until the result is called.
func (r *runner) waitOnCluster() func() {
	r.busySince.Store(0)
	return r.resumeClock
}

func (r *runner) resumeClock() { r.busySince.Store(time.Now().UnixNano()) }

func (r *runner) takeArrivals() {
	r.inboxMu.Lock()
	r.inbox, r.taken = r.taken[:0], r.inbox
	r.inboxMu.Unlock()
	for _, a := range r.taken {
		r.task.Inputs()[a.input].Offer(a.Chunk, a.Next, a.End)
	}
	clear(r.taken)
}

// status returns a snapshot of the task. It does not wait for a step, so it may be one call old.
func (r *runner) status() task.Status {
	if r.mu.TryLock() {
		if r.task != nil {
			r.takeArrivals()
			r.snapshot.Store(new(r.task.Status()))
		}
		r.mu.Unlock()
	} else {
		r.wanted.Store(true)
	}
	return *r.snapshot.Load()
}

// close drops whatever the task has not committed. The pool must no longer run it.
func (r *runner) close() {
	r.alarm.Stop()
	for _, tp := range r.inputs {
		r.s.consumer.Remove(tp)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.s.progress.remove(r)
	if r.task != nil {
		r.task.Close()
		r.task = nil
	}
	for _, part := range r.stores {
		part.Rollback()
	}
}
