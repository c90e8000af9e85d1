package task

import (
	"fmt"
	"slices"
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
		op.Reject(stage, fmt.Errorf("its event time, %s, is more than event.time.after.max.ms=%d past this machine's clock, and would make the records after it late: mend its producer or the clock, raise that setting, or have errors.%s.policy skip it",
			FormatTime(eventTime), t.MaxAhead, stage))
	}
	return !n.Timed
}
