package progress

import (
	"fmt"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

const closedFix = "use a new application.id, or run `freshet reset`"

// Bounds is where a bounded run ends. Nil stands for a run that has no end.
//
// Each instance decides for itself, from the group's commits, so none needs another's word.
type Bounds struct {
	// Ends has the high watermark, at the start, of each input that comes from outside the app.
	Ends map[record.TopicPartition]int64
	// CloseWindows closes every window after the last record.
	CloseWindows bool
}

// Limit keeps a task from the records that came after the start of a bounded run, and from all new
// ones once it has closed its windows.
func (b *Bounds) Limit(id assign.TaskID, t *task.Task, plan *graph.Plan) error {
	closed := t.ClosedStages() > 0
	if closed && (b == nil || !b.CloseWindows) {
		return fmt.Errorf("task %s has been through a run with CloseWindowsAtEnd: %w; %s", id, task.ErrClosedForGood, closedFix)
	}
	for _, in := range t.Inputs() {
		switch {
		case b == nil || plan.Flow.Channel(in.Topic).Own:
		case closed:
			in.StopAt(in.Position())
		default:
			in.StopAt(b.Ends[in.TopicPartition])
		}
	}
	return nil
}

// awaited returns the partitions that keep the run from ending, as of the tracker's last probe.
func (b *Bounds) awaited(tracker *Tracker, commits map[record.TopicPartition]record.Commit) ([]record.TopicPartition, error) {
	if !b.CloseWindows {
		return tracker.Unfinished(b.Ends), nil
	}
	if tps := tracker.Close(b.Ends); tps != nil {
		return tps, nil
	}
	var left []record.TopicPartition
	for tp, end := range b.Ends {
		if commits[tp].Offset < end {
			left = append(left, tp)
		}
	}
	if left != nil {
		return left, fmt.Errorf("%v has records that were left unprocessed: %w; %s", left, task.ErrClosedForGood, closedFix)
	}
	return nil, nil
}
