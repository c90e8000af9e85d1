package task

import (
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
)

func (t *Task) inFuture(eventTime int64) bool { return t.MaxAhead > 0 && eventTime-t.now > t.MaxAhead }

// AdmitTime reports whether the operator may pass on a record with a time of its own choosing.
// If not, the error policy has dealt with it.
func (op *Op) AdmitTime(eventTime int64) bool {
	return !op.inFuture(eventTime) || op.admitFuture(op.flow.node(op.Node), Processing, eventTime)
}

// admitFuture rejects a record from the future if anything behind n depends on time: it would close
// every window, and make all that follows it late.
func (t *Task) admitFuture(n *node, stage Stage, eventTime int64) bool {
	if n.Timed {
		op := t.ops[slices.IndexFunc(t.ops, func(op *Op) bool { return op.Node == n.ID })]
		op.Reject(stage, futureError(eventTime, t.MaxAhead, stage))
	}
	return !n.Timed
}

func futureError(eventTime, maxAhead int64, stage Stage) error {
	return fmt.Errorf("its event time, %s, is more than event.time.after.max.ms=%d past this machine's clock, and would make the records after it late: mend its producer or the clock, raise that setting, or have errors.%s.policy skip it",
		FormatTime(eventTime), maxAhead, stage)
}

// WithoutFuture wraps the layout that restores a table from its input, on which event time depends.
// It fails on the records that the running task has skipped as from the future, if they still are.
func (s *Settings) WithoutFuture(l state.Layout, now func() int64) state.Layout {
	if s.MaxAhead <= 0 || s.Policies[Decoding] == PolicyFail {
		return l
	}
	return &futureFilter{layout: l, maxAhead: s.MaxAhead, now: now}
}

type futureFilter struct {
	layout   state.Layout
	maxAhead int64
	now      func() int64
	seen     int64 // the clock's last reading
}

func (f *futureFilter) Apply(p *state.Partition, r *record.Record) error {
	if r.Time-f.seen > f.maxAhead {
		if f.seen = f.now(); r.Time-f.seen > f.maxAhead {
			return &RecordError{Operator: "a restore", Stage: Decoding, Err: futureError(r.Time, f.maxAhead, Decoding)}
		}
	}
	return f.layout.Apply(p, r)
}
