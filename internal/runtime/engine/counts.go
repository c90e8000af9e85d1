package engine

import (
	"context"
	"errors"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// checkedTransactor commits only if no input has gained partitions. Producers move keys as soon as they
// learn of that, so a task may since have had keys of another, or have lacked its own. The question is
// asked while the transaction's records are sent, and so delays no commit.
type checkedTransactor struct {
	commit.Transactor
	ctx    context.Context
	check  func(context.Context) error
	answer chan error
}

// Begin follows the seals of the transaction's tasks.
func (t *checkedTransactor) Begin() error {
	answer := make(chan error, 1)
	t.answer = answer
	go func() { answer <- t.check(t.ctx) }()
	return t.Transactor.Begin()
}

func (t *checkedTransactor) Commit(ctx context.Context) error {
	select {
	case err := <-t.answer:
		if err != nil {
			return err
		}
		return t.Transactor.Commit(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// blameGrowth replaces an error that would end the run, if an input has grown. It may be that of a key in the wrong task.
func (s *session) blameGrowth(err error) error {
	if err == nil || failure.Recoverable(err) || errors.Is(err, failure.ErrStuck) || errors.Is(err, state.ErrDamaged) || s.live.Err() != nil {
		return err
	}
	s.briefly(func(ctx context.Context) error {
		if found := s.member.CheckCounts(ctx); isGrowth(found) {
			err = found
		}
		return nil
	})
	return err
}

func isGrowth(err error) bool {
	_, grown := errors.AsType[*cluster.GrownError](err)
	return grown
}

// watchCounts ends the session soon after an input has grown, since outside transactions output does not wait for a commit.
func (s *session) watchCounts() {
	for await.Sleep(s.ctx, time.Second) {
		if s.pool.Uncommitted() {
			if err := s.member.CheckCounts(s.ctx); isGrowth(err) {
				s.fail(err)
			}
		}
	}
}
