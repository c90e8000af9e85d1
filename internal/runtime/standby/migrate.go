package standby

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/lineage"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// migrationStepBytes is about the size of one commit of a migration. An instance makes one at a time.
const migrationStepBytes = 2 << 20

// migrationReportInterval is how often a migration logs how far it has come.
const migrationReportInterval = 10 * time.Second

// prepareCopies marks the values in each copy on disk that was last used before its store's latest
// migration. Only then may a replay add new ones.
func (r *Replica) prepareCopies(ctx context.Context) error {
	for _, spec := range r.specs() {
		if !spec.Logged() || spec.InMemory {
			continue
		}
		part, err := r.env.DB.Partition(state.ID{Store: spec.Name, Partition: r.id.Partition}, false)
		if err == nil {
			err = r.markOld(ctx, spec, part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Replica) markOld(ctx context.Context, spec *layout.Spec, part *state.Partition) error {
	version := r.env.Cluster.Histories().Version(spec)
	db, name := r.env.DB, fmt.Sprintf("version %s %d", part.ID().Store, part.ID().Partition)
	kept, err := db.Meta(name)
	if err != nil || bytes.Equal(kept, version.Bytes()) {
		return err
	}
	if _, used := part.Checkpoint(); used && version.Bytes() != nil {
		var restore bool
		if version.BetterRestored() {
			err = r.ask(ctx, func(ctx context.Context) (err error) {
				restore, err = r.changelogIsWhole(ctx, spec)
				return err
			})
		}
		if err == nil && restore {
			err = part.Wipe()
		} else if err == nil {
			err = r.mark(ctx, part, version.Marking(part, kept))
		}
		if err != nil {
			part.Rollback()
			return err
		}
	}
	return db.SetMeta(name, version.Bytes())
}

func (r *Replica) mark(ctx context.Context, part *state.Partition, pass *layout.Pass) (err error) {
	for done := false; !done && err == nil; {
		err = r.inTurn(ctx, func() (err error) {
			if done, err = pass.Step(migrationStepBytes); err != nil {
				return err
			}
			return r.env.DB.Commit(part.Seal())
		})
	}
	return err
}

// changelogIsWhole reports whether a store's changelog is known to have all that a copy can need.
func (r *Replica) changelogIsWhole(ctx context.Context, spec *layout.Spec) (bool, error) {
	c := r.env.Cluster
	from := record.TopicPartition{Topic: spec.Changelog(c.ApplicationID), Partition: r.id.Partition}
	// The start comes before the commit, whose floor then covers any purge, and the end after it.
	starts, err := c.Admin.ConfirmedOffsets(ctx, admin.Start, []record.TopicPartition{from})
	if err != nil {
		return false, err
	}
	last, err := c.TaskCommits(ctx, r.first, r.id, c.LastCommits)
	if err != nil {
		return false, err
	}
	ends, err := c.Ends(ctx, []record.TopicPartition{from})
	if err != nil {
		return false, err
	}
	topics, err := c.Admin.Topics(ctx, from.Topic)
	topic := topics[from.Topic]
	return lineage.Whole(
		lineage.Log{TopicID: topic.ID, Start: starts[from], End: ends[from]},
		markOf(commit.TaskStamp(last), from.Topic, lineage.ClusterID(topic.Cluster)),
	), err
}

func (r *Replica) inTurn(ctx context.Context, step func() error) error {
	select {
	case r.env.Migrating <- struct{}{}:
		defer func() { <-r.env.Migrating }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return step()
}

// migrate converts the old values in the restored stores. Its commits repeat the task's last offsets,
// and the final one adds that the task is through.
func (r *Replica) migrate(ctx context.Context) error {
	c, start := r.env.Cluster, &r.ready.Start
	histories := c.Histories()
	due := slices.DeleteFunc(slices.Clone(r.specs()), func(s *layout.Spec) bool {
		return !histories[s.Name].Unfinished || commit.Migrated(start.Commits, s.Name, histories[s.Name])
	})
	for _, s := range r.ready.Stores {
		version := histories.Version(s.Spec)
		if version.Label(s.Part); len(due) == 0 || !version.Migrating() {
			continue
		}
		s.Part.SetLogged(true)
		if err := r.convert(ctx, s, version.Converting(ctx, s.Part, c.ApplicationID, r.env.Settings.MaxRecordBytes)); err != nil {
			s.Part.Rollback()
			return err
		}
	}
	if len(due) > 0 {
		through := maps.Clone(start.Commits)
		for _, s := range due {
			commit.SetMigrated(through, s.Name, histories[s.Name])
		}
		if err := r.commitStores(through); err != nil {
			return err
		}
	}
	return r.ask(ctx, func(ctx context.Context) error {
		finished, err := c.ReportMigrations(ctx, r.ready.Plan, r.specs())
		if finished {
			r.env.Group.Rejoin() // The leader then records it.
		}
		return err
	})
}

func (r *Replica) convert(ctx context.Context, s commit.Store, pass *layout.Pass) error {
	log := r.env.Cluster.Env.Logger.With("task", r.id.String(), "store", s.Spec.Name)
	for done, reported := false, time.Now(); !done; {
		err := r.inTurn(ctx, func() (err error) {
			if done, err = pass.Step(migrationStepBytes); err != nil || s.Part.PendingBytes() == 0 {
				return err
			}
			if err = r.commitStores(maps.Clone(r.ready.Start.Commits)); err == nil {
				r.env.Advanced()
			}
			return err
		})
		if err != nil {
			return err
		}
		if !done && time.Since(reported) >= migrationReportInterval {
			reported = time.Now()
			log.Info("migrating a store", "values", pass.Converted)
		}
	}
	log.Info("a task has migrated a store", "values", pass.Converted)
	return nil
}

func (r *Replica) commitStores(offsets commit.Offsets) error {
	start := &r.ready.Start
	b := &commit.Batch{Offsets: offsets, Previous: start.Commits, Origin: &start.Origin}
	b.Writes = commit.SealLogged(r.ready.Stores, r.env.Cluster.ApplicationID)
	if err := r.env.Commit(b); err != nil {
		return err
	}
	start.Commits = b.Offsets
	return nil
}
