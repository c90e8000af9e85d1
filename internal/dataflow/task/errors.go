package task

import (
	"errors"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

var errClosed = errors.New("the task is closed")

// ErrMisplaced is the failure of a task that has a key whose like are in another.
var ErrMisplaced = errors.New("keys do not meet")

// Stage is where a record failed. Each has its own policy.
type Stage int

// The stages.
const (
	Decoding Stage = iota
	Processing
	Producing
	stages
)

func (s Stage) String() string { return [...]string{"decode", "processing", "produce"}[s] }

// Policy is what to do with a record that failed.
type Policy string

// The policies, as the settings spell them.
const (
	PolicyFail       Policy = "fail"
	PolicySkip       Policy = "skip"
	PolicyDeadLetter Policy = "dead_letter"
)

// RecordError is the failure of one input record, or of a timer if the topic is empty.
type RecordError struct {
	record.Position
	Operator string
	Stage    Stage
	Err      error
}

func (e *RecordError) Error() string {
	where := "a timer"
	if e.Topic != "" {
		where = fmt.Sprintf("topic %s, partition %d, offset %d", e.Topic, e.Partition, e.Offset)
	}
	return fmt.Sprintf("%s error in %s at %s: %v", e.Stage, e.Operator, where, e.Err)
}

func (e *RecordError) Unwrap() error { return e.Err }

// Outage is the error of a task that a serde.ErrOutage stopped. It says where, so that the caller
// can tell whether a later attempt gets further.
type Outage struct {
	error
	// At is the record in hand. With none, it has only the task's partition.
	At record.Position
	// Period tells timers apart. It is the interval, negated for stream time, or 0 for expiry and closing.
	Period int64
	// Worked says that such a timer has run before in this task, and has left nothing unsealed.
	Worked bool
}

func (o *Outage) Unwrap() error { return o.error }

// Fail stops the task for good, whatever the error policy. The first error is kept.
func (t *Task) Fail(err error) {
	if t.err != nil || err == nil {
		return
	}
	if t.err = err; !errors.Is(err, serde.ErrOutage) {
		return
	}
	o := &Outage{error: err, At: t.Position()}
	if t.origin.input == nil {
		o.At.Partition, o.Period, o.Worked = t.Partition, t.origin.offset, t.timers.worked[t.origin.offset]
	}
	t.err = o
}

// Reject applies the error policy to the record in hand. The caller abandons its part of the
// work; what other operators did with the record stands. An outage always stops the task.
func (op *Op) Reject(stage Stage, err error) {
	t := op.Task
	if t.err != nil {
		return
	}
	failure := &RecordError{Position: t.SourcePosition(), Operator: op.Name, Stage: stage, Err: err}
	policy := t.policyFor(failure)
	if t.origin.combined && policy != PolicyFail {
		policy, failure.Err = PolicyFail, fmt.Errorf("this result combines several records, and so cannot be skipped: %w", err)
	} else if policy == PolicyDeadLetter && failure.Topic == t.DeadLetterTopic {
		policy, failure.Err = PolicyFail, fmt.Errorf("this record is a dead letter already, and would go round for ever; read dead letters in another app: %w", err)
	}
	// A callback that was cut short by a shutdown says nothing about its record.
	if policy == PolicyFail || errors.Is(err, serde.ErrOutage) || t.Context.Err() != nil {
		t.Fail(failure)
		return
	}
	if t.origin.rejected {
		return
	}
	t.origin.rejected = t.origin.input != nil
	reason := Skipped
	if policy == PolicyDeadLetter {
		reason = DeadLettered
		if t.deadLetter(failure); t.err != nil {
			return
		}
	}
	op.noteDrop(reason)
	// The 1st, 2nd, 4th, 8th and so on, so that a flood of bad records is not a flood of logs.
	if op.Dropped[reason]++; op.Dropped[reason]&(op.Dropped[reason]-1) == 0 {
		t.Logger.Warn("a record failed", "outcome", reason.String(), "count", op.Dropped[reason], "error", failure)
	}
	if t.OnSkip != nil {
		t.OnSkip(failure)
	}
}
