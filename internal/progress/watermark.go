package progress

import (
	"math"

	"github.com/freshet-go/freshet/internal/assign"
	"github.com/freshet-go/freshet/internal/graph"
	"github.com/freshet-go/freshet/internal/record"
	"github.com/freshet-go/freshet/internal/task"
)

// mark says how far upstream has come for the reader of a partition, once it is at the end.
func (t *Tracker) mark(c *graph.Channel, tp record.TopicPartition) task.Mark {
	m, marked := t.fronts[c.Topic]
	if !marked {
		m = task.Mark{Watermark: t.quietTime(tp), Reached: t.now.horizon, Held: task.NothingHeld, Drained: t.now.Moment, Slowest: tp, Unread: tp}
	}
	m.Offset = t.now.Ends[tp]
	return m
}

// quietTime returns the event time up to which an outside partition, once read to its end, holds
// nothing back: that which the app had reached when it went quiet. It is -1 if it is not quiet.
func (t *Tracker) quietTime(tp record.TopicPartition) int64 {
	before := t.now
	if t.Quiet > 0 && !t.Bounded {
		before = t.history.before(t.now.At - t.Quiet)
	}
	if before == nil || before.Ends[tp] != t.now.Ends[tp] {
		return -1
	}
	return before.horizon
}

// front returns the least progress of the tasks that write a topic. Those upstream of it must have
// theirs already.
func (t *Tracker) front(c *graph.Channel) task.Mark {
	f := task.Mark{Watermark: math.MaxInt64, Reached: math.MaxInt64, Held: task.NothingHeld, Drained: t.now.Moment}
	for _, from := range c.From {
		for p := range t.plan.Partitions[from.Topic] {
			tp, r := record.TopicPartition{Topic: from.Topic, Partition: p}, t.reports[assign.TaskID{Sub: from.Sub, Partition: p}]
			m := t.committed(from.Channel, tp, r)
			m.Watermark, m.Held = max(-1, m.Watermark-from.Grace), m.Held-from.Grace
			held := r.Held(c.Topic)
			if held < m.Watermark {
				m.Watermark, m.Slowest, m.Holding = held, tp, true
			}
			if m.Watermark < f.Watermark {
				f.Watermark, f.Slowest, f.Holding = m.Watermark, m.Slowest, m.Holding
			}
			if m.Reached < f.Reached {
				f.Reached, f.Unread = m.Reached, m.Unread
			}
			if f.Held = min(f.Held, m.Held, held); f.Drained != nil && (m.Drained == nil || m.Drained.At < f.Drained.At) {
				f.Drained = m.Drained
			}
		}
	}
	return f
}

// committed returns how far a task has come in one input. If it has committed all that the
// partition has, that is as far as the partition's writers have, whatever the task knew of them.
func (t *Tracker) committed(c *graph.Channel, tp record.TopicPartition, r report) task.Mark {
	in, passed := r.inputs[c.Topic], t.passed(c, tp, r)
	own := task.Mark{Watermark: in.Reached, Reached: in.Reached, Held: task.NothingHeld, Slowest: tp, Unread: tp}
	if c.Marked() {
		if own.Watermark = in.Watermark; c.Delayed {
			own.Held = in.Watermark // Results that were released upstream are still on their way.
		}
	}
	switch {
	case passed == t.now && c.Marked():
		return t.mark(c, tp)
	case passed == t.now:
		own.Watermark, own.Reached = max(own.Watermark, t.quietTime(tp)), t.now.horizon
	}
	if passed != nil && c.Marked() {
		own.Drained = passed.drained[c.Topic]
	} else if passed != nil {
		own.Drained = passed.Moment
	}
	return own
}

// passed returns the latest probe whose end of a partition its task has committed, or nil.
func (t *Tracker) passed(c *graph.Channel, tp record.TopicPartition, r report) *sample {
	offset := r.inputs[c.Topic].Offset
	if offset >= t.now.Ends[tp] || (r.atBound && !c.Own) {
		return t.now
	}
	return t.history.passed(tp, offset)
}
