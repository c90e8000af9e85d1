package restore

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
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
	start, err := w.logStart(ctx)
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

func (w *worker) logStart(ctx context.Context) (start int64, err error) {
	if w.options.LogStart != nil {
		return w.options.LogStart(ctx, w.job.From)
	}
	w.replay.mu.Lock()
	end, oldStart := w.replay.progress.End, w.replay.logStart
	w.replay.mu.Unlock()
	// The old end is still in a log whose start has moved, and the old start in one that was cut short.
	for _, offset := range []int64{end, oldStart, 0} {
		if start, err = w.probe(ctx, offset); !errors.Is(err, kerr.OffsetOutOfRange) {
			return start, err
		}
	}
	return 0, fmt.Errorf("it has moved past offset %d; start the application again: %w", end, err)
}

// probe fetches at offset for the sake of the log start that comes with every answer.
func (w *worker) probe(ctx context.Context, offset int64) (int64, error) {
	w.subscribe(offset)
	defer w.unsubscribe()
	for {
		if d, ok := w.replay.take(); ok {
			return d.LogStart, d.Err
		}
		select {
		case <-w.replay.wake:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}
