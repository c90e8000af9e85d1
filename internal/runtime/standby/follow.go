package standby

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/lineage"
	"github.com/freshet-go/freshet/internal/storage/replay"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// A copy looks at its lag each followInterval, or each warmupInterval if it is to take over.
const followInterval, warmupInterval = time.Second, 100 * time.Millisecond

// startReplays starts what runs until life ends. ctx is for its own calls.
func (r *Replica) startReplays(ctx, life context.Context) error {
	c := r.env.Cluster
	tps := c.Changelogs(r.first, r.id)
	if len(tps) == 0 {
		return nil
	}
	starts, ends, err := c.Extent(ctx, tps)
	if err != nil {
		return err
	}
	var names []string
	for _, tp := range tps {
		names = append(names, tp.Topic)
	}
	topics, err := c.Admin.Topics(ctx, names...)
	if err != nil {
		return err
	}
	limits, err := r.ownersCommits(ctx)
	if err != nil {
		return err
	}
	for _, spec := range r.specs() {
		if spec.NoChangelog {
			continue
		}
		from := record.TopicPartition{Topic: r.first.Changelog(c.ApplicationID, spec), Partition: r.id.Partition}
		topic, known := topics[from.Topic]
		if !known {
			return failure.Transient(fmt.Errorf("the broker does not know the changelog %s", from.Topic))
		}
		part, err := r.env.DB.Partition(state.ID{Store: spec.Name, Partition: r.id.Partition}, spec.InMemory)
		if err != nil {
			return err
		}
		report := r.first.Report(r.id.Sub, r.id.Partition, limits)
		applier := spec.NewReplay(report)
		applier.SetVersion(c.Histories().Version(spec))
		job := replay.Job{
			Part: part, Layout: applier, From: from, TopicID: topic.ID, Start: starts[from], End: ends[from], Bounded: spec.SourceTopic != "",
			Expires: spec.Retention > 0, MayStartEmpty: c.MayStartEmpty(spec.Name), Transactional: r.env.Transactional && spec.Logged(),
			StartMayMove: spec.Logged() && c.UserLimitsChangelog(spec),
			Commit: func(ctx context.Context) (*lineage.Commit, error) {
				last, err := c.TaskCommits(ctx, r.first, r.id, c.LastCommits)
				return markOf(commit.TaskStamp(last), from.Topic, lineage.ClusterID(topic.Cluster)), err
			},
		}
		s := storeCopy{spec: spec, from: from, part: part, layout: applier}
		if spec.NewSourceLayout != nil {
			job.Layout, s.future = r.sourceLayout(life, spec, from, report)
		}
		if job.Bounded {
			limit, committed := limits[from]
			if at, _ := part.Checkpoint(); !committed && at.TopicID == topic.ID {
				limit.Offset = at.Offset // The group's offsets may only have expired.
			}
			job.End = max(limit.Offset, job.Start)
		}
		part.SetLogged(false)
		r.ready.Stores = append(r.ready.Stores, commit.Store{Spec: spec, Part: part, Topic: from.Topic, TopicID: topic.ID})
		s.replay = r.env.Restorer.Start(job)
		r.copies.Store(new(append(slices.Clip(*r.copies.Load()), s)))
	}
	return nil
}

// sourceLayout restores a store from its input topic, without the records that its task has skipped.
func (r *Replica) sourceLayout(ctx context.Context, spec *layout.Spec, from record.TopicPartition, report task.Report) (_ state.Layout, future *task.FutureFilter) {
	rows := spec.NewSourceLayout(ctx)
	if r.first.Flow.Timed(from.Topic) {
		future = r.env.Settings.WithoutFuture(rows, from.Topic, report, func() int64 { return time.Now().UnixMilli() })
		rows = future
	}
	return r.env.Settings.ReplayPolicy(ctx, r.env.Cluster.Env.Logger, r.env.Dropped).Over(rows, from), future
}

// ownersCommits returns the task's commits, if a replay needs them. They say how far an input that
// serves as a changelog has been processed, and up to what time the stores may expire.
func (r *Replica) ownersCommits(ctx context.Context) (commit.Offsets, error) {
	stores := r.specs()
	bounded := slices.ContainsFunc(stores, func(spec *layout.Spec) bool { return spec.SourceTopic != "" })
	if !bounded && !slices.ContainsFunc(stores, func(spec *layout.Spec) bool { return spec.Timed }) {
		return nil, nil
	}
	c := r.env.Cluster
	return c.TaskCommits(ctx, r.first, r.id, func(ctx context.Context, tps []record.TopicPartition) (commit.Offsets, error) {
		return c.Committed(ctx, bounded, tps)
	})
}

// standBy follows the changelogs until the replica is promoted.
func (r *Replica) standBy(ctx context.Context) (*graph.Plan, error) {
	var asked, limited time.Time
	for wait := warmupInterval; ; {
		select {
		case plan := <-r.promotion:
			return plan, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(wait):
		}
		if time.Since(limited) >= followInterval {
			limited = time.Now()
			r.raiseLimits(ctx)
		}
		var lag int64
		sound := true
		for _, c := range *r.copies.Load() {
			if err := c.replay.Err(); err != nil {
				return nil, failure.IfRetriable(err)
			}
			p := c.replay.Progress()
			lag, sound = lag+p.End-p.Position, sound && c.replay.Sound()
		}
		caughtUp := sound && lag <= r.env.Cluster.Assign.AcceptableLag
		r.env.Group.SetCaughtUp(r.id, caughtUp)
		if wait = followInterval; r.warming.Load() {
			wait = warmupInterval
			if caughtUp && time.Since(asked) > 2*followInterval {
				asked = time.Now()
				r.env.Group.Rejoin()
			}
		}
	}
}

// raiseLimits lets the copies follow the owner's commits. A failure only delays them.
func (r *Replica) raiseLimits(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, followInterval/2)
	defer cancel()
	limits, err := r.ownersCommits(ctx)
	if err != nil {
		return
	}
	for _, c := range *r.copies.Load() {
		c.follow(r.first.Report(r.id.Sub, r.id.Partition, limits))
		if limit, ok := limits[c.from]; ok && c.spec.SourceTopic != "" && limit.Offset > c.replay.Progress().End {
			c.replay.SetLimit(limit.Offset)
		}
	}
}
