package sched

import (
	"sync/atomic"
	"time"
)

// Task is what a pool runs, on one worker at a time. B is its part in a commit. A task deals with
// its own failures.
type Task[B any] interface {
	// Step does a few milliseconds of work, and ends early once its slot is interrupted.
	Step(cacheBytes int64) Outcome
	// Refresh stands for Step while the pool is paused.
	Refresh()
	// Seal takes all that the task has done since its last batch, which has been committed.
	Seal(Urgency) (B, SealResult)
	// InCallback reports whether a user's code keeps it from a seal. Any goroutine may call it.
	InCallback() bool
}

// Outcome is where a step has left a task.
type Outcome struct {
	// More asks for another step. Worked is set if this one took a record, or made something to commit.
	More, Worked bool
	// KeepsTurn puts its next step first in the queue, since it holds memory that the others will need.
	// That lasts for slowAfter at most.
	KeepsTurn bool
	// Changed is set if there is something to commit, and WantsCommit if that should be soon.
	Changed, WantsCommit bool
	CaughtUp             bool
	// PendingBytes is the memory that only a commit frees, and FlushBytes what a seal would add to it.
	PendingBytes, FlushBytes int64
}

// Urgency is how much a seal is needed.
type Urgency int

const (
	// Routine lets a task decline, if a seal would cost it much just now.
	Routine Urgency = iota
	// Required does not.
	Required
	// Last is for a task that will not run again. Its result is Draining or Sealed.
	Last
)

// SealResult is a task's answer to a request for its batch.
type SealResult int

const (
	// Sealed comes with a batch.
	Sealed SealResult = iota
	// Unchanged says that there is nothing to commit.
	Unchanged
	// Declined says that the task will take part in a later commit.
	Declined
	// Draining says that the task waits for work outside it. It is asked again each time that it is woken.
	Draining
)

// Slot is a task's place in a pool.
type Slot[B any] struct {
	// Interrupt is set while the task should end its step at the next record.
	Interrupt atomic.Bool

	pool   *Pool[B]
	task   Task[B]
	cached bool

	// The pool's lock guards the rest.
	last            Outcome
	turnBegan       time.Time // zero unless its last step asked to keep the turn
	queued, running bool
	woken, fed      bool // while running: it needs another turn, and it has had news
	slow            bool // it has been running for longer than slowAfter
	// asked is set until it answers a request for its batch, late once a commit has gone without it,
	// and sealed until that batch is committed.
	asked, late, sealed bool
	retiring, removed   bool
}

// Wake gives the task a turn soon, and until then it does not count as caught up.
func (s *Slot[B]) Wake() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.last.CaughtUp, s.fed = false, true
	s.pool.schedule(s)
}

// Ring gives the task a turn for its timers, or for news of other tasks. Those never run out, so
// they are no backlog.
func (s *Slot[B]) Ring() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.pool.schedule(s)
}

// Retire lets the task take no more records. Its next batch is its last, and with that it leaves the pool.
func (s *Slot[B]) Retire() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.retiring = true
	s.Interrupt.Store(true)
}
