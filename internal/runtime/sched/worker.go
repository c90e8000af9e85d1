package sched

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
)

// startWorker is called with the lock held.
func (p *Pool[B]) startWorker() {
	p.workers++
	p.group.Go(p.serve)
}

// allowed is how many workers there may be now.
func (p *Pool[B]) allowed() int { return p.options.Workers + min(p.slow, p.options.Spares+p.blocked) }

// serve is a worker. It holds the lock except while a task runs.
func (p *Pool[B]) serve() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var current *Slot[B]
	var began time.Time
	timer := time.AfterFunc(math.MaxInt64, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if current != nil && time.Since(began) >= slowAfter {
			p.markSlow(current)
		}
	})
	defer timer.Stop()
	for p.ctx.Err() == nil && p.workers <= p.allowed() {
		s := p.next()
		if s == nil {
			p.work.Wait()
			continue
		}
		current, began = s, time.Now()
		timer.Reset(slowAfter)
		p.run(s)
		timer.Stop()
		current = nil
	}
	p.workers--
	p.work.Signal() // The turn that this worker leaves may be the last one queued.
}

// next takes the slot whose turn it is, or returns nil.
func (p *Pool[B]) next() (s *Slot[B]) {
	for {
		queue := &p.seals
		if len(p.seals) == 0 {
			if queue = &p.steps; len(p.steps) == 0 || p.full() || p.options.Stop.Err() != nil {
				return nil
			}
		}
		s = (*queue)[0]
		*queue = slices.Delete(*queue, 0, 1)
		if s.queued = false; s.asked || !s.retiring {
			return s
		}
	}
}

// run gives a slot its turn.
func (p *Pool[B]) run(s *Slot[B]) {
	s.running, s.woken, s.fed = true, false, false
	p.running++
	worked := false
	switch {
	case s.asked:
		p.seal(s)
	case p.paused:
		p.unlocked(s.task.Refresh)
	default:
		worked = p.step(s)
	}
	s.running = false
	if p.running--; s.slow {
		s.slow = false
		p.slow--
	}
	if s.woken {
		p.schedule(s)
	}
	if worked && p.running == 0 && len(p.steps) == 0 && p.options.OnIdle != nil {
		p.options.OnIdle()
	}
}

func (p *Pool[B]) step(s *Slot[B]) (worked bool) {
	// Tasks without stores may need some cache too, for combining.
	cacheBytes := p.options.CacheBytes / int64(cmp.Or(p.cached, len(p.slots)))
	var o Outcome
	s.Interrupt.Store(false)
	p.unlocked(func() { o = s.task.Step(cacheBytes) })
	if !o.KeepsTurn {
		s.turnBegan = time.Time{}
	} else if s.turnBegan.IsZero() {
		s.turnBegan = time.Now()
	}
	o.CaughtUp, o.PendingBytes = o.CaughtUp && !s.fed, p.weigh(o)
	p.setOutcome(s, o, s.late)
	if s.woken = s.woken || o.More || s.Interrupt.Load(); !s.asked && p.wantsCommit(s) {
		await.Signal(p.due)
	}
	return o.Worked
}

func (p *Pool[B]) unlocked(f func()) {
	p.mu.Unlock()
	defer p.mu.Lock()
	f()
}

// markSlow lets the others go on without a task that has kept its worker too long.
func (p *Pool[B]) markSlow(s *Slot[B]) {
	if s.slow {
		return
	}
	s.slow = true
	s.Interrupt.Store(true)
	if p.slow++; p.workers < p.allowed() && p.ctx.Err() == nil {
		p.startWorker()
	}
	await.Signal(p.answered)
}
