package cluster

import (
	"context"
	"maps"
	"slices"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
)

// standing is how far the app has come in each partition.
type standing struct {
	// commits are the group's. Where it has lost them they are the record's positions, which revived lists.
	commits commit.Offsets
	revived map[record.TopicPartition]bool
	// foreign has positions that were mirrored from another cluster, where offsets are different.
	foreign commit.Offsets
}

// LastCommits returns where the app last committed each of tps, waiting out any transaction that
// holds some. Those that the group has lost come from the app's record.
func (c *Cluster) LastCommits(ctx context.Context, tps []record.TopicPartition) (commit.Offsets, error) {
	s, err := c.standingIn(ctx, tps)
	return s.commits, err
}

func (c *Cluster) standingIn(ctx context.Context, tps []record.TopicPartition) (standing, error) {
	commits, err := c.Committed(ctx, true, tps)
	if err != nil {
		return standing{}, err
	}
	s, err := c.fillIn(ctx, commits, tps)
	if err == nil && c.commitsPlainly() {
		err = c.recoverOvertaken(ctx, s)
	}
	return s, err
}

func (c *Cluster) commitsPlainly() bool {
	return c.Config.Streams().String(config.ProcessingGuarantee) == config.AtLeastOnce
}

// clearSuperseded deletes the positions that a tool has moved the group back from. After a crash
// between the task's first commit and its copy, they would pass for the later.
func (c *Cluster) clearSuperseded(ctx context.Context, s standing) error {
	moved := slices.DeleteFunc(slices.Collect(maps.Keys(s.commits)), func(tp record.TopicPartition) bool {
		return s.revived[tp] || commit.StampOf(s.commits[tp]).Cluster != 0
	})
	if len(moved) == 0 || !c.commitsPlainly() || !c.HasRecord() {
		return nil
	}
	return failure.IfRetriable(c.opened().client.ClearPositions(ctx, moved))
}

// recoverOvertaken replaces commits that the app's record has later ones for. Outside a transaction,
// a commit that the network has delayed can land after later ones, whose records and state have been
// purged by then. An offset that a tool or another release has moved has no stamp, and stays.
func (c *Cluster) recoverOvertaken(ctx context.Context, s standing) error {
	r, own := c.opened(), maps.Clone(s.commits)
	maps.DeleteFunc(own, func(tp record.TopicPartition, last record.Commit) bool {
		return s.revived[tp] || commit.StampOf(last).Cluster != r.cluster
	})
	if len(own) == 0 || r.client == nil {
		return nil
	}
	positions, err := r.client.Positions(ctx)
	for tp, last := range own {
		if p := positions[tp]; supersedes(p, last) {
			s.commits[tp], s.revived[tp] = p, true
		}
	}
	return failure.IfRetriable(err)
}

// supersedes reports whether a position is later than the group's commit. Either may have been delayed, so
// at equal offsets the changelogs' marks decide.
func supersedes(position, last record.Commit) bool {
	copied, own := commit.StampOf(position), commit.StampOf(last)
	if position.Offset == last.Offset && (position.Metadata == last.Metadata || copied.Precedes(own)) {
		return false
	}
	return position.Offset >= last.Offset && copied.SameInput(own)
}

// fillIn completes the group's commits for tps from the app's record.
func (c *Cluster) fillIn(ctx context.Context, commits commit.Offsets, tps []record.TopicPartition) (standing, error) {
	s, r := standing{commits, map[record.TopicPartition]bool{}, commit.Offsets{}}, c.opened()
	lacking := slices.DeleteFunc(slices.Clone(tps), s.has)
	if len(lacking) == 0 || r.client == nil {
		return s, nil
	}
	positions, err := r.client.Positions(ctx)
	for _, tp := range lacking {
		p, ok := positions[tp]
		switch from := commit.StampOf(p).Cluster; {
		case !ok:
		case from != 0 && from != r.cluster:
			s.foreign[tp] = p
		default:
			s.commits[tp], s.revived[tp] = p, true
		}
	}
	return s, failure.IfRetriable(err)
}

func (s standing) has(tp record.TopicPartition) bool {
	_, ok := s.commits[tp]
	return ok
}

// HasProcessed reports whether any task has committed since the last reset, which clears the
// commits' metadata and the positions.
func (c *Cluster) HasProcessed(ctx context.Context) (bool, error) {
	commits, err := c.Admin.AllCommitted(ctx, c.ApplicationID, false)
	if err == nil && len(commits) == 0 && c.HasRecord() {
		commits, err = c.opened().client.Positions(ctx)
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(commits)), func(c record.Commit) bool { return c.Metadata != "" }), err
}
