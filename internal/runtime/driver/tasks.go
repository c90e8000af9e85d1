package driver

import (
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/commit"
)

// running is a task with what it has yet to commit.
type running struct {
	*task.Task
	id     assign.TaskID
	stores []commit.Store
	// output waits here while the driver is transactional.
	output []record.Outgoing
	// dropped has the task's totals as of its last commit, if the driver can crash it.
	dropped map[string]int64
}

func (d *Driver) startTask(id assign.TaskID, restore bool) (*running, error) {
	stores, err := d.openStores(id, restore)
	if err != nil {
		return nil, err
	}
	t := &running{id: id}
	for _, spec := range d.plan.Subs[id.Sub].Stores {
		t.stores = append(t.stores, commit.Store{Spec: spec, Part: stores[spec.Name]})
	}
	t.Task, err = d.plan.NewTask(d.plan.Subs[id.Sub], task.Env{
		Settings: d.Settings, Context: d.ctx, Logger: d.Logger, Partition: id.Partition, Stores: stores, Globals: d.globals,
		Partitions: func(name string) (int32, error) { return int32(len(d.topic(name).logs)), nil },
		TopicID:    func(name string) [16]byte { return d.topic(name).id },
		Metrics:    &d.Metrics,
		ExactLag:   d.Shuffle == nil,
		Send: func(records []record.Outgoing) error {
			for _, r := range records {
				t.output = append(t.output, owned(r))
			}
			if d.transactional {
				return nil
			}
			return d.publish(t)
		},
	}, d.lastCommits(), d.Now)
	if err != nil {
		return nil, err
	}
	t.SetReleaseBatch(task.WholeReleases)
	for _, in := range t.Inputs() {
		in.Offer(nil, in.Position(), int64(len(d.log(in.TopicPartition))))
	}
	return t, nil
}

func (d *Driver) reader(tp record.TopicPartition) (*running, *task.Input) {
	for _, t := range d.tasks {
		for _, in := range t.Inputs() {
			if in.TopicPartition == tp {
				return t, in
			}
		}
	}
	return nil, nil
}

func (d *Driver) publish(t *running) error {
	output := t.output
	t.output = nil
	for _, r := range output {
		if c := d.plan.Flow.Channel(r.Topic); d.transactional && c != nil && c.Node.Source.Internal == nil {
			d.looped++
		}
		if err := d.append(r); err != nil {
			return err
		}
	}
	return nil
}

// close ends a task. In a crash, what it has not committed is lost, and so is not counted.
func (d *Driver) close(t *running) {
	if !d.transactional {
		t.Status().AddDropped(d.dropped)
		t.Close()
		return
	}
	for reason, n := range t.dropped {
		d.dropped[reason] += n
	}
	t.Close()
	for _, part := range t.Stores {
		part.Rollback()
	}
}
