package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
)

var errStuck = errors.New("a callback is stuck")

// pool runs a session's tasks on its workers, each task on one worker at a time.
type pool struct {
	s *session
	// interrupt ends the running steps at their next record.
	interrupt atomic.Bool
	workers   sync.WaitGroup

	mu      sync.Mutex
	work    sync.Cond // for workers: there may be a step to run
	still   sync.Cond // for the barrier: a step has ended
	runners []*runner
	queue   []*runner
	running int
	pending int64 // uncommitted bytes since the last barrier
	// No step starts at the barrier, while too much is uncommitted, or once stopped.
	barred, full, stopped bool
}

// slot is a runner's standing in the pool.
type slot struct {
	member, queued, running bool
	woken, fed              bool // while running: it needs another step, and it has had news
	last                    outcome
}

func newPool(s *session) *pool {
	p := &pool{s: s}
	p.work.L, p.still.L = &p.mu, &p.mu
	context.AfterFunc(s.ctx, func() {
		p.update(func() { p.stopped = true })
		p.interrupt.Store(true)
	})
	return p
}

func (p *pool) start() {
	for range p.s.settings.threads {
		p.workers.Go(p.serve)
	}
}

// update changes the pool and wakes all who wait on it.
func (p *pool) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.work.Broadcast()
	p.still.Broadcast()
}

func (p *pool) add(r *runner) {
	p.update(func() {
		r.slot.member, p.runners = true, append(p.runners, r)
		p.enqueue(r)
	})
}

// wake gives a runner a step soon, and until then it does not count as caught up.
func (p *pool) wake(r *runner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r.slot.last.caughtUp, r.slot.fed = false, true
	p.schedule(r)
}

// ring gives a runner a step for its timers, or for news of other tasks. Those never run out, so they are no backlog.
func (p *pool) ring(r *runner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.schedule(r)
}

func (p *pool) schedule(r *runner) {
	if r.slot.running {
		r.slot.woken = true
	} else {
		p.enqueue(r)
	}
}

func (p *pool) enqueue(r *runner) {
	if r.slot.member && !r.slot.queued {
		r.slot.queued, p.queue = true, append(p.queue, r)
		p.work.Signal()
	}
}

func (p *pool) serve() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.stopped && p.s.ctx.Err() == nil {
		if len(p.queue) == 0 || p.barred || p.full || p.s.board.paused.Load() {
			p.work.Wait()
			continue
		}
		r := p.queue[0]
		p.queue = slices.Delete(p.queue, 0, 1)
		r.slot.queued, r.slot.running, r.slot.woken, r.slot.fed = false, true, false, false
		p.running++
		cacheBytes := p.cacheShare()
		p.mu.Unlock()
		o := r.step(cacheBytes)
		p.mu.Lock()
		p.finish(r, o)
	}
}

// cacheShare splits the cache among the tasks with stores. The others may need some for combining.
func (p *pool) cacheShare() int64 {
	stateful := 0
	for _, r := range p.runners {
		stateful += min(1, len(r.stores))
	}
	if stateful == 0 {
		stateful = len(p.runners)
	}
	return p.s.settings.CacheBytes / int64(stateful)
}

func (p *pool) finish(r *runner, o outcome) {
	s := p.s
	p.running--
	p.pending += o.pendingBytes - r.slot.last.pendingBytes
	o.caughtUp = o.caughtUp && !r.slot.fed
	if r.slot.running, r.slot.last = false, o; o.more || r.slot.woken || p.barred {
		p.enqueue(r)
	}
	p.full = p.pending > s.settings.memory.Pending
	if p.full || o.wantsCommit || (o.changed && s.settings.commitInterval == 0) {
		await.Signal(s.commitWanted)
	}
	if s.bounds != nil && p.running == 0 && len(p.queue) == 0 && o.worked {
		await.Signal(s.progress.news)
	}
	p.still.Signal()
}

// caughtUp reports whether no task has anything to process.
func (p *pool) caughtUp() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !slices.ContainsFunc(p.runners, func(r *runner) bool { return !r.slot.last.caughtUp })
}

// changed reports whether any task may have something to commit.
func (p *pool) changed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.runners, func(r *runner) bool { return r.slot.running || r.slot.last.changed })
}

// bar stops every task at a record boundary, and returns them. They stay stopped until resume.
func (p *pool) bar() ([]*runner, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.barred = true
	p.interrupt.Store(true)
	for p.running > 0 && !p.stopped {
		p.still.Wait()
	}
	return slices.Clone(p.runners), context.Cause(p.s.ctx)
}

// each calls f for the runners at the barrier, as many at once as there are workers.
func (p *pool) each(runners []*runner, f func(i int, r *runner) error) error {
	var next atomic.Int64
	var busy sync.WaitGroup
	for range min(p.s.settings.threads, len(runners)) {
		busy.Add(1)
		p.workers.Go(func() {
			defer busy.Done()
			for i := int(next.Add(1) - 1); i < len(runners); i = int(next.Add(1) - 1) {
				runners[i].use(func() error { return f(i, runners[i]) })
			}
		})
	}
	select {
	case <-await.Done(&busy):
	case <-p.s.ctx.Done():
	}
	return context.Cause(p.s.ctx)
}

// resume lifts the barrier. The runners that end never run again.
func (p *pool) resume(ends func(*runner) bool) {
	p.update(func() {
		for _, r := range p.runners {
			r.slot.member = !ends(r)
			r.slot.last.changed, r.slot.last.pendingBytes = false, 0
		}
		gone := func(r *runner) bool { return !r.slot.member }
		p.runners, p.queue = slices.DeleteFunc(p.runners, gone), slices.DeleteFunc(p.queue, gone)
		p.barred, p.full, p.pending = false, false, 0
		p.interrupt.Store(p.s.ctx.Err() != nil)
	})
}

// watch fails the session if a task's own code runs for longer than max.poll.interval.ms. The
// heartbeats would otherwise keep its partitions here for ever.
func (p *pool) watch() {
	limit := p.s.settings.maxStep
	for await.Sleep(p.s.ctx, watchInterval(limit)) {
		p.mu.Lock()
		for _, r := range p.runners {
			if since := r.busySince.Load(); since != 0 && time.Since(time.Unix(0, since)) > limit {
				p.s.fail(fmt.Errorf("%w: task %s, which reads %v, has not returned for over max.poll.interval.ms=%d; give slow calls a timeout, or raise that setting",
					errStuck, r.id, r.inputs, limit.Milliseconds()))
			}
		}
		p.mu.Unlock()
	}
}

func watchInterval(limit time.Duration) time.Duration {
	return min(max(limit/4, 10*time.Millisecond), 5*time.Second)
}

// stop waits for the workers, once the session's context has ended. It fails if one is stuck.
func (p *pool) stop(cause error) error {
	if errors.Is(cause, errStuck) {
		return cause
	}
	if !awaitCallbacks(p.s.hard, p.s.settings.maxStep, &p.workers) {
		return fmt.Errorf("%w: it did not return when its context ended, after: %v", errStuck, cause) //nolint:errorlint // The cause must not make this recoverable.
	}
	return nil
}

// awaitCallbacks reports whether goroutines that run users' code end within the time that such code has.
func awaitCallbacks(hard context.Context, limit time.Duration, group *sync.WaitGroup) bool {
	done := await.Done(group)
	select {
	case <-done:
		return true
	case <-hard.Done():
	case <-time.After(limit):
	}
	select {
	case <-done:
		return true
	case <-time.After(time.Second):
		return false
	}
}
