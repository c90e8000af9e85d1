package standby

import (
	"context"
	"errors"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/status"
	"github.com/freshet-go/freshet/internal/storage/lineage"
	"github.com/freshet-go/freshet/internal/storage/replay"
)

// restore brings a promoted replica's stores to the task's last commit.
func (r *Replica) restore(ctx context.Context) error {
	c, start := r.env.Cluster, &r.ready.Start
	if err := r.awaitHeirs(ctx); err != nil {
		return err
	}
	// Offsets come before the changelogs' ends: once they are stable, the last owner's last commit is
	// wholly below those ends. Anything that it writes later is aborted.
	var ends map[record.TopicPartition]int64
	err := r.ask(ctx, func(ctx context.Context) (err error) {
		if *start, err = c.FindStart(ctx, r.env.Inputs, r.ready.Plan, r.id); err == nil && len(*r.copies.Load()) > 0 {
			ends, err = c.Admin.Offsets(ctx, admin.End, c.Changelogs(r.ready.Plan, r.id))
		}
		return err
	})
	if err == nil {
		err = r.copyTables(ctx)
	}
	// The end moves on, so a second look after a failure would skip what has come since. Routers wait for what is inherited.
	if err == nil && (start.AtEnd || len(start.Inherited) > 0) {
		err = r.env.Commit(&commit.Batch{Offsets: start.Commits})
	}
	if err != nil {
		return err
	}
	copies, stamp := *r.copies.Load(), commit.TaskStamp(start.Last)
	for _, s := range copies {
		if s.follow(r.ready.Plan.Report(r.id.Sub, r.id.Partition, start.Commits)); s.spec.SourceTopic != "" {
			ends[s.from] = start.Commits[s.from].Offset
			s.replay.SetLimit(ends[s.from])
		}
		s.replay.Require(markOf(stamp, s.from.Topic, start.Origin.Cluster), ends[s.from])
	}
	for i, s := range copies {
		if err := r.restoreStore(ctx, s, &r.ready.Stores[i], markOf(stamp, s.from.Topic, start.Origin.Cluster), ends[s.from]); err != nil {
			return err
		}
	}
	r.env.Report(r.Status().Stores, true)
	return r.openUnlogged()
}

// restoreStore catches up with a changelog's listed end and with last, which may be nil, and sets the store's mark.
func (r *Replica) restoreStore(ctx context.Context, s storeCopy, store *commit.Store, last *lineage.Commit, end int64) error {
	if err := r.catchUp(ctx, s, end); err != nil {
		return err
	}
	// The listed end may be stale. The commit's is not, unless the user has accepted its loss.
	logStart, lost := s.replay.Origin()
	mark := lineage.Mark{Topic: lineage.TopicID(store.TopicID), Offset: s.replay.Progress().Position, Floor: logStart}
	if last != nil && !last.Foreign && !lost && last.Topic == mark.Topic {
		if mark = last.Mark; r.env.Cluster.MayStartEmpty(s.spec.Name) {
			mark.Floor = max(mark.Floor, logStart)
		}
		if s.spec.Logged() {
			if err := r.catchUp(ctx, s, mark.Offset); err != nil {
				return err
			}
		}
	}
	store.Mark = commit.NewMark(mark)
	r.ready.Unmarked = r.ready.Unmarked || last == nil || last.Mark != mark
	return nil
}

// markOf returns what a task's stamp says of a changelog on this cluster, or nil.
func markOf(stamp lineage.Stamp, changelog string, cluster lineage.ID) *lineage.Commit {
	mark, ok := stamp.Changelog(changelog)
	if !ok {
		return nil
	}
	return &lineage.Commit{Mark: mark, Foreign: stamp.Cluster != cluster}
}

func (r *Replica) catchUp(ctx context.Context, s storeCopy, end int64) error {
	applied := s.replay.Progress().Records
	err := await.Reporting(status.RestoreInterval, func() error { return s.replay.CatchUp(ctx, end, r.env.Timeout) }, func() {
		if s.replay.Progress().Records > applied {
			r.env.Advanced()
		}
		r.env.Report(r.Status().Stores, false)
	})
	if errors.Is(err, replay.ErrStalled) {
		return fmt.Errorf("restoring the store %s: %w", s.spec.Name, err)
	}
	return failure.IfRetriable(err)
}
