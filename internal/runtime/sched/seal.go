package sched

import (
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
)

// batch is a sealed task's part in a commit.
type batch[B any] struct {
	from  *Slot[B]
	value B
}

// Due is signalled when a commit should not wait for its interval.
func (p *Pool[B]) Due() <-chan struct{} { return p.due }

// RequestCommit signals Due.
func (p *Pool[B]) RequestCommit() { await.Signal(p.due) }

// Seal asks every task that has changed for its batch, and returns those that come promptly. A task
// that answers later makes another commit due. One goroutine calls Seal and Committed, in turns.
func (p *Pool[B]) Seal() []B {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.slots {
		if !s.asked && !s.sealed && (s.last.Changed || s.running || s.retiring) {
			p.ask(s)
		}
	}
	p.awaitAnswers()
	for _, s := range p.slots {
		if s.asked && !s.late {
			p.setOutcome(s, s.last, true)
		}
	}
	p.work.Broadcast()
	p.taken, p.ready = p.ready, nil
	values := make([]B, len(p.taken))
	for i, b := range p.taken {
		values[i] = b.value
	}
	return values
}

// Committed says that the batches of the last Seal are durable, so their tasks may be sealed again.
func (p *Pool[B]) Committed() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.taken {
		if b.from.sealed = false; !b.from.removed && p.wantsCommit(b.from) {
			await.Signal(p.due)
		}
	}
	if p.taken = nil; p.full() {
		await.Signal(p.due)
	}
	p.slots = slices.DeleteFunc(p.slots, func(s *Slot[B]) bool {
		gone := s.removed && !s.sealed
		if gone && s.cached {
			p.cached--
		}
		return gone
	})
}

func (p *Pool[B]) wantsCommit(s *Slot[B]) bool {
	return s.retiring || s.last.WantsCommit || p.full() || (p.options.Eager && s.last.Changed)
}

// ask moves a slot to the queue of seals, or has it go there when its step ends.
func (p *Pool[B]) ask(s *Slot[B]) {
	s.asked = true
	s.Interrupt.Store(true)
	if s.queued {
		s.queued, p.steps = false, slices.DeleteFunc(p.steps, func(other *Slot[B]) bool { return other == s })
	}
	p.schedule(s)
}

// awaitAnswers waits, for slowAfter at most, for the tasks that are neither slow nor late.
func (p *Pool[B]) awaitAnswers() {
	awaited := func(s *Slot[B]) bool { return s.asked && !s.slow && !s.late }
	var timeout <-chan time.Time
	for waiting := true; waiting && slices.ContainsFunc(p.slots, awaited); {
		if timeout == nil {
			timeout = time.After(slowAfter)
		}
		p.unlocked(func() {
			select {
			case <-p.answered:
			case <-timeout:
				waiting = false
			case <-p.ctx.Done():
				waiting = false
			}
		})
	}
}

// seal is a worker's turn with a slot that has been asked for its batch.
func (p *Pool[B]) seal(s *Slot[B]) {
	urgency := Routine
	if s.retiring {
		urgency = Last
	} else if p.wantsCommit(s) {
		urgency = Required
	}
	var value B
	var result SealResult
	p.unlocked(func() { value, result = s.task.Seal(urgency) })
	if result == Draining {
		return
	}
	left := s.last
	if result != Declined {
		left = Outcome{CaughtUp: left.CaughtUp && result == Unchanged}
	}
	if result == Sealed {
		s.sealed, s.removed = true, urgency == Last
		p.ready = append(p.ready, batch[B]{s, value})
	}
	if (s.late && s.sealed) || (s.retiring && !s.sealed) {
		await.Signal(p.due)
	}
	// Its last step may have been cut short, and a flush can leave work to do.
	s.asked, s.woken = false, true
	p.setOutcome(s, left, false)
	await.Signal(p.answered)
	p.work.Broadcast()
}
