package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// abandon closes what is left once the session's context has ended, for the given cause, and no
// commit runs. It fails only if a callback will not return, since then no other session may use the stores.
func (s *taskSet) abandon(hard context.Context, cause error) error {
	s.recorder.SetAssignment(status.Assignment{})
	s.replaying.Wait()
	if errors.Is(cause, failure.ErrStuck) {
		return cause
	}
	if !awaitCallbacks(hard, s.running.MaxStep, s.running.Pool.Done()) {
		return fmt.Errorf("%w: it did not return when its context ended, after: %v", failure.ErrStuck, cause) //nolint:errorlint // The cause must not make this recoverable.
	}
	for _, t := range s.tasks {
		var closing sync.WaitGroup
		if closing.Go(t.Close); !awaitCallbacks(hard, s.running.MaxStep, await.Done(&closing)) {
			return t.Stuck(true)
		}
	}
	s.closing.Wait()
	return nil
}

// awaitCallbacks reports whether goroutines that run users' code are done within the time that such code has.
func awaitCallbacks(hard context.Context, limit time.Duration, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-hard.Done():
	case <-time.After(limit):
	}
	select {
	case <-done:
		return true
	case <-time.After(time.Second):
		return false
	}
}
