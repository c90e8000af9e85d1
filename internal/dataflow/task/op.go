package task

import (
	"sync/atomic"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
)

// Reason is why a record was dropped.
type Reason int

// The reasons.
const (
	NullKey Reason = iota
	NullValue
	NegativeTime
	Late
	Duplicate
	Skipped
	DeadLettered
	Unmatched
	Reasons // their number
)

func (r Reason) String() string {
	return [...]string{"null_key", "null_value", "negative_timestamp", "late", "duplicate", "skipped", "dead_lettered", "unmatched"}[r]
}

// Counts are one operator's totals.
type Counts struct {
	// Taken counts the records that other operators have passed to it.
	Taken, Forwarded int64
	Dropped          [Reasons]int64
	// Nanos is the time that it has run for, as sampled.
	Nanos int64
}

// Add adds another operator's totals.
func (c *Counts) Add(other Counts) {
	c.Taken, c.Forwarded, c.Nanos = c.Taken+other.Taken, c.Forwarded+other.Forwarded, c.Nanos+other.Nanos
	for reason, n := range other.Dropped {
		c.Dropped[reason] += n
	}
}

// DroppedRecord is where a record was that an operator dropped, at a wall-clock time.
type DroppedRecord struct {
	record.Position
	Reason Reason
	At     int64
}

// KeptDrops is how many of an operator's latest drops are remembered.
const KeptDrops = 5

// Op is one operator's handle on its task.
type Op struct {
	*Task
	Counts
	Node int
	Name string
	// Holding, if set, says what the operator is holding back and until when, or "" for nothing.
	Holding func() string
	// Awaiting, if set, says the same of records that give a result only if others come.
	Awaiting func() string
	// Delegates is set if it hands what it takes straight to the operator of its child, as a join's side does.
	Delegates bool

	ticks *atomic.Int64
	drops []DroppedRecord // oldest first
}

// NewOp adds an operator for the topology's node of that number.
func (t *Task) NewOp(node int, name string) *Op {
	op := &Op{Task: t, Node: node, Name: name, ticks: t.Ticks}
	t.ops = append(t.ops, op)
	return op
}

// Drop counts the record in hand as dropped, and warns the first time for each reason.
func (op *Op) Drop(reason Reason) {
	if op.Dropped[reason]++; reason == Duplicate || reason == Unmatched {
		return
	}
	if op.noteDrop(reason); op.Dropped[reason] == 1 {
		at := op.SourcePosition()
		op.Logger.Warn("dropped a record; more like it are only counted", "operator", op.Name, "reason", reason.String(),
			"topic", at.Topic, "partition", at.Partition, "offset", at.Offset)
	}
}

func (op *Op) noteDrop(reason Reason) {
	if len(op.drops) == KeptDrops {
		op.drops = op.drops[:copy(op.drops, op.drops[1:])]
	}
	op.drops = append(op.drops, DroppedRecord{op.Position(), reason, op.now})
}

// Try runs a user's code and reports whether it succeeded. An error or panic goes to the error
// policy. Once the task has failed, f is not run.
func (op *Op) Try(f func() error) bool {
	if op.err != nil {
		return false
	}
	if err := protect(f); err != nil {
		op.Reject(Processing, err)
		return false
	}
	return true
}

func protect(f func() error) (err error) {
	returned := false
	defer func() {
		if !returned {
			err = codec.Caught(recover())
		}
	}()
	err = f()
	returned = true
	return err
}

// Check stops the task if err, a failure of a store, is not nil. It reports whether all is well.
func (op *Op) Check(err error) bool {
	if err != nil {
		op.Fail(err)
	}
	return op.err == nil
}
