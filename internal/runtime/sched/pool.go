package sched

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
)

// slowAfter is how long a task may keep a worker before it counts as slow, and so how long a commit
// waits for it.
const slowAfter = 100 * time.Millisecond

// statelessBytes is as far as having no stores lowers the limit on uncommitted bytes.
const statelessBytes = 8 << 20

// Options shape a pool.
type Options struct {
	// Workers run at once. Up to Spares more stand in for those that slow tasks hold.
	Workers, Spares int
	// CacheBytes is shared among the tasks with stores.
	CacheBytes int64
	// PendingBytes returns how much the tasks may hold uncommitted before they wait for a commit.
	PendingBytes func() int64
	// Eager makes a commit due after every step that changes anything.
	Eager bool
	// Stop ends when no step may start any more. Seals go on.
	Stop context.Context
	// OnIdle, if set, is called when work has run out. It must not block or call the pool.
	OnIdle func()
}

// Pool runs tasks until its context ends. It is safe for concurrent use.
type Pool[B any] struct {
	options Options
	ctx     context.Context
	due     chan struct{}
	// answered is signalled when a task has answered a request for its batch, or has become slow.
	answered chan struct{}
	group    sync.WaitGroup

	mu           sync.Mutex
	work         sync.Cond
	slots        []*Slot[B]
	seals, steps []*Slot[B] // the queues; seals go first
	cached       int        // slots with stores
	paused       bool
	// Counts of workers: all, those that run a task, of those the slow ones, and of those the blocked ones.
	workers, running, slow, blocked int
	// Uncommitted bytes, of late tasks and of the others.
	late, pending int64
	ready, taken  []batch[B]
}

// New starts a pool's workers.
func New[B any](ctx context.Context, o Options) *Pool[B] {
	p := &Pool[B]{options: o, ctx: ctx, due: make(chan struct{}, 1), answered: make(chan struct{}, 1)}
	p.work.L = &p.mu
	forget := context.AfterFunc(o.Stop, p.interruptAll)
	context.AfterFunc(ctx, func() {
		forget() // Stop may outlive the pool, and must not keep it in memory.
		p.interruptAll()
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	for range o.Workers {
		p.startWorker()
	}
	return p
}

// Add gives a task its slot. It first runs when woken. Cached says that it has stores.
func (p *Pool[B]) Add(t Task[B], cached bool) *Slot[B] {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &Slot[B]{pool: p, task: t, cached: cached}
	if p.slots = append(p.slots, s); cached {
		p.cached++
	}
	return s
}

// SetPaused stops or resumes steps. Seals go on.
func (p *Pool[B]) SetPaused(paused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.paused = paused
	for _, s := range p.slots {
		p.schedule(s)
	}
}

// Paused reports whether steps are stopped.
func (p *Pool[B]) Paused() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.paused
}

// CaughtUp reports whether no task has anything to process.
func (p *Pool[B]) CaughtUp() bool {
	return !p.any(func(s *Slot[B]) bool { return !s.last.CaughtUp })
}

// Uncommitted reports whether any task may have done something that is not yet committed.
func (p *Pool[B]) Uncommitted() bool {
	return p.any(func(s *Slot[B]) bool { return s.running || s.last.Changed || s.sealed })
}

// InCallback reports whether a user's code keeps any task from a seal.
func (p *Pool[B]) InCallback() bool {
	return p.any(func(s *Slot[B]) bool { return s.task.InCallback() })
}

// Done returns a channel that is closed once the workers have ended, which they do with the pool's
// context unless a task will not return.
func (p *Pool[B]) Done() <-chan struct{} { return await.Done(&p.group) }

func (p *Pool[B]) any(holds func(*Slot[B]) bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.slots, holds)
}

func (p *Pool[B]) interruptAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.slots {
		s.Interrupt.Store(true)
	}
	p.work.Broadcast()
}

// schedule gives a slot another turn: a seal if it has been asked for one, and else a step.
func (p *Pool[B]) schedule(s *Slot[B]) {
	switch {
	case s.running:
		s.woken = true
	case s.queued || s.removed:
	case s.asked:
		s.queued, p.seals = true, append(p.seals, s)
		p.work.Signal()
	case !s.retiring:
		place := len(p.steps)
		if !s.turnBegan.IsZero() && time.Since(s.turnBegan) < slowAfter {
			place = 0
		}
		s.queued, p.steps = true, slices.Insert(p.steps, place, s)
		p.work.Signal()
	}
}

// full reports whether steps must wait for a commit. No commit can free what late tasks hold, so
// the others always keep a share.
func (p *Pool[B]) full() bool {
	limit := p.options.PendingBytes()
	if p.cached == 0 { // A larger commit would merge no updates, and only keep more output in memory.
		limit = max(limit/3, min(limit, statelessBytes))
	}
	return p.pending > max(limit-p.late, limit/8)
}

// weigh returns what counts against the limit. A commit may have half the caches' size beyond the
// limit, for what its seals flush.
func (p *Pool[B]) weigh(o Outcome) int64 {
	limit := float64(p.options.PendingBytes())
	return max(o.PendingBytes, int64(float64(o.PendingBytes+o.FlushBytes)*limit/(limit+float64(p.options.CacheBytes)/2)))
}

// setOutcome replaces what is known of a slot, and keeps the sums of uncommitted bytes.
func (p *Pool[B]) setOutcome(s *Slot[B], o Outcome, late bool) {
	*p.sum(s.late) -= s.last.PendingBytes
	s.last, s.late = o, late
	*p.sum(late) += o.PendingBytes
}

func (p *Pool[B]) sum(late bool) *int64 {
	if late {
		return &p.late
	}
	return &p.pending
}
