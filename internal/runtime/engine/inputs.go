package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// checksInputs reports whether a change of an input stops a commit. Outside transactions the output has been
// sent by then, so only state gains by it.
func (s *session) checksInputs() bool {
	return s.settings.exactlyOnce || len(s.cluster.Graph.TaskStores()) > 0
}

// blameGrowth replaces an error that would end the run, if an input has grown. It may be that of a key in the wrong task.
func (s *session) blameGrowth(err error) error {
	if err == nil || failure.Recoverable(err) || errors.Is(err, failure.ErrStuck) || errors.Is(err, state.ErrDamaged) || s.live.Err() != nil {
		return err
	}
	s.briefly(func(ctx context.Context) error {
		switch found := s.member.CheckInputs(ctx); {
		case inputChanged(found):
			err = found
		case errors.Is(err, task.ErrMisplaced) && failure.Recoverable(found):
			// If no input has grown, the next session meets that key again.
			err = fmt.Errorf("a key is in the wrong task, perhaps because an input has grown: %w", found)
		}
		return nil
	})
	return err
}

func inputChanged(err error) bool {
	_, changed := errors.AsType[*cluster.ChangedInputError](err)
	return changed
}

// watchCounts ends the session soon after an input has grown, since outside transactions output does not wait for a commit.
func (s *session) watchCounts() {
	for await.Sleep(s.ctx, time.Second) {
		if s.pool.Uncommitted() {
			if err := s.member.CheckInputs(s.ctx); inputChanged(err) {
				s.fail(err)
			}
		}
	}
}
