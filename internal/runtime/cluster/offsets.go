package cluster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

// Start is where a task resumes.
type Start struct {
	Commits map[record.TopicPartition]record.Commit
	// Reset is set if any offset is not the group's, and so is still to be committed.
	Reset bool
	// AtEnd is set if any of those is its partition's end, by the policy latest.
	AtEnd bool
}

// FindStart reads a task's committed offsets, waiting out any transaction that holds some. Where
// there is none, or it is no longer in the log, the source's reset policy decides.
func (c *Cluster) FindStart(ctx context.Context, plan *graph.Plan, id assign.TaskID) (Start, error) {
	tps := plan.TaskPartitions(id.Sub, id.Partition)
	commits, err := c.Committed(ctx, true, tps)
	if err != nil {
		return Start{}, err
	}
	starts, ends, err := c.Extent(ctx, tps)
	if err != nil {
		return Start{}, err
	}
	at := Start{Commits: map[record.TopicPartition]record.Commit{}}
	for i, in := range plan.TaskInputs(id.Sub, id.Partition) {
		tp := tps[i]
		commit, committed := commits[tp]
		if task.NewerMetadata(commit.Metadata) {
			return at, fmt.Errorf("the commit of %s was written by a newer release, and without its metadata closed windows could open again: run that release, or start over with `freshet reset`", tp)
		}
		if at.Commits[tp] = commit; committed && commit.Offset >= starts[tp] && commit.Offset <= ends[tp] {
			continue
		}
		fact := fmt.Sprintf("%s has no committed offset", tp)
		if committed {
			fact = fmt.Sprintf("the committed offset %d of %s is outside its log, which runs from %d to %d", commit.Offset, tp, starts[tp], ends[tp])
		}
		policy := cmp.Or(in.Node.Source.Reset, c.Config.MainConsumer().String(config.AutoOffsetReset))
		switch {
		case policy == "earliest" || in.Node.Source.Internal != nil:
			commit.Offset = starts[tp]
		case policy == "latest":
			readable, err := c.readableEnds(ctx, []record.TopicPartition{tp})
			if err != nil {
				return at, err
			}
			commit.Offset, at.AtEnd = readable[tp], true
		default:
			return at, fmt.Errorf("%s, and auto.offset.reset is %s: set one with `freshet reset`", fact, policy)
		}
		if committed {
			c.Env.Logger.Error(fact+"; records may have been deleted before they were processed", "resuming_at", commit.Offset)
			c.Note(fmt.Errorf("%s; resumed at %d", fact, commit.Offset))
		}
		at.Commits[tp], at.Reset = commit, true
	}
	return at, nil
}
