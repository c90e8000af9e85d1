package active

import (
	"errors"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/standby"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// open makes the task's operators, which runs its processors' constructors.
func (t *Task) open(now time.Time) (err error) {
	e, from := t.env, &t.restored
	env := task.Env{
		Settings: e.Settings, Context: e.Context, Logger: e.Logger.With("task", from.ID.String()), Partition: from.ID.Partition,
		Stores: map[string]*state.Partition{}, Globals: e.Globals, Interrupt: &t.slot.Interrupt, Rejected: e.Search.Known,
		OnSkip: e.OnSkip, Wake: t.slot.Wake, Send: t.send, Partitions: t.partitions, WriteLimit: e.WriteLimit, BesideFirstRelease: e.BesideFirstRelease,
		TopicExists: t.topicExists, Ticks: &t.ticks, Metrics: e.Metrics,
		TopicID: func(topic string) [16]byte { return from.Start.Origin.TopicIDs[topic] },
	}
	for _, s := range from.Stores {
		env.Stores[s.Spec.Name] = s.Part
	}
	if t.task, err = from.Plan.NewTask(from.Plan.Subs[from.ID.Sub], env, from.Start.Commits, now.UnixMilli()); err != nil {
		return err
	}
	for _, in := range t.task.Inputs() {
		if deletes := from.Missed[in.TopicPartition]; deletes != nil {
			in.Offer(deletes, in.Position(), -1)
		}
	}
	if from.Missed = nil; from.Start.Reset || from.Unmarked {
		t.task.Touch()
	}
	if from.Era > 0 {
		*t.task.Clock(standby.EraClock) = from.Era
	}
	return errors.Join(t.checkTaskCount(), e.Bounds.Limit(from.ID, t.task, from.Plan))
}
