// Package task runs one partition of one sub-topology: it picks the next record by timestamp,
// keeps stream time, fires timers and applies the error policy.
//
// A task has no clock, network or goroutine. Records and the time are handed in, and output is
// handed to a function, so the engine and the test driver run the same code. One goroutine uses a
// task at a time.
package task

import (
	"cmp"
	"sync/atomic"

	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Meta travels through the operators with each key and value. A null reads as the zero value.
type Meta struct {
	Time               int64
	NullKey, NullValue bool
}

// Sink takes records. It returns no error: an operator reports one to its [Op].
type Sink[K, V any] func(K, V, Meta)

// Task is one instance of a sub-topology's operators.
type Task struct {
	Env
	// Headers are those of the record in hand. An operator that changes them for its children puts
	// them back afterwards, and never writes to the slice.
	Headers []serde.Header

	// BeforeSeal has, for some stores, what must be called between Seal and that of their partition.
	BeforeSeal map[string]func() layout.Floor

	inputs []*Input
	ops    []*Op
	origin origin
	out    output
	timers timers
	caches caches
	growth growth

	accesses   map[string]*Access
	storesRead int

	async     []Async
	asyncOps  []*Op // by async
	blockedBy *Op   // the one that was full when last asked
	advancers []advancer
	expirers  []expirer
	nextTime  int64 // of the record that rows are expired for, or -1
	releases  releases

	flow        flow
	eventClocks []*EventClock
	advice      *Advice // for the next step
	milestones  []milestone
	// quiet times a stretch with no record, which began at the event time quietFrom. idleTime is
	// where such stretches have led.
	quiet     stillness
	quietFrom int64
	idleTime  *int64

	now        int64
	streamTime int64
	clocks     map[string]*int64
	unstamped  bool // It resumes from a commit that Java, a tool or the first release has made.
	shared     map[string]any
	closers    []func()

	changed   bool // since the last Seal
	commitNow bool
	err       error
}

// New returns a task with no operators or inputs, at wall-clock time now.
func New(env Env, now int64) *Task {
	if env.Interrupt == nil {
		env.Interrupt = new(atomic.Bool)
	}
	env.Ticks, env.Metrics = cmp.Or(env.Ticks, new(atomic.Int64)), cmp.Or(env.Metrics, new(meter.Custom))
	t := &Task{Env: env, now: now, streamTime: -1, nextTime: -1, clocks: map[string]*int64{}, shared: map[string]any{}, accesses: map[string]*Access{}}
	t.flow.byID, t.flow.stores = map[int]*node{}, map[string]*storeWatermark{}
	t.BeforeSeal, t.idleTime = map[string]func() layout.Floor{}, t.Clock(idleEntry)
	t.timers.stream, t.timers.wall = noTimers(), noTimers()
	t.timers.worked = map[int64]bool{}
	t.timers.release = t.NewRelease(func() {}) // followTime fires them once nothing is paused.
	t.releases.batch, t.releases.allowance = ReleaseBatch, ReleaseBatch
	t.caches.limit, t.caches.forecast = env.CacheBytes, firstForecast
	if t.growth.from = unlimited; env.WriteLimit > 0 {
		t.watchStores()
	}
	return t
}

// Seal returns what to commit for each input, or nil if nothing happened since the last call.
// Flush comes first.
func (t *Task) Seal() map[record.TopicPartition]record.Commit {
	if !t.Changed() {
		return nil
	}
	t.changed, t.commitNow, t.releases.sealed = false, false, t.Releasing()
	for period := range t.timers.worked {
		t.timers.worked[period] = true
	}
	for _, in := range t.inputs {
		in.reported = in.reached()
		in.noteSeal()
	}
	return t.Commits()
}

// Close releases the operators and the queued input. It sends nothing.
func (t *Task) Close() {
	t.Fail(errClosed)
	for _, f := range t.closers {
		f()
	}
	t.closers = nil
	for _, in := range t.inputs {
		in.discard()
	}
}

// OnClose has Close call f.
func (t *Task) OnClose(f func()) { t.closers = append(t.closers, f) }

// Err returns the error that stopped the task.
func (t *Task) Err() error { return t.err }

// Now is the wall clock, as of the start of this step.
func (t *Task) Now() int64 { return t.now }

// StreamTime is the highest timestamp processed, or -1.
func (t *Task) StreamTime() int64 { return t.streamTime }

// Touch makes the next commit include this task, though it consumed nothing.
func (t *Task) Touch() { t.changed = true }

// Changed reports whether there is anything to commit.
func (t *Task) Changed() bool {
	return t.changed || t.releases.sealed != t.Releasing() || t.PendingBytes() > 0
}

// RequestCommit asks for a commit soon.
func (t *Task) RequestCommit() { t.changed, t.commitNow = true, true }

// WantsCommit reports whether an operator asked for a commit.
func (t *Task) WantsCommit() bool { return t.commitNow }

// PendingBytes is the memory that only a commit frees.
func (t *Task) PendingBytes() int64 { return t.caches.pinned + t.storeBytes() }

func (t *Task) storeBytes() (n int64) {
	for _, p := range t.Stores {
		n += p.PendingBytes()
	}
	return n
}

// Clock returns a number that is committed with the offsets, and so survives a restart. It starts
// at -1, which takes no room. The copies in the task's partitions are merged by maximum.
func (t *Task) Clock(name string) *int64 {
	c, ok := t.clocks[name]
	if !ok {
		c = new(int64(-1))
		t.clocks[name] = c
	}
	return c
}

// Shared returns the task's one value of that name, made on first use.
func Shared[T any](t *Task, name string, create func() T) T {
	v, ok := t.shared[name]
	if !ok {
		v = create()
		t.shared[name] = v
	}
	return v.(T)
}
