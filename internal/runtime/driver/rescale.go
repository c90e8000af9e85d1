package driver

import (
	"errors"
	"maps"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/rescale"
	"github.com/freshet-go/freshet/internal/storage/lineage"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Rescale moves the state to that many tasks, as a savepoint and its restore do, and commits. Under a
// shuffled schedule the cut falls anywhere in the backlog. It returns the plan's notes.
func (d *Driver) Rescale(tasks int32, keyed []string) (notes []string, err error) {
	if d.Shuffle != nil && d.err == nil {
		d.err = d.startBacklog()
	} else {
		d.err = d.Commit()
	}
	if d.err != nil {
		return nil, d.err
	}
	d.transactional = d.Shuffle != nil
	d.closeTasks()
	d.transactional = false
	if notes, err = d.replaceTopics(tasks, keyed); err == nil {
		err = d.open(true)
	}
	if err == nil && d.Shuffle != nil {
		err = d.finishBacklog()
	} else if err == nil {
		err = d.stepAll()
	}
	if d.keep(err) != nil {
		return nil, err
	}
	return notes, d.Commit()
}

// lastCommits returns those that tasks start from. After a Rescale they have a stamp, as a restore's do,
// or a task would take them for Java's and raise its clocks to the times in its stores.
func (d *Driver) lastCommits() commit.Offsets {
	if d.routings == nil {
		return d.commits
	}
	stamped := commit.Offsets{}
	for tp, c := range d.commits {
		stamped[tp] = commit.WithStamp(c, lineage.NewStamp(lineage.ClusterID("driver"), tp.Topic, [16]byte{}, nil))
	}
	return stamped
}

func (d *Driver) replaceTopics(tasks int32, keyed []string) (notes []string, err error) {
	topics, commits := maps.Clone(d.topics), maps.Clone(d.commits)
	cut := rescale.Cut{
		ApplicationID: d.ApplicationID, Outline: d.graph.Outline(d.ApplicationID, d.plan.Inputs), Routings: d.routings, Commits: commits, Partitions: map[string]int32{},
		Processed: func(record.TopicPartition) int64 { return 0 }, // Its inputs never grow, so no such table is routed.
		Read: func(tp record.TopicPartition, yield func(*record.Record) error) error {
			for _, r := range topics[tp.Topic].logs[tp.Partition][commits[tp].Offset:] {
				if err := yield(&r); err != nil {
					return err
				}
			}
			return nil
		},
	}
	target := rescale.Target{ApplicationID: d.ApplicationID, Tasks: tasks, Keyed: keyed, Inputs: map[string]rescale.Input{}}
	for name, t := range topics {
		cut.Partitions[name], target.Inputs[name] = int32(len(t.logs)), rescale.Input{Partitions: int32(len(t.logs))}
	}
	plan, err := rescale.NewPlan(cut, target)
	if unmoved, ok := errors.AsType[rescale.UnmovedError](err); ok {
		return unmoved, nil
	} else if err != nil {
		return nil, err
	}
	scratch := state.OpenMemory()
	defer func() { err = errors.Join(err, scratch.Close()) }()
	d.routings = plan.Routings
	maps.Copy(d.commits, plan.Commits)
	for _, t := range plan.Topics {
		maps.DeleteFunc(d.commits, func(tp record.TopicPartition, _ record.Commit) bool {
			_, planned := plan.Commits[tp]
			return tp.Topic == t.Name && !planned
		})
		if t.Input != nil && t.Input.Role == graph.SinkLog {
			for p := range t.Partitions {
				tp := record.TopicPartition{Topic: t.Name, Partition: p}
				d.commits[tp] = commits[tp]
			}
			continue
		}
		delete(d.topics, t.Name)
		d.grow(t.Name, t.Partitions)
		for _, part := range plan.Copies(t, func() (*state.DB, error) { return scratch, nil }) {
			if err := part(func(partition int32, r *record.Record) error {
				return d.append(record.Outgoing{TopicPartition: record.TopicPartition{Topic: t.Name, Partition: partition}, Key: r.Key, Value: r.Value, Headers: r.Headers, Time: r.Time})
			}); err != nil {
				return nil, err
			}
		}
	}
	d.queue = nil
	return plan.Notes, nil
}
