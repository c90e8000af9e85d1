package progress

import (
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

// report is a task's progress, as of its last commit.
type report struct {
	task.Report
	inputs map[record.TopicPartition]input
	// marked is set if the task's clocks go by marks.
	marked bool
}

type input struct {
	task.InputReport
	// ended is set if a bounded run leaves the rest of the partition alone.
	ended bool
}

func (t *Tracker) readReports(p Probe) {
	t.reports, t.peers = map[assign.TaskID]report{}, map[int]int64{}
	for _, id := range t.tasks {
		r := report{Report: t.plan.Report(id.Sub, id.Partition, p.Commits), inputs: map[record.TopicPartition]input{}}
		tps := t.plan.TaskPartitions(id.Sub, id.Partition)
		// Until a task has taken its commit over into a routed topic, nothing shows what it holds back.
		unknown := slices.ContainsFunc(tps, func(tp record.TopicPartition) bool {
			_, committed := p.Commits[tp]
			return !committed && t.flow.Channel(tp.Topic).Input.From != ""
		})
		for i, tp := range tps {
			c, in := t.flow.Channel(tp.Topic), r.Inputs[i]
			if unknown {
				in = task.InputReport{Offset: -1, Time: -1, Watermark: -1, Reached: -1}
			}
			r.inputs[tp], r.marked = input{in, !c.Own && r.AtBound(p.Generation)}, r.marked || c.Marked()
			if t.now.horizon = max(t.now.horizon, in.Time); !c.Marked() {
				t.now.horizon = max(t.now.horizon, in.Reached)
			}
			if group := t.flow.Subs[id.Sub].Group; c.Chained {
				t.peers[group] = max(t.peers[group], in.Time)
			}
		}
		t.reports[id] = r
	}
}

// passed reports whether the task has committed all that a partition had at a probe, and all that this released.
func (r report) passed(s *sample, tp record.TopicPartition) bool {
	in := r.inputs[tp]
	return (in.ended || in.Offset >= s.end(tp)) && !r.Releasing()
}

// actedOn reports whether the task has closed and released all that a partition's watermark, as of
// a probe, allows.
func (r report) actedOn(s *sample, tp record.TopicPartition) bool {
	return !r.Releasing() && (!r.marked || !r.Behind() || r.inputs[tp].Watermark >= min(s.mark(tp).Watermark, r.StreamTime))
}
