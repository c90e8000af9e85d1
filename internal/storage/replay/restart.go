package replay

import (
	"context"
	"fmt"
)

// maxRestarts ends a replay that keeps losing the race with the topic's retention.
const maxRestarts = 5

func (w *worker) wipe(reason string) error {
	id := w.job.Part.ID()
	w.options.Logger.Warn("local state does not match its changelog; rebuilding it",
		"store", id.Store, "topic", w.job.From.Topic, "partition", w.job.From.Partition, "reason", reason)
	err := w.job.Part.Wipe()
	w.torn = err != nil
	w.settle()
	return err
}

// restart wipes the partition and replays it from the log's start.
func (w *worker) restart(ctx context.Context, cause error) error {
	w.unsubscribe()
	// Nobody may take the old position for caught up any more.
	w.begin(0)
	if err := w.wipe(cause.Error()); err != nil {
		return err
	}
	if w.restarts++; w.restarts > maxRestarts {
		return fmt.Errorf("gave up after starting again %d times; raise the topic's retention: %w", maxRestarts, cause)
	}
	start, err := w.options.LogStart(ctx, w.job.From)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // It was stopped, which is no failure.
	}
	if err != nil {
		return fmt.Errorf("finding the log's start: %w", err)
	}
	w.replay.mu.Lock()
	w.replay.logStart = start
	w.replay.mu.Unlock()
	w.begin(start)
	w.subscribe(start)
	return nil
}
