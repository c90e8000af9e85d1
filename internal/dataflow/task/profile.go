package task

import "sync/atomic"

// A task has no clock, so it is profiled from outside: while it works, another goroutine adds time to
// Env.Ticks now and then. Whenever a record passes between two operators, what has been added goes to
// the one that was running.

// Tick charges the operator, which has been running, with the time that the profiler has added.
func (op *Op) Tick() {
	if op.ticks.Load() != 0 {
		op.Nanos += op.ticks.Swap(0)
	}
}

// Pass comes before the operator hands a record to another.
func (op *Op) Pass(to *Op) {
	op.Forwarded++
	to.Taken++
	op.Tick()
}

// Unprofiled returns a stand-in for Pass and Tick, which belongs to no task.
func Unprofiled() *Op { return &Op{ticks: new(atomic.Int64)} }

// TickWait comes before the task works again. It charges the time since to the asynchronous operator
// that kept the task from its input, if any did.
func (t *Task) TickWait() {
	if waited := t.Ticks.Swap(0); t.blockedBy != nil {
		t.blockedBy.Nanos += waited
	}
}

// Blocked reports whether the last step ended because an asynchronous operator could take no more.
func (t *Task) Blocked() bool { return t.blockedBy != nil }
