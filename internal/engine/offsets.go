package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/admin"
	"github.com/freshet-go/freshet/internal/assign"
	"github.com/freshet-go/freshet/internal/graph"
	"github.com/freshet-go/freshet/internal/record"
)

// startingPoint is where a task resumes.
type startingPoint struct {
	commits map[record.TopicPartition]record.Commit
	// reset is set if any offset is not the group's, and so is still to be committed.
	reset bool
	// atEnd is set if any of those is its partition's end, by the policy latest.
	atEnd bool
}

// findStart reads a task's committed offsets, waiting out any transaction that holds some. Where
// there is none, or it is no longer in the log, the source's reset policy decides.
func (e *Engine) findStart(ctx context.Context, plan *graph.Plan, id assign.TaskID) (startingPoint, error) {
	tps := plan.TaskPartitions(id.Sub, id.Partition)
	commits, err := e.admin.Committed(ctx, e.settings.ApplicationID, true, tps)
	if err != nil {
		return startingPoint{}, err
	}
	starts, ends, err := e.extent(ctx, tps)
	if err != nil {
		return startingPoint{}, err
	}
	at := startingPoint{commits: map[record.TopicPartition]record.Commit{}}
	for i, in := range plan.TaskInputs(id.Sub, id.Partition) {
		tp := tps[i]
		c, committed := commits[tp]
		if at.commits[tp] = c; committed && c.Offset >= starts[tp] && c.Offset <= ends[tp] {
			continue
		}
		fact := fmt.Sprintf("%s has no committed offset", tp)
		if committed {
			fact = fmt.Sprintf("the committed offset %d of %s is outside its log, which runs from %d to %d", c.Offset, tp, starts[tp], ends[tp])
		}
		policy := cmp.Or(in.Node.Source.Reset, e.Config.MainConsumer().String(config.AutoOffsetReset))
		switch {
		case policy == "earliest" || in.Node.Source.Internal != nil:
			c.Offset = starts[tp]
		case policy == "latest":
			at.atEnd = true
			if c.Offset, err = e.latest(ctx, tp); err != nil {
				return at, err
			}
		default:
			return at, fmt.Errorf("%s, and auto.offset.reset is %s: set one with `freshet reset`", fact, policy)
		}
		if committed {
			e.log.Error(fact+"; records may have been deleted before they were processed", "resuming_at", c.Offset)
			e.board.note(fmt.Errorf("%s; resumed at %d", fact, c.Offset))
		}
		at.commits[tp], at.reset = c, true
	}
	return at, nil
}

// latest returns the end of what the main consumer can read.
func (e *Engine) latest(ctx context.Context, tp record.TopicPartition) (int64, error) {
	which := admin.End
	if e.Config.MainConsumer().String(config.IsolationLevel) == "read_committed" {
		which = admin.StableEnd
	}
	ends, err := e.admin.Offsets(ctx, which, []record.TopicPartition{tp})
	return ends[tp], err
}
