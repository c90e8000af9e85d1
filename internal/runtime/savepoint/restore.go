package savepoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/runtime/rescale"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// Execute makes the app. Its manifest says from the first step to the last that a restore is under way, so
// after a crash no instance starts, and another restore begins again. Every topic is made anew, which tells
// each disk that its copy is of another history.
func (r *Restore) Execute(ctx context.Context) error {
	ctx, moved, stop := r.cluster.watch(ctx)
	defer stop()
	r.ctx, r.moved = ctx, moved
	if err := r.claim(); err != nil {
		return err
	}
	for _, step := range []func() error{r.makeTopics, r.writeRecords, r.commit, func() error { return r.record.Write(ctx, r.manifest()) }} {
		if err := step(); err != nil {
			return fmt.Errorf("the restore is half done, and the app will not start until it has been run again: %w", err)
		}
		moved()
	}
	return nil
}

// claim keeps the app from starting. A leader reads the manifest once it is a member, so either it sees
// the claim, or the group is seen to have it.
func (r *Restore) claim() error {
	if err := r.requireStopped(); err != nil {
		return err
	}
	spec := r.spec(manifest.Topic(r.cluster.applicationID()), manifest.Partitions, map[string]string{"cleanup.policy": "compact", "segment.bytes": "52428800"})
	if err := r.cluster.Admin.Create(r.ctx, spec); err != nil {
		return err
	}
	claim := r.before.Clone()
	maps.Copy(claim.Topics, r.manifest().Topics)
	claim.Restoring = r.Savepoint.place.String()
	if err := r.record.Write(r.ctx, claim); err != nil {
		return err
	}
	if err := r.requireStopped(); err != nil {
		return errors.Join(err, r.record.Write(r.ctx, r.before.Clone()))
	}
	return nil
}

// manifest returns the new app's. It leaves out the stores that the saved one no longer had.
func (r *Restore) manifest() *manifest.Manifest {
	saved := r.Savepoint.Manifest
	m := saved.Clone()
	m.Outline, m.Routings, m.Topics, m.Revisions = r.Plan.Outline, r.Plan.Routings, map[string]manifest.Owned{}, map[string]int{}
	for _, t := range r.Plan.Topics {
		if m.Topics[t.Name] = saved.Topics[t.From]; saved.Revisions[t.From] > 0 {
			m.Revisions[t.Name] = saved.Revisions[t.From]
		}
	}
	for name, t := range saved.Topics {
		if t.Store != "" && r.Savepoint.Topic(name) == nil {
			delete(m.Migrations, t.Store)
		}
	}
	for _, in := range r.Inputs {
		if _, counted := m.Inputs[in.Topic]; counted && in.Remade {
			m.Inputs[in.Topic] = in.Partitions
		}
	}
	return m
}

func (r *Restore) spec(name string, partitions int32, configs map[string]string) admin.Spec {
	all := map[string]string{}
	maps.Copy(all, r.cluster.Config.Topic())
	maps.Copy(all, configs)
	return admin.Spec{Name: name, Partitions: partitions, Configs: all, Replication: int16(r.cluster.Config.Streams().Int(config.ReplicationFactor))}
}

// made returns the topics that the restore creates.
func (r *Restore) made() []*rescale.Topic {
	return slices.DeleteFunc(slices.Clone(r.Plan.Topics), func(t *rescale.Topic) bool { return slices.Contains(r.Kept, t.Name) })
}

func (r *Restore) makeTopics() error {
	var asSaved, plain []admin.Spec
	for _, t := range r.made() {
		configs := plainConfigs(t)
		plain = append(plain, r.spec(t.Name, t.Partitions, configs))
		if saved := r.Savepoint.Topic(t.From); saved != nil {
			maps.Copy(configs, saved.Configs)
		}
		asSaved = append(asSaved, r.spec(t.Name, t.Partitions, configs))
	}
	if err := r.cluster.Admin.DeleteTopics(r.ctx, r.Deleted...); err != nil {
		return err
	}
	err := r.cluster.Admin.Create(r.ctx, asSaved...)
	if errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.PolicyViolation) {
		err = r.cluster.Admin.Create(r.ctx, plain...)
	}
	return err
}

// plainConfigs are settings under which a topic loses nothing until the app gives it its own.
func plainConfigs(t *rescale.Topic) map[string]string {
	configs := map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "message.timestamp.type": "CreateTime"}
	switch {
	case t.Store == nil:
		configs["segment.bytes"] = "52428800"
	case t.Store.Windows != nil:
		configs["cleanup.policy"] = "compact,delete"
	case t.Store.Kind != layout.JoinWindowKind:
		configs["cleanup.policy"] = "compact"
	}
	return configs
}

// commit replaces the app's offsets, in its group and in its record, with the plan's.
func (r *Restore) commit() error {
	a := r.cluster.Admin
	kept := func(tp record.TopicPartition) bool { return slices.Contains(r.Kept, tp.Topic) }
	commits := maps.Clone(r.Plan.Commits)
	maps.DeleteFunc(commits, func(tp record.TopicPartition, _ record.Commit) bool { return kept(tp) })
	stale := slices.DeleteFunc(slices.Clone(r.held), func(tp record.TopicPartition) bool { _, replaced := commits[tp]; return replaced || kept(tp) })
	names := map[string]bool{}
	var changelogs []record.TopicPartition
	for _, t := range r.Plan.Topics {
		if t.Store != nil {
			changelogs = append(changelogs, partitionsOf(t.Name, t.Partitions)...)
		}
	}
	for _, tp := range slices.Concat(changelogs, stale, slices.Collect(maps.Keys(commits))) {
		names[tp.Topic] = true
	}
	topics, err := a.Topics(r.ctx, slices.Sorted(maps.Keys(names))...)
	if err != nil {
		return err
	}
	ends, err := a.ConfirmedOffsets(r.ctx, admin.End, changelogs)
	if err != nil {
		return err
	}
	for tp, c := range commits {
		marks, t := map[string]lineage.Mark{}, topics[tp.Topic]
		for _, name := range r.Plan.Changelogs[tp.Topic] {
			if end, ok := ends[at(name, tp.Partition)]; ok {
				marks[name] = lineage.Mark{Topic: lineage.TopicID(topics[name].ID), Offset: end}
			}
		}
		commits[tp] = commit.WithStamp(c, lineage.NewStamp(lineage.ClusterID(t.Cluster), tp.Topic, t.ID, marks))
	}
	if err := errors.Join(r.record.ClearPositions(r.ctx, stale), r.record.SetPositions(r.ctx, commits)); err != nil {
		return err
	}
	for _, tp := range stale {
		if tp.Partition < topics[tp.Topic].Partitions {
			commits[tp] = record.Commit{Offset: -1} // Brokers answer so for none.
		}
	}
	return a.SetCommitted(r.ctx, r.cluster.applicationID(), commits)
}
