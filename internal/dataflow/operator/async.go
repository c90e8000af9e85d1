package operator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

const (
	// asyncReorder times the concurrency is how many records may be held, most of them finished
	// and waiting for a slower one ahead.
	asyncReorder = 8
	// asyncCloseWait is how long a closing task waits for calls that it has cancelled.
	asyncCloseWait = 10 * time.Second
)

// AsyncPlace is where an asynchronous operator stands in its task.
type AsyncPlace struct {
	// These bound the unfinished records, in all and for one key.
	Concurrency, PerKey int
	// Downstream is set at the number of each node that it feeds.
	Downstream []bool
}

// MapAsync replaces each value by a call on another goroutine. One key's calls are made one after
// another, and all results are forwarded in the order of the input. In a task that cannot be
// woken, which is the test driver's, each call is made at once and retries do not wait.
func MapAsync[K, V, R any](op *task.Op, keys *task.RefCoder, place AsyncPlace, policy CallPolicy, f func(context.Context, K, V) (R, error), next task.Sink[K, R]) task.Sink[K, V] {
	if op.Wake == nil {
		return MapValues(op, func(k K, v V) (R, error) { return callWith(op.Context, policy, false, f, k, v) }, next)
	}
	a := &asyncMap[K, V, R]{
		op: op, keys: keys, place: place, policy: policy, f: f, next: next, in: NullsOf[V](), out: NullsOf[R](),
		lanes: map[string]*asyncLane[K, V, R]{}, progress: make(chan struct{}, 1),
	}
	a.ctx, a.cancel = context.WithCancel(op.Context)
	op.AddAsync(op.Node, a)
	op.OnClose(a.close)
	op.Holding = a.holding
	return a.add
}

type asyncMap[K, V, R any] struct {
	op     *task.Op
	keys   *task.RefCoder
	place  AsyncPlace
	policy CallPolicy
	f      func(context.Context, K, V) (R, error)
	next   task.Sink[K, R]
	in     Nulls[V]
	out    Nulls[R]
	// held has the records not yet forwarded, oldest first. It belongs to the task's goroutine.
	held []*asyncCall[K, V, R]
	// reached is the stream time of the last record forwarded, and forwarding is set meanwhile.
	reached    int64
	forwarding int

	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
	progress chan struct{} // a call has finished
	woken    atomic.Bool   // since the last Collect

	mu         sync.Mutex
	lanes      map[string]*asyncLane[K, V, R]
	unfinished int
	fullLanes  int
}

type asyncCall[K, V, R any] struct {
	key    K
	value  V
	meta   task.Meta
	origin task.Bookmark
	taken  int64               // the stream time when it came
	behind *asyncCall[K, V, R] // the next in its lane; guarded by mu

	result R
	err    error
	done   atomic.Bool // hands result and err to the task
}

// asyncLane is one key's unfinished calls, which one goroutine makes in turn.
type asyncLane[K, V, R any] struct {
	key    string
	last   *asyncCall[K, V, R]
	length int
}

func (a *asyncMap[K, V, R]) add(k K, v V, m task.Meta) {
	// The task stops taking input when this is full, so only a record that fans out waits here.
	for a.Full() && a.op.Err() == nil {
		a.await()
	}
	if a.op.Err() != nil {
		return
	}
	c := &asyncCall[K, V, R]{key: k, value: v, meta: m, taken: a.op.StreamTimeAt(a.op.Node)}
	var key []byte
	if !m.NullKey {
		var ok bool
		if key, ok = a.keys.Bytes(&c.key); !ok {
			return
		}
	}
	a.op.Mark(&c.origin)
	a.op.Touch()
	if a.Reached() == math.MaxInt64 {
		a.reached = c.taken
	}
	if a.held = append(a.held, c); a.in.Hidden(m) {
		c.done.Store(true)
		a.wake()
	} else {
		a.start(c, key)
	}
}

