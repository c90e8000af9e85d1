package sched_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/runtime/sched"
)

// counter is a task whose records each take some time and memory. Its batch is how many it has done.
type counter struct {
	slot       *sched.Slot[batch]
	name       string
	each       time.Duration
	bytes      int64
	left, done atomic.Int64
	started    atomic.Int64
	calls      atomic.Int64 // in flight outside the task
	sealed     int64
}

type batch struct {
	name string
	done int64
	last bool
}

func (c *counter) Step(int64) sched.Outcome {
	n := 0
	for ; n < 4 && c.left.Load() > 0 && !c.slot.Interrupt.Load(); n++ {
		c.started.Add(1)
		time.Sleep(c.each)
		c.left.Add(-1)
		c.done.Add(1)
	}
	open := c.done.Load() - c.sealed
	return sched.Outcome{More: n == 4, Worked: n > 0, Changed: open > 0, CaughtUp: c.left.Load() == 0, PendingBytes: open * c.bytes}
}

func (c *counter) Seal(urgency sched.Urgency) (batch, sched.SealResult) {
	switch {
	case c.calls.Load() > 0:
		return batch{}, sched.Draining
	case c.done.Load() == c.sealed && urgency != sched.Last:
		return batch{}, sched.Unchanged
	}
	c.sealed = c.done.Load()
	return batch{c.name, c.sealed, urgency == sched.Last}, sched.Sealed
}

func (*counter) Refresh()         {}
func (*counter) InCallback() bool { return false }

// rig is a pool whose batches are committed each interval, and whenever one is due.
type rig struct {
	*sched.Pool[batch]
	stop func()

	mu        sync.Mutex
	committed map[string]batch
}

const limit, commitTime = 1000, 10 * time.Millisecond

func run(t *testing.T, workers, spares int, interval time.Duration, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, end := context.WithCancel(t.Context())
		stopped, stop := context.WithCancel(ctx)
		o := sched.Options{Workers: workers, Spares: spares, PendingBytes: func() int64 { return limit }, Stop: stopped}
		r := &rig{Pool: sched.New[batch](ctx, o), stop: stop, committed: map[string]batch{}}
		var committing sync.WaitGroup
		committing.Go(func() {
			for ticks := time.Tick(interval); ctx.Err() == nil; r.Committed() {
				select {
				case <-ticks:
				case <-r.Due():
				case <-ctx.Done():
				}
				batches := r.Seal()
				time.Sleep(commitTime)
				r.mu.Lock()
				for _, b := range batches {
					r.committed[b.name] = b
				}
				r.mu.Unlock()
			}
		})
		test(t, r)
		end()
		committing.Wait()
		<-r.Done()
	})
}

func (r *rig) add(name string, records int64, each time.Duration, bytes int64) *counter {
	c := &counter{name: name, each: each, bytes: bytes}
	c.left.Store(records)
	c.slot = r.Add(c, false)
	c.slot.Wake()
	return c
}

func (r *rig) last(name string) batch {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.committed[name]
}

func TestASlowTaskSitsCommitsOut(t *testing.T) {
	for name, workers := range map[string][2]int{"on a worker of its own": {2, 0}, "with a spare standing in": {1, 1}} {
		t.Run(name, func(t *testing.T) {
			run(t, workers[0], workers[1], 100*time.Millisecond, func(t *testing.T, r *rig) {
				r.add("slow", 2, 21*time.Second, 1)
				r.add("fast", 1e9, time.Millisecond, 1)
				time.Sleep(20 * time.Second)
				assert.Greater(t, r.last("fast").done, int64(19_700))
				assert.Zero(t, r.last("slow").done)
				// That commit may wait its 100 ms for the fast task, whose spare worker has just gone.
				time.Sleep(time.Second + 100*time.Millisecond + 5*commitTime)
				assert.EqualValues(t, 1, r.last("slow").done, "it commits as soon as it can, before its next record ends")
			})
		})
	}
}

func TestWithoutSparesTheWorkersBoundTheCallbacks(t *testing.T) {
	run(t, 1, 0, time.Second, func(t *testing.T, r *rig) {
		a, b := r.add("a", 1, 10*time.Second, 1), r.add("b", 1, 10*time.Second, 1)
		time.Sleep(9 * time.Second)
		assert.EqualValues(t, 1, a.started.Load()+b.started.Load())
		time.Sleep(13 * time.Second)
		assert.EqualValues(t, 2, r.last("a").done+r.last("b").done)
	})
}

func TestUncommittedBytesBringCommitsForward(t *testing.T) {
	run(t, 2, 0, time.Hour, func(t *testing.T, r *rig) {
		c := r.add("big", 1000, time.Microsecond, 100)
		for c.left.Load() > 0 {
			time.Sleep(time.Millisecond)
			const step = 4 * 100
			require.LessOrEqual(t, (c.done.Load()-r.last("big").done)*100, int64(2*(limit+step)), "one open batch and one in flight")
		}
		assert.Greater(t, r.last("big").done, int64(970))
	})
}

