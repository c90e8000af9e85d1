// Package active runs a task that this instance owns. It feeds the task what is fetched, takes its
// turns on the pool, keeps its output for its commit, and watches over its callbacks.
package active

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/progress"
	"github.com/freshet-go/freshet/internal/runtime/sched"
	"github.com/freshet-go/freshet/internal/runtime/standby"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// Env is what a session's active tasks share.
type Env struct {
	Settings task.Settings
	// Context ends with the session, and Fail ends that with a cause.
	Context context.Context
	Fail    func(error)
	Logger  *slog.Logger
	Graph   *graph.Graph
	// Internal has the names of the app's own topics.
	Internal map[string]bool
	Globals  task.Globals
	Consumer Consumer
	Pool     *sched.Pool[*Sealed]
	Poller   *progress.Poller
	Bounds   *progress.Bounds
	Search   *commit.Search
	// Buffers keeps output until its commit. If it is nil, output goes to Send at once.
	Buffers      *commit.Buffers
	Send         func(context.Context, []record.Outgoing) error
	Partitions   func(ctx context.Context, topic string) (int32, error)
	Destinations Destinations
	// OutageTimeout is how long a task may wait for a partition that it writes.
	OutageTimeout time.Duration
	// MaxStep is how long a user's code may run without a break.
	MaxStep time.Duration
	// WriteLimit bounds the bytes that one record or timer may write to stores.
	WriteLimit int64
	// Metrics holds those that processors define.
	Metrics *meter.Custom
	// OnSkip hears of each record that the error policy skips or dead-letters.
	OnSkip func(*task.RecordError)
	// BesideFirstRelease reports whether a task may move to an instance of the first release.
	BesideFirstRelease func() bool
}

// Consumer is what tasks need of a [fetch.Consumer].
type Consumer interface {
	Add(fetch.Subscription)
	Remove(record.TopicPartition)
}

// Task is an active task. It fails by calling Env.Fail.
type Task struct {
	env      *Env
	restored standby.Restored
	inputs   []record.TopicPartition
	slot     *sched.Slot[*Sealed]
	alarm    *time.Timer
	watchdog *watchdog

	inboxMu sync.Mutex
	inbox   []arrival

	// inUse is filled by whoever uses the task, and guards the fields below it. Users' code runs
	// meanwhile, so it is no mutex: a wait for one would stop the simulation's clock.
	inUse          chan struct{}
	task           *task.Task // made by the first step, so that processors start on a worker
	failed, closed bool
	taken          []arrival
	epochs         []epochs // by input
	stepSize       int
	alarmAt        int64
	published      time.Time
	// output is for the next batch, and sealedOutput was in the last.
	output, sealedOutput *commit.Buffer
	// As of the last batch.
	committed commit.Offsets
	counted   status.Totals
	// A seal has waited for asynchronous calls since drainBegan. The next should not before drainAfter.
	drainBegan, drainAfter time.Time
	draining               bool

	calling  atomic.Bool // asynchronous calls are in flight
	blocked  atomic.Bool // they keep the task from its input
	ticks    atomic.Int64
	snapshot atomic.Pointer[task.Status]
	applied  atomic.Pointer[commit.Offsets]
}

type arrival struct {
	input int
	fetch.Delivery
}

// Start takes over a replica's stores, and runs the task on the pool.
func Start(env *Env, from standby.Restored) *Task {
	id := from.ID
	t := &Task{env: env, restored: from, inputs: from.Plan.TaskPartitions(id.Sub, id.Partition), committed: from.Start.Commits, stepSize: firstStepSize}
	t.inUse = make(chan struct{}, 1)
	for _, tp := range t.inputs {
		t.epochs = append(t.epochs, epochs{{from.Start.Commits[tp].Offset, from.Start.Commits[tp].Epoch}})
	}
	t.snapshot.Store(&task.Status{StreamTime: -1})
	t.SetApplied(from.Start.Commits)
	t.watchdog = newWatchdog(env.MaxStep, func(closing bool) { env.Fail(t.Stuck(closing)) })
	for _, s := range from.Stores {
		s.Part.SetLogged(s.Spec.Logged())
	}
	t.slot = env.Pool.Add(t, len(from.Stores) > 0)
	t.alarm = time.AfterFunc(math.MaxInt64, t.slot.Ring)
	env.Poller.Add(id, t, from.Start.Commits)
	for i, tp := range t.inputs {
		at := from.Start.Commits[tp]
		env.Consumer.Add(fetch.Subscription{
			TopicPartition: tp, TopicID: from.Start.Origin.TopicIDs[tp.Topic], Offset: at.Offset, Epoch: at.Epoch,
			Pauses: true, Deliver: func(d fetch.Delivery) { t.deliver(i, d) },
		})
	}
	t.slot.Wake()
	return t
}

// ID names the task.
func (t *Task) ID() assign.TaskID { return t.restored.ID }

// Ring implements progress.Runner.
func (t *Task) Ring() { t.slot.Ring() }

// Retire makes the task's next batch its last.
func (t *Task) Retire() { t.slot.Retire() }

func (t *Task) deliver(input int, d fetch.Delivery) {
	if d.Err != nil {
		t.env.Fail(failure.IfRetriable(d.Err))
		return
	}
	t.inboxMu.Lock()
	t.inbox = append(t.inbox, arrival{input, d})
	t.inboxMu.Unlock()
	t.slot.Wake()
}

func (t *Task) takeArrivals() {
	t.inboxMu.Lock()
	t.inbox, t.taken = t.taken[:0], t.inbox
	t.inboxMu.Unlock()
	for _, a := range t.taken {
		t.task.Inputs()[a.input].Offer(a.Chunk, a.Next, a.End)
		t.epochs[a.input].add(a.Next, a.Epoch)
	}
	clear(t.taken)
}

// use runs f with the task to itself, under the watchdog, unless the task has failed.
func (t *Task) use(f func() error) {
	t.inUse <- struct{}{}
	defer func() { <-t.inUse }()
	if t.failed {
		return
	}
	t.watchdog.start()
	defer t.watchdog.stop()
	if t.task != nil {
		t.task.TickWait()
	}
	err := func() (err error) {
		defer codec.Recover(&err)
		return f()
	}()
	t.blocked.Store(t.task != nil && t.task.Blocked())
	if p, ok := err.(*codec.Panic); ok { //nolint:errorlint // Only a bare one is Freshet's own.
		err = fmt.Errorf("task %s: %w\n%s", t.ID(), p, p.Stack)
	}
	if t.failed = err != nil; t.failed {
		t.env.Fail(err)
	}
}

// Close drops whatever the task has not committed. Neither the pool nor a commit may use it any
// more. It may be repeated.
func (t *Task) Close() {
	t.inUse <- struct{}{}
	defer func() { <-t.inUse }()
	if t.closed {
		return
	}
	t.closed = true
	t.alarm.Stop()
	for _, tp := range t.inputs {
		t.env.Consumer.Remove(tp)
	}
	t.env.Poller.Remove(t.ID())
	if t.task != nil {
		t.watchdog.closing.Store(true)
		t.watchdog.start()
		t.task.Close()
		t.watchdog.stop()
		t.task = nil
	}
	t.output.Release()
	t.sealedOutput.Release()
	for _, s := range t.restored.Stores {
		s.Part.Rollback()
	}
}
