package progress

import (
	"math"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

// front returns the least progress of the tasks that write a topic. Those upstream of it must have
// theirs already.
func (t *Tracker) front(c *graph.Channel) task.Mark {
	f := task.Mark{Watermark: math.MaxInt64, Reached: math.MaxInt64, Held: task.NothingHeld, Drained: t.now.Moment}
	for _, from := range c.From {
		for p := range t.plan.Partitions[from.Topic] {
			tp, r := record.TopicPartition{Topic: from.Topic, Partition: p}, t.reports[assign.TaskID{Sub: from.Sub, Partition: p % t.plan.Tasks[from.Sub]}]
			m := t.committed(from, tp, r)
			m.Drained = t.drainedThrough(c, from, tp, r)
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
func (t *Tracker) committed(from graph.Route, tp record.TopicPartition, r report) task.Mark {
	in, latest := r.inputs[tp], t.now.mark(tp)
	m := task.Mark{Watermark: in.Reached, Reached: in.Reached, Held: task.NothingHeld, Slowest: tp, Unread: tp}
	switch exhausted := r.passed(t.now, tp); {
	case exhausted && from.Marked():
		m = latest
	case exhausted:
		m.Watermark, m.Reached = max(m.Watermark, latest.Watermark), latest.Reached
	case from.Delayed && from.Marked():
		m.Watermark, m.Held = in.Watermark, in.Watermark // Results that were released upstream are on their way.
	case from.Marked():
		m.Watermark = in.Watermark
	}
	return m
}

// drainedThrough returns the latest moment whose input a task has passed on from one partition to
// a topic, or nil. It outlasts the history, since commits can be further apart than that.
func (t *Tracker) drainedThrough(to *graph.Channel, from graph.Route, tp record.TopicPartition, r report) *task.Moment {
	s, key := t.latest(func(s *sample) bool { return r.passed(s, tp) && (!from.Holds || r.actedOn(s, tp)) }), passage{tp, to}
	if s != nil && s.mark(tp).Drained != nil {
		t.drained[key] = s.mark(tp).Drained
	}
	return t.drained[key]
}

// passage is the way from a partition to a topic that its task writes.
type passage struct {
	from record.TopicPartition
	to   *graph.Channel
}

// latest returns the last probe that matches, or nil.
func (t *Tracker) latest(match func(*sample) bool) *sample {
	if match(t.now) {
		return t.now
	}
	return t.history.latest(match)
}