func TestATaskThatCannotSealKeepsNoOtherFromItsMemory(t *testing.T) {
	run(t, 1, 0, 100*time.Millisecond, func(t *testing.T, r *rig) {
		waiting := &counter{name: "waiting", bytes: 2 * limit}
		waiting.left.Store(1)
		waiting.calls.Store(1)
		waiting.slot = r.Add(waiting, false)
		waiting.slot.Wake()
		r.add("fast", 5000, time.Millisecond, 1)
		time.Sleep(6 * time.Second)
		assert.EqualValues(t, 5000, r.last("fast").done)
		assert.True(t, r.Uncommitted())

		waiting.calls.Store(0)
		waiting.slot.Wake()
		time.Sleep(5 * commitTime)
		assert.EqualValues(t, 1, r.last("waiting").done)
		assert.False(t, r.Uncommitted())
	})
}

func TestNoRecordStartsAfterAStop(t *testing.T) {
	run(t, 2, 0, time.Hour, func(t *testing.T, r *rig) {
		c := r.add("slow", 10, 10*time.Second, 1)
		time.Sleep(time.Second)
		r.stop()
		time.Sleep(time.Minute)
		c.slot.Retire()
		r.RequestCommit()
		time.Sleep(time.Second)
		assert.Equal(t, batch{"slow", 1, true}, r.last("slow"))
		assert.EqualValues(t, 1, c.started.Load())
	})
}

func TestATaskThatRetiresDuringItsCommitGetsALastOne(t *testing.T) {
	run(t, 2, 0, time.Hour, func(t *testing.T, r *rig) {
		c := r.add("busy", 1e9, time.Millisecond, 0)
		time.Sleep(time.Second)
		r.RequestCommit()
		time.Sleep(commitTime / 2)
		c.slot.Retire()
		r.RequestCommit()
		time.Sleep(time.Second)
		assert.Equal(t, batch{"busy", c.done.Load(), true}, r.last("busy"))
		assert.True(t, r.CaughtUp(), "it has left the pool")
	})
}

func TestAPausedPoolStillCommits(t *testing.T) {
	run(t, 2, 0, time.Second, func(t *testing.T, r *rig) {
		c := r.add("task", 1000, time.Millisecond, 0)
		time.Sleep(500 * time.Millisecond)
		r.SetPaused(true)
		time.Sleep(time.Minute)
		assert.InDelta(t, 500, c.done.Load(), 5)
		assert.Equal(t, c.done.Load(), r.last("task").done)
		r.SetPaused(false)
		time.Sleep(2 * time.Second)
		assert.EqualValues(t, 1000, r.last("task").done)
	})
}

// batchReader is a task with batches of three steps, which notes each step in a shared list.
type batchReader struct {
	*counter
	steps *[]string
}

func (r batchReader) Step(int64) sched.Outcome {
	if r.left.Load() == 0 {
		return sched.Outcome{}
	}
	time.Sleep(r.each)
	*r.steps = append(*r.steps, r.name)
	left := r.left.Add(-1)
	return sched.Outcome{More: left > 0, KeepsTurn: left%3 != 0}
}

func TestATaskKeepsItsTurnThroughABatchUnlessThatIsSlow(t *testing.T) {
	for each, want := range map[time.Duration]string{time.Millisecond: "aaabbbaaabbb", 101 * time.Millisecond: "aabbabaabbab"} {
		run(t, 1, 0, time.Hour, func(t *testing.T, r *rig) {
			var steps []string
			for _, name := range []string{"a", "b"} {
				task := batchReader{&counter{name: name, each: each}, &steps}
				task.left.Store(6)
				r.Add(task, false).Wake()
			}
			time.Sleep(time.Minute)
			synctest.Wait()
			assert.Equal(t, want, strings.Join(steps, ""), "steps of %v", each)
		})
	}
}

func TestTasksWithoutStoresHoldLessOutput(t *testing.T) {
	for stores, want := range map[bool]int64{false: 33, true: 100} {
		synctest.Test(t, func(t *testing.T) {
			ctx, end := context.WithCancel(t.Context())
			pool := sched.New[batch](ctx, sched.Options{Workers: 1, PendingBytes: func() int64 { return 100 << 20 }, Stop: ctx})
			c := &counter{bytes: 1 << 20}
			c.left.Store(1000)
			c.slot = pool.Add(c, stores)
			c.slot.Wake()
			synctest.Wait()
			assert.InDelta(t, want, c.done.Load(), 4, "to within a step")
			assert.Len(t, pool.Due(), 1)
			end()
			<-pool.Done()
		})
	}
}