// start queues a call behind its key's others. A null key has no others.
func (a *asyncMap[K, V, R]) start(c *asyncCall[K, V, R], key []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unfinished++
	if key == nil {
		a.running.Go(func() { a.serve(nil, c) })
		return
	}
	lane := a.lanes[string(key)]
	if lane == nil {
		lane = &asyncLane[K, V, R]{key: string(key)}
		a.lanes[lane.key] = lane
		a.running.Go(func() { a.serve(lane, c) })
	} else {
		lane.last.behind = c
	}
	lane.last = c
	if lane.length++; lane.length == a.place.PerKey {
		a.fullLanes++
	}
}

func (a *asyncMap[K, V, R]) serve(lane *asyncLane[K, V, R], c *asyncCall[K, V, R]) {
	// runtime.Goexit in a callback, as from a test's FailNow, must not leave the lane stuck.
	defer func() {
		for c != nil {
			c.err = errors.New("the callback ended its goroutine")
			c = a.finish(lane, c)
		}
	}()
	for c != nil {
		c.result, c.err = callWith(a.ctx, a.policy, true, a.f, c.key, c.value)
		c = a.finish(lane, c)
	}
}

// finish hands a call to the task, and returns the next of its lane.
func (a *asyncMap[K, V, R]) finish(lane *asyncLane[K, V, R], c *asyncCall[K, V, R]) *asyncCall[K, V, R] {
	a.mu.Lock()
	behind := c.behind
	a.unfinished--
	if lane != nil {
		if lane.length == a.place.PerKey {
			a.fullLanes--
		}
		if lane.length--; lane.length == 0 {
			delete(a.lanes, lane.key)
		}
	}
	c.done.Store(true)
	a.mu.Unlock()
	await.Signal(a.progress)
	a.wake()
	return behind
}

func (a *asyncMap[K, V, R]) wake() {
	if !a.woken.Swap(true) {
		a.op.Wake()
	}
}

// Collect implements task.Async.
func (a *asyncMap[K, V, R]) Collect() {
	a.woken.Store(false)
	a.forward()
}

// forward passes on the finished records at the front, and reports whether there were any.
func (a *asyncMap[K, V, R]) forward() (some bool) {
	for len(a.held) > 0 && a.held[0].done.Load() && a.op.Err() == nil {
		c := a.held[0]
		a.held[0], a.held, some = nil, a.held[1:], true
		a.reached = c.taken
		a.forwarding++
		a.op.ExpireBehind(a)
		a.op.Within(c.origin, func() {
			if c.err != nil {
				a.op.Reject(task.Processing, c.err)
				return
			}
			c.meta.NullValue = a.in.Hidden(c.meta) || a.out.Is(c.result)
			a.next(c.key, c.result, c.meta)
		})
		a.forwarding--
	}
	return some
}

// await forwards something, or else waits for a call to finish.
func (a *asyncMap[K, V, R]) await() {
	if a.forward() {
		return
	}
	select {
	case <-a.progress:
	case <-a.ctx.Done():
		a.op.Fail(context.Cause(a.ctx))
	}
}

// Flush implements task.Async.
func (a *asyncMap[K, V, R]) Flush() bool {
	busy := a.Busy()
	for a.Busy() && a.op.Err() == nil {
		a.await()
	}
	return busy
}

// Full implements task.Async.
func (a *asyncMap[K, V, R]) Full() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.unfinished >= a.place.Concurrency || a.fullLanes > 0 || len(a.held) >= asyncReorder*a.place.Concurrency
}

// Busy implements task.Async.
func (a *asyncMap[K, V, R]) Busy() bool { return len(a.held) > 0 }

// Feeds implements task.Async.
func (a *asyncMap[K, V, R]) Feeds(node int) bool { return a.place.Downstream[node] }

// Reached implements task.Async.
func (a *asyncMap[K, V, R]) Reached() int64 {
	if a.Busy() || a.forwarding > 0 {
		return a.reached
	}
	return math.MaxInt64
}

func (a *asyncMap[K, V, R]) holding() string {
	if !a.Busy() {
		return ""
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return fmt.Sprintf("%d records, until %d calls return", len(a.held), a.unfinished)
}

func (a *asyncMap[K, V, R]) close() {
	a.cancel()
	a.held = nil
	select {
	case <-await.Done(&a.running):
	case <-time.After(asyncCloseWait):
		a.op.Logger.Error("a callback ignores its context, and was left running", "operator", a.op.Name, "waited", asyncCloseWait)
	}
}
