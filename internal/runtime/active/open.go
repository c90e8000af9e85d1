package active

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/standby"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// open makes the task's operators, which runs its processors' constructors.
func (t *Task) open(now time.Time) (err error) {
	e, from := t.env, &t.restored
	env := task.Env{
		Settings: e.Settings, Context: e.Context, Logger: e.Logger.With("task", from.ID.String()), Partition: from.ID.Partition,
		Stores: map[string]*state.Partition{}, Globals: e.Globals, Interrupt: &t.slot.Interrupt, Rejected: e.Search.Known,
		OnSkip: e.OnSkip, Wake: t.slot.Wake, Send: t.send, Partitions: t.partitions, WriteLimit: e.WriteLimit, BesideFirstRelease: e.BesideFirstRelease,
		TopicID: func(topic string) [16]byte { return from.Start.Origin.TopicIDs[topic] },
	}
	env.TopicExists, env.Ticks, env.Metrics = t.topicExists, &t.ticks, e.Metrics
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

func (t *Task) send(records []record.Outgoing) error {
	if err := t.awaitWritable(records); err != nil {
		return err
	}
	if t.env.Buffers == nil {
		t.watchdog.stop()
		defer t.watchdog.start()
		return t.env.Send(t.env.Context, records)
	}
	if t.output == nil {
		t.output = t.env.Buffers.New()
	}
	t.env.Destinations.Place(records)
	return cmp.Or(context.Cause(t.env.Context), t.output.Add(records))
}

func (t *Task) partitions(topic string) (int32, error) {
	if n := t.restored.Plan.Partitions[topic]; n > 0 && t.env.Internal[topic] {
		return n, nil
	}
	t.watchdog.stop()
	defer t.watchdog.start()
	n, err := t.env.Partitions(t.env.Context, topic)
	return n, failure.UnlessPermanent(err)
}

// Keys meet their state only while a sub-topology keeps its number of tasks. Two things can witness
// the old number, and neither is always there. The leader goes by a changelog's partition count, or
// else by the app's record. In case that is lost, a sub-topology with no changelog of its own also
// commits the number.

// tasksClock is the commit entry in which a task records how many tasks its sub-topology has.
const tasksClock = "~tasks"

// commitsTaskCount reports whether a sub-topology has state, but no changelog of its own.
func commitsTaskCount(stores []*layout.Spec) bool {
	return len(stores) > 0 && !slices.ContainsFunc(stores, (*layout.Spec).Logged)
}

// checkTaskCount refuses to open such state under another count than it was committed with.
func (t *Task) checkTaskCount() error {
	sub, plan := t.restored.Plan.Subs[t.ID().Sub], t.restored.Plan
	if !commitsTaskCount(sub.Stores) {
		return nil
	}
	before, now := t.task.Clock(tasksClock), int64(plan.Tasks[sub.ID])
	if *before > 0 && *before != now {
		return cluster.GrownInput(fmt.Sprintf("the store %s was filled from", sub.Stores[0].Name), *before, plan, sub.ID)
	}
	*before = now
	return nil
}

// Outdated reports whether a task that was opened under one plan must be opened again for another,
// as when a pattern has matched a new topic.
func Outdated(g *graph.Graph, id assign.TaskID, before, now *graph.Plan) bool {
	return (commitsTaskCount(g.StoresOf(id.Sub)) && before.Tasks[id.Sub] != now.Tasks[id.Sub]) ||
		!slices.Equal(before.TaskPartitions(id.Sub, id.Partition), now.TaskPartitions(id.Sub, id.Partition))
}
