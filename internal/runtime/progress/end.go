package progress

import (
	"math"

	"github.com/freshet-go/freshet/internal/base/record"
)

// Unfinished returns, as of the last probe, the partitions that keep a bounded run from ending. The
// outside inputs must be committed up to their bounds, and the app's own topics to their ends.
// Nothing more can then come, once each task has acted on its last watermark.
func (t *Tracker) Unfinished(bounds map[record.TopicPartition]int64) (tps []record.TopicPartition) {
	for _, id := range t.tasks {
		r := t.reports[id]
		for _, tp := range t.plan.TaskPartitions(id.Sub, id.Partition) {
			c, in, end := t.flow.Channel(tp.Topic), r.inputs[tp], bounds[tp]
			if c.Own {
				end = t.now.end(tp)
			}
			if in.Offset < end || !r.actedOn(t.now, tp) {
				tps = append(tps, tp)
			}
		}
	}
	return tps
}

// Close is Unfinished for a run that closes every window at its end. That goes in stages: first the
// windows that only outside input reaches, then those behind one of the app's own topics, and so
// on. The next is advised when all tasks have committed the last, and all that it wrote.
func (t *Tracker) Close(bounds map[record.TopicPartition]int64) []record.TopicPartition {
	done := math.MaxInt
	for _, r := range t.reports {
		if done = min(done, r.ClosedStages()); r.ClosedStages() > 0 {
			bounds = nil // Closing has begun, perhaps at the earlier ends of another instance or run.
		}
	}
	if tps := t.Unfinished(bounds); tps != nil || done >= t.flow.Stages() {
		return tps
	}
	t.closing = done + 1
	return t.Partitions()
}
